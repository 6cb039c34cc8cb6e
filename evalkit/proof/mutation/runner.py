"""Runs mutants against the cases and command checks, here or on workers, and logs each result."""

import gc
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from evalkit.adapters.base import Budget
from evalkit.checks.base import custom_checks
from evalkit.checks.command import CommandCheck
from evalkit.core.errors import Refused
from evalkit.core.formats import digest
from evalkit.core.results import Fingerprints
from evalkit.core.wording import listed, show, unknown
from evalkit.proof.command_checks import UNREAD, CommandJudge, CommandOutcome
from evalkit.proof.control import Control
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.experiment import Experimenter
from evalkit.proof.findings import GATE_PREFIX, LeftOut, Mutant, MutantOutcome, MutantResult
from evalkit.proof.mutation.quick import Depth, QuickRunner, Shortcut, plan_shortcut
from evalkit.proof.session import CopyPool, ProofSession
from evalkit.runner.batches import in_processes
from evalkit.runner.cluster import Checkout, in_checkout, spread
from evalkit.runner.job import Job
from evalkit.store.journal import Journal
from evalkit.suite.config import Project, ProofSettings
from evalkit.suite.files import code_files, files_digest
from evalkit.system.threads import usable_cores

_MUTANTS_PER_PROCESS = 8
_MUTANTS_PER_CONTROL = 8

_JOURNALS = "mutating"


class Setup(Struct, frozen=True):
    """All that another process needs to run mutants as this one would."""

    project: Project
    job: Job
    editable: list[str]
    control: Control
    shortcut: Shortcut


def run_mutant(
    experimenter: Experimenter, mutant: Mutant, trier: QuickRunner | None = None
) -> MutantResult:
    text = (experimenter.copy.project.root / mutant.file).read_bytes().decode()
    if not text.startswith(mutant.original, mutant.start):
        raise Refused.at(mutant.file, mutant.line, "this file changed during the run; start again")
    patch = Patch({mutant.file: mutant.applied_to(text).encode()})
    effect = trier.effect_of(mutant, patch) if trier else experimenter.try_fault(patch)
    if effect.caught_by:
        return MutantResult(
            mutant.id, "caught", effect.caught_by, effect.failed, witnesses=effect.witnesses
        )
    if effect.errors:
        outcome: MutantOutcome = "timeout" if effect.timed_out else "crashed"
        return MutantResult(mutant.id, outcome, message=next(iter(effect.errors.values())))
    if effect.undecided:
        return MutantResult(mutant.id, "undecided", message=str(effect.undecided[0]))
    if effect.diverged:
        message = f"it changes what the model is asked in {listed(effect.diverged, 3)}"
        return MutantResult(mutant.id, "diverged", message=message)
    changes = experimenter.changes(effect)
    return MutantResult(mutant.id, "survived" if changes else "inert", changes=changes)


def run_mutants(
    session: ProofSession,
    mutants: Sequence[Mutant],
    scheduler: str | None,
    depth: Depth,
) -> Generator[MutantResult]:
    shortcut = plan_shortcut(session, depth, len(mutants))
    if scheduler and mutants:
        setup = Setup(session.project, session.job, session.editable, session.control, shortcut)
        yield from _on_cluster(scheduler, setup, mutants, session.budget)
        return
    width = min(session.job.concurrency, usable_cores(), len(mutants) // _MUTANTS_PER_PROCESS)
    # One budget can be kept to the call only within one process.
    if width <= 1 or session.budget.is_limited:
        experimenter = session.experimenter()
        with closing(QuickRunner(experimenter, shortcut)) as trier:
            yield from (run_mutant(experimenter, mutant, trier) for mutant in mutants)
        return
    job = replace(session.job, concurrency=session.job.concurrency // width)
    setup = Setup(session.project, job, session.editable, session.control, shortcut)
    yield from in_processes(partial(_work, None, setup), mutants, width)


def _on_cluster(
    address: str, setup: Setup, mutants: Sequence[Mutant], budget: Budget
) -> Generator[MutantResult]:
    """Runs mutants on a cluster's workers. One that was lost with its worker is run again."""
    checkout, left = Checkout.of(setup.project, setup.job.tape.reads), len(mutants)
    work = partial(_work, checkout, setup)
    with closing(spread(address, checkout.check, work, mutants, budget, repeatable=True)) as done:
        for mutant, result in done:
            left -= 1
            yield result or MutantResult(mutant.id, "crashed", message="its workers kept dying")
    if left:
        raise budget.refusal()


def _work(
    checkout: Checkout | None, setup: Setup, mutants: Iterator[tuple[int, Mutant]], budget: Budget
) -> Generator[tuple[int, MutantResult]]:
    project = checkout.here() if checkout else setup.project
    job = in_checkout(setup.job, project) if checkout else setup.job
    with closing(ProjectCopy(project, job, setup.editable, budget)) as copy:
        copy.preloader.plan = setup.control.imports
        experimenter = Experimenter(copy, setup.control)
        with closing(QuickRunner(experimenter, setup.shortcut)) as trier:
            gc.freeze()
            yield from ((at, run_mutant(experimenter, mutant, trier)) for at, mutant in mutants)


def judging_checks(project: Project) -> list[CommandCheck]:
    """Returns the command checks that `[mutation] against` names.

    Raises Refused if one cannot judge.
    """
    names = project.config.mutation.against
    if names == ["cases"]:
        return []
    checks = {GATE_PREFIX + check.name: check for check in custom_checks(project)}
    faults = [_fault(name, names[:at], checks) for at, name in enumerate(names)]
    if any(faults):
        key = ("mutation", "against")
        raise Refused(project.file.problem(key, f"against: {each}") for each in faults if each)
    return [check for name in names if isinstance(check := checks.get(name), CommandCheck)]


def _fault(name: str, earlier: list[str], checks: Mapping[str, Any]) -> str:
    if name in earlier:
        return f"{show(name)} is named twice"
    if name == "cases":
        return ""
    if name not in checks:
        return unknown("judge", name, ["cases", *checks])
    if not isinstance(checks[name], CommandCheck):
        return f'{name} is no test suite; name a check with type = "command"'
    if not checks[name].knows_failures:
        return (
            f"a crash would fail {name} too, so give that check what a real failure prints, as in "
            'failure = "AssertionError", or the report that it writes, as in junit = "out.xml"'
        )
    return ""


class MutationChecks:
    """Runs mutants against the command checks.

    With none, it leaves the cases' results as they are.
    """

    def __init__(self, session: ProofSession) -> None:
        self._session = session
        self.checks = judging_checks(session.project)
        if self.checks and session.budget.is_limited:
            message = (
                f"--max-calls, --max-cost and max_calls cannot limit the model calls that "
                f"{GATE_PREFIX}{self.checks[0].name} makes itself; drop the limit and bound the "
                'work with --sample, or set against = ["cases"]'
            )
            raise Refused([session.project.file.problem(("mutation", "against"), message)])
        self.has_cases = session.project.config.mutation.has_cases
        self._judges = [CommandJudge(session, check) for check in self.checks]

    @property
    def basis(self) -> list[object]:
        """Returns the settings that results depend on, besides the code and the cases."""
        return [self.has_cases, *self.checks] if self.checks else []

    def left_out(self) -> list[LeftOut]:
        """Runs each check with no fault, and returns those that are not green."""
        project, found = self._session.project, []
        for check, judge in zip(self.checks, self._judges, strict=True):
            if why := judge.control(self._session.copy):
                at = check.problem(project, "run", why)
                found.append(LeftOut(judge.label, at.file or "", at.line or 1, why))
        return found

    def judged(
        self, mutants: Sequence[Mutant], by_cases: Generator[MutantResult] | None
    ) -> Generator[MutantResult]:
        """Yields each mutant's result once both the cases and the checks have given theirs."""
        if by_cases is None:
            yield from self._by_checks(mutants)
            return
        halves: tuple[dict[str, MutantResult], dict[str, MutantResult]] = ({}, {})
        with closing(by_cases), closing(self._by_checks(mutants)) as by_checks:
            for pair in zip_longest(by_cases, by_checks):
                if not self._judges:
                    yield pair[0]
                    continue
                for half, result in zip(halves, pair, strict=True):
                    half[result.id] = result
                for name in [name for name in halves[0] if name in halves[1]]:
                    yield _joined([half.pop(name) for half in halves])

    def aims_of(self, result: MutantResult) -> list[str]:
        """Returns the checks that a probe made from this mutant should name."""
        labels = [judge.label for judge in self._judges]
        if result.outcome == "survived" and not result.changes:
            return labels[:1]
        return [
            x for x in labels if any(f"{name}::".startswith(f"{x}::") for name in result.failed)
        ]

    def _by_checks(self, mutants: Sequence[Mutant]) -> Generator[MutantResult]:
        if not (self._judges and mutants):
            return
        with closing(CopyPool(self._session, len(mutants))) as copies:
            copies.narrow_unless(lambda copy: all(each.is_green(copy) for each in self._judges))
            # For a few mutants, the runs that show steadiness cost more than they save.
            size = _MUTANTS_PER_CONTROL if len(mutants) >= _MUTANTS_PER_CONTROL else 1
            size = min(size, -(-len(mutants) // copies.width))
            groups = [mutants[at : at + size] for at in range(0, len(mutants), size)]
            with closing(copies.map(partial(self._try_group, size > 1), groups)) as done:
                yield from chain.from_iterable(done)

    def _try_group(
        self, confirms_once: bool, copy: ProjectCopy, mutants: Sequence[Mutant]
    ) -> list[MutantResult]:
        """Tries mutants, and tries the caught ones again if the tests have broken meanwhile."""
        results = [self._try(copy, mutant, confirms_once) for mutant in mutants]
        is_due = confirms_once and any(each.outcome == "caught" for each in results)
        if not is_due or all(judge.stays_green(copy) for judge in self._judges):
            return results
        return [
            self._try(copy, mutant, False) if result.outcome == "caught" else result
            for mutant, result in zip(mutants, results, strict=True)
        ]

    def _try(self, copy: ProjectCopy, mutant: Mutant, confirms_once: bool) -> MutantResult:
        text = (copy.project.root / mutant.file).read_bytes().decode()
        if not text.startswith(mutant.original, mutant.start):
            message = "this file changed during the run; start again"
            raise Refused.at(mutant.file, mutant.line, message)
        patch = Patch({mutant.file: mutant.applied_to(text).encode()})
        outcomes = (j.try_fault(copy, patch, confirms_once=confirms_once) for j in self._judges)
        result = _joined([_mutant_result(mutant, each) for each in outcomes])
        if result.outcome != "survived" or any(j.reads(copy, mutant.file) for j in self._judges):
            return result
        return MutantResult(mutant.id, "inert", message=UNREAD)


def _mutant_result(mutant: Mutant, outcome: CommandOutcome) -> MutantResult:
    if outcome.outcome == "failed":
        names = outcome.failed
        return MutantResult(mutant.id, "caught", names, names, witnesses=outcome.witnesses)
    if outcome.outcome == "green":
        return MutantResult(mutant.id, "survived", message=outcome.message)
    return MutantResult(mutant.id, outcome.outcome, message=outcome.message)


def _joined(results: Sequence[MutantResult]) -> MutantResult:
    """Joins one mutant's results.

    One catch is enough; where all are green the first stands, since cases see what changed.
    """
    if caught := [each for each in results if each.outcome == "caught"]:
        return replace(
            caught[0],
            caught_by=[name for each in caught for name in each.caught_by],
            failed=[name for each in caught for name in each.failed],
            witnesses=[witness for each in caught for witness in each.witnesses],
        )
    return next((each for each in results if each.outcome not in ("survived", "inert")), results[0])


class MutationProgress:
    """Runs the mutants that an earlier, stopped run has not, and stores each result as it comes.

    `resumed` counts the results of that earlier run.
    """

    def __init__(
        self,
        session: ProofSession,
        chosen: Sequence[Mutant],
        fingerprints: Fingerprints,
        depth: Depth,
    ) -> None:
        self._depth = depth
        self._session, self._chosen, self._fingerprints = session, chosen, fingerprints
        self.results: dict[str, MutantResult] = {}
        self.resumed = 0
        self.judges = MutationChecks(session)
        self._finished: Journal[MutantResult] | None = None

    def finish(self, scheduler: str | None) -> None:
        session, journal = self._session, self._journal()
        journal.start()
        with journal.appending() as append:
            self.results.update((result.id, result) for _, result in journal.records())
            self.resumed = len(self.results)
            waiting = [mutant for mutant in self._chosen if mutant.id not in self.results]
            by_cases, watch = None, session.watch
            if self.judges.has_cases:
                by_cases = run_mutants(session, waiting, scheduler, self._depth)
                watch = session.watch_faults
            running = self.judges.judged(waiting, by_cases)
            with closing(running), watch("mutants", len(waiting)) as progress:
                for result in running:
                    append(result)
                    self.results[result.id] = result
                    progress.advance(bad=result.outcome == "survived")
        self._finished = journal

    def forget_if_finished(self) -> None:
        if self._finished:
            self._finished.discard()

    def _journal(self) -> Journal[MutantResult]:
        """Returns the journal of unfinished results.

        Its name is a digest of all that they depend on.
        """
        project = self._session.project
        control = self._session.control if self.judges.has_cases else None
        basis = [
            self._fingerprints,
            # Code outside `sources`, such as a wrapper or a checker, decides outcomes too.
            files_digest(project, code_files(project)),
            _chosen_settings(project.config.proof),
            project.config.build,
            project.config.timeout,
            [mutant.id for mutant in self._chosen],
            *self.judges.basis,
            *([] if self._depth == "whole" else [self._depth]),
        ]
        name = digest([basis, None if not control or control.is_noisy else control.observed])
        return Journal(project, project.reports / _JOURNALS / f"{name}.jsonl", MutantResult)


def _chosen_settings(settings: ProofSettings) -> dict[str, object]:
    """Returns the proof settings that name a journal.

    Defaults are left out, so stored journals keep their names.
    """
    usual = asdict(ProofSettings())
    return {k: v for k, v in asdict(settings).items() if k == "confirm" or v != usual[k]}
