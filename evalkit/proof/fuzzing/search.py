"""The whole of `evalkit fuzz`: draw conversations, run them, and pursue those that go wrong."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.registry import is_live
from evalkit.model.digest import digest
from evalkit.model.errors import OutOfCalls, Refused
from evalkit.model.reasons import Concluded, Reason
from evalkit.model.results import InvariantResult, Tallies
from evalkit.model.trial import Failure, Trial
from evalkit.proof.fuzzing.confirming import Catch, Confirmer, Kind, offences
from evalkit.proof.fuzzing.drawing import Frontier, draw_scripts, hypothesis_away_from_home
from evalkit.proof.fuzzing.saving import as_case
from evalkit.proof.fuzzing.scripts import Script, Stock
from evalkit.proof.sandbox.sandbox import Patch
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import RunTrial, trial_runner
from evalkit.system.threads import map_unordered

_BATCH = 50
_FRUITLESS_BATCHES = 5
_PURSUITS_OF_A_KIND = 3
_CRASHES_KEPT = 3


class Bounds(Struct, frozen=True):
    examples: int
    max_turns: int
    seed: int


class FuzzReport(Concluded, Struct, kw_only=True):
    """`conversations` were searched, and `shrinks` more went into confirming and shrinking."""

    seed: int
    conversations: int = 0
    shrinks: int = 0
    findings: list[Catch] = []
    invariants: list[InvariantResult] = []
    errors: list[Failure] = []
    interrupted: bool = False

    def case_of(self, finding: Catch) -> dict[str, Any]:
        return as_case(finding, [result.invariant for result in self.invariants])


def fuzz(session: ProofSession, bounds: Bounds) -> FuzzReport:
    _refuse_unfit(session)
    search = _Search(session, bounds)
    stop = ""
    try:
        with session.sandbox.planted(Patch()) as variant, hypothesis_away_from_home():
            search.job = replace(session.job, variant=variant)
            with trial_runner(search.job, session.budget) as run:
                search.explore(run)
    except OutOfCalls as refusal:
        stop = str(refusal)
    except KeyboardInterrupt:
        stop, search.report.interrupted = "interrupted", True
    return search.conclude(stop)


def _refuse_unfit(session: ProofSession) -> None:
    project, adapter = session.project, session.job.adapter
    if not session.suite.invariants:
        message = f"fuzzing checks invariants, and there are none under {project.config.cases}/"
        raise Refused([project.file.problem(("cases",), message)])
    if not is_live(adapter.type):
        message = "recordings cannot answer a new conversation; fuzz through a live adapter"
        raise Refused.at(adapter.file, adapter.line, message)
    if not any(case.turns for case in session.cases):
        raise Refused("fuzzing draws on the inputs of dev cases, and there are none")
    session.refuse_real_effects("fuzzed conversations")


class _Search:
    def __init__(self, session: ProofSession, bounds: Bounds) -> None:
        self.session, self.bounds, self.job = session, bounds, session.job
        self.report = FuzzReport(seed=bounds.seed)
        self._stock, self._frontier = (
            Stock([case for case in session.cases if case.turns]),
            Frontier(),
        )
        self._tallies = Tallies()
        self._pursuits: Counter[Kind] = Counter()
        self._found: dict[Kind, Catch] = {}
        self._tolerated: dict[str, Catch] = {}
        self._errored = 0

    def explore(self, run: RunTrial) -> None:
        session = self.session
        confirmer = Confirmer(
            self.job, run, session.budget, self._stock, session.project.config.proof.confirm
        )
        try:
            with session.watch("conversations", self.bounds.examples) as progress:
                for batch in self._batches():
                    for script, trial in self._run_batch(run, batch):
                        progress.advance(bad=trial.verdict == "fail")
                        self._take_in(script, trial, confirmer)
                        if self._is_done():
                            return
            for result in self._tallies.results(session.suite.invariants):
                if result.broken and (suspect := self._tolerated.get(result.invariant.id)):
                    self._pursue((result.invariant.id, ""), suspect, confirmer)
        finally:
            self.report.shrinks = confirmer.conversations

    def conclude(self, stop: str) -> FuzzReport:
        report = self.report
        report.findings = sorted(self._found.values(), key=lambda each: not each.failure.invariant)
        report.invariants = self._tallies.results(self.session.suite.invariants)
        reasons = [
            Reason.of("invariant_broken" if name else "agent_crashes", id=name)
            for name in dict.fromkeys(finding.failure.invariant for finding in report.findings)
        ]
        if stop:
            reasons.append(Reason.of("fuzzing_stopped", cause=stop, n=report.conversations))
        lost = dict.fromkeys(kind[0] for kind in self._pursuits if kind not in self._found)
        reasons += [Reason.of("not_confirmed", id=name or "the agent") for name in lost]
        if self._errored > self.session.project.config.max_error_rate * report.conversations:
            reasons.append(Reason.of("conversations_errored", n=self._errored))
        if not self._tallies.checks:
            reasons.append(Reason.of("nothing_triggered"))
        report.conclude(reasons)
        return report

    def _is_done(self) -> bool:
        """Every invariant has its finding, or each further one could cost a whole time-out."""
        is_all_broken = all((each.id, "") in self._found for each in self.session.suite.invariants)
        return is_all_broken or ("", "timeout") in self._found

    def _batches(self) -> Iterator[list[Script]]:
        """It ends early once a small stock has nothing new to give."""
        bounds, fruitless, number = self.bounds, 0, 0
        known: set[str] = set()
        while len(known) < bounds.examples and fruitless < _FRUITLESS_BATCHES:
            number += 1
            seed = int(digest([bounds.seed, number]), 16)
            drawn = draw_scripts(self._stock, self._frontier, bounds.max_turns, _BATCH, seed)
            fresh = {name: s for s in drawn if (name := s.as_case().id) not in known}
            names = list(fresh)[: bounds.examples - len(known)]
            known.update(names)
            fruitless = 0 if names else fruitless + 1
            yield [fresh[name] for name in names]

    def _run_batch(self, run: RunTrial, batch: list[Script]) -> Iterator[tuple[Script, Trial]]:
        """Under a limit, one by one: the calls then go to a suspect before the next search."""
        width = 1 if self.session.budget.is_limited else self.job.concurrency
        results = map_unordered(
            lambda at: (at, run((batch[at].as_case(), 0))), range(len(batch)), width
        )
        early: dict[int, Trial] = {}
        for at, trial in results if width == 1 else sorted(results, key=lambda pair: pair[0]):
            if trial.fault and trial.fault.cause == "budget":
                raise OutOfCalls(trial.fault.message)
            if trial.awaits_traffic:
                early[at] = trial
                continue
            yield batch[at], trial
            while early and not trial.is_untapped:
                again = batch[early.popitem()[0]]
                yield again, run((again.as_case(), 0))
        yield from ((batch[at], trial) for at, trial in early.items())

    def _take_in(self, script: Script, trial: Trial, confirmer: Confirmer) -> None:
        self.report.conversations += 1
        self._tallies.add(trial.invariants)
        found = offences(trial)
        for kind, failure in found.items():
            suspect = Catch(script.with_turns(script.turns[: failure.turn]), trial, failure)
            if failure in trial.tolerated:
                self._tolerated.setdefault(failure.invariant, suspect)
            else:
                self._pursue(kind, suspect, confirmer)
        if trial.verdict == "error" and not any(place for _, place in found):
            self._errored += 1
            if all(known.assertion != trial.failures[0].assertion for known in self.report.errors):
                self.report.errors.append(trial.failures[0])
        elif trial.verdict == "pass":
            self._frontier.learn(script, trial)

    def _pursue(self, kind: Kind, suspect: Catch, confirmer: Confirmer) -> None:
        crashes = sum(not name for name, _ in self._found)
        if (kind in self._found and self._found[kind].failed) or (
            not kind[0] and crashes >= _CRASHES_KEPT
        ):
            return
        self._pursuits[kind] += 1
        if self._pursuits[kind] <= _PURSUITS_OF_A_KIND:
            openings = [each for group in self._frontier.groups.values() for each in group]
            catch = confirmer.pursue(kind, suspect, openings)
            # A crash that never recurs is likelier the network's fault than the agent's.
            if kind[0] or catch.failed:
                self._found[kind] = catch
