"""The whole of `evalkit fuzz`: draw conversations, run them, and pursue those that go wrong."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.registry import judged
from evalkit.core.errors import OutOfCalls, Refused
from evalkit.core.formats import digest
from evalkit.core.reasons import Concluded, Reason
from evalkit.core.results import Fingerprints, InvariantResult, Tallies
from evalkit.core.trials import Failure, Trial
from evalkit.proof.fuzzing.confirming import Catch, Confirmer, Kind, offences
from evalkit.proof.fuzzing.drawing import InputSpace
from evalkit.proof.fuzzing.generating import hypothesis_away_from_home
from evalkit.proof.fuzzing.keepers import Keeper, Keepers
from evalkit.proof.fuzzing.saving import as_case
from evalkit.proof.fuzzing.scripts import Script
from evalkit.proof.fuzzing.space import Space
from evalkit.proof.sandbox.sandbox import Patch
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import RunTrial, trial_runner
from evalkit.runner.job import Job
from evalkit.runs.plans import fingerprints
from evalkit.system.threads import map_unordered
from evalkit.tapes.modes import Taping

_FRUITLESS_BATCHES = 5
_PURSUITS_OF_A_KIND = 3
_CRASHES_KEPT = 3
_MOST_CRASHED = 0.9
_SEARCH_FELL_SHORT = {"fuzzing_stopped", "conversations_errored", "model_never_asked"}


class Bounds(Struct, frozen=True):
    examples: int
    max_turns: int
    seed: int
    plays_model: bool = False


class FuzzReport(Concluded, Struct, kw_only=True):
    """`conversations` were searched, and `shrinks` more went into confirming and shrinking.

    Against a fuzzed model, `crashed` of them ended in an exception, which is no finding.
    """

    seed: int
    plays_model: bool = False
    fingerprints: Fingerprints | None = None
    crashed: int = 0
    conversations: int = 0
    shrinks: int = 0
    findings: list[Catch] = []
    invariants: list[InvariantResult] = []
    errors: list[Failure] = []
    interrupted: bool = False

    def case_of(self, finding: Catch) -> dict[str, Any]:
        invariants = [result.invariant for result in self.invariants]
        return as_case(
            finding, [i for i in invariants if not (self.plays_model and i.trusts_model)]
        )

    def keepers(self) -> Keepers:
        found = [
            Keeper(r.invariant.id, self.kept_by(r), r.broken, r.invariant.trusts_model)
            for r in self.invariants
        ]
        return Keepers(self.fingerprints, self.conversations, found)

    def kept_by(self, result: InvariantResult) -> Literal["code", "model"] | None:
        """None if it was broken or never triggered, or if no whole search played the model."""
        if self.plays_model and result.invariant.trusts_model:
            return "model"
        is_searched = self.plays_model and _SEARCH_FELL_SHORT.isdisjoint(self.reason_codes)
        return "code" if is_searched and result.checked and not result.violated else None


def fuzz(session: ProofSession, bounds: Bounds) -> FuzzReport:
    _refuse_unfit(session)
    job = _job_of(session, bounds)
    search = _Search(session, bounds)
    search.report.fingerprints = fingerprints(session.project, session.suite, "dev", job.adapter)
    stop = ""
    try:
        with session.sandbox.planted(Patch()) as variant, hypothesis_away_from_home():
            search.job = replace(job, variant=variant)
            with trial_runner(search.job, session.budget) as run:
                search.explore(run)
    except OutOfCalls as refusal:
        stop = str(refusal)
    except KeyboardInterrupt:
        stop, search.report.interrupted = "interrupted", True
    return search.conclude(stop)


def _job_of(session: ProofSession, bounds: Bounds) -> Job:
    job, adapter = session.job, session.job.adapter
    if not bounds.plays_model:
        if job.tape.mode == "replay":
            advice = "play the model with --model, or pay for it with --tape off"
            raise Refused(f"no tape holds the conversations that fuzzing makes up; {advice}")
        return job
    if not adapter.has_tap:
        message = f"--model needs a tap to play the model; set tap = true on adapter {adapter.name}"
        raise Refused([adapter.problem(message)])
    # A replay lets nothing go upstream, not even while the agent is imported.
    return replace(
        job,
        adapter=replace(adapter, is_keyless=True),
        tape=Taping("replay", job.root),
        judge=None,
        invariants=[each for each in job.invariants if not judged(each.assertions)],
    )


def _refuse_unfit(session: ProofSession) -> None:
    project, adapter = session.project, session.job.adapter
    if not session.suite.invariants:
        message = f"fuzzing checks invariants, and there are none under {project.config.cases}/"
        raise Refused([project.file.problem(("cases",), message)])
    if not adapter.kind.is_live:
        message = "recordings cannot answer a new conversation; fuzz through a live adapter"
        raise Refused([adapter.problem(message)])
    if not any(case.turns for case in session.cases):
        raise Refused("fuzzing draws on the inputs of dev cases, and there are none")
    session.refuse_real_effects("fuzzed conversations")


def _space_for(session: ProofSession, bounds: Bounds) -> Space:
    if not bounds.plays_model:
        return InputSpace(session.cases, bounds.max_turns)
    from evalkit.proof.fuzzing.model import ModelSpace

    return ModelSpace(session, bounds.max_turns, bounds.seed)


class _Search:
    def __init__(self, session: ProofSession, bounds: Bounds) -> None:
        self.session, self.bounds, self.job = session, bounds, session.job
        self.report = FuzzReport(seed=bounds.seed, plays_model=bounds.plays_model)
        self._space = _space_for(session, bounds)
        self._tallies = Tallies()
        self._pursuits: Counter[Kind] = Counter()
        self._found: dict[Kind, Catch] = {}
        self._tolerated: dict[str, Catch] = {}
        self._errored = 0
        self._asked_model = False

    def explore(self, run: RunTrial) -> None:
        session = self.session
        confirmer = Confirmer(
            self.job, run, session.budget, self._space, session.project.config.proof.confirm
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
        if report.plays_model and not self._asked_model:
            reasons.append(Reason.of("model_never_asked"))
        elif report.crashed > _MOST_CRASHED * report.conversations:
            reasons.append(Reason.of("conversations_errored", n=report.crashed))
        if not self._tallies.checks:
            reasons.append(Reason.of("nothing_triggered"))
        report.conclude(reasons)
        return report

    def _is_done(self) -> bool:
        """Every invariant has its finding, or each further one could cost a whole time-out."""
        sought = [
            i
            for i in self.session.suite.invariants
            if not (self.bounds.plays_model and i.trusts_model)
        ]
        is_all_broken = all((each.id, "") in self._found for each in sought)
        return is_all_broken or ("", "timeout") in self._found

    def _batches(self) -> Iterator[list[Script]]:
        """It ends early once a small stock has nothing new to give."""
        bounds, fruitless, number = self.bounds, 0, 0
        known: set[str] = set()
        while len(known) < bounds.examples and fruitless < _FRUITLESS_BATCHES:
            number += 1
            seed = int(digest([bounds.seed, number]), 16)
            drawn = self._space.draw(self._space.batch_size, seed)
            fresh = {name: s for s in drawn if (name := s.as_case().id) not in known}
            names = list(fresh)[: bounds.examples - len(known)]
            known.update(names)
            fruitless = 0 if names else fruitless + 1
            yield [fresh[name] for name in names]

    def _run_batch(self, run: RunTrial, batch: list[Script]) -> Iterator[tuple[Script, Trial]]:
        """Under a limit, one by one: the calls then go to a suspect before the next search."""
        width = 1 if self.session.budget.is_limited else self.job.concurrency
        results = map_unordered(
            lambda at: (at, self._space.play(run, batch[at])), range(len(batch)), width
        )
        early: list[tuple[Script, Trial]] = []
        ordered = results if width == 1 else sorted(results, key=lambda pair: pair[0])
        for _, (script, trial) in ordered:
            if trial.fault and trial.fault.cause == "budget":
                raise OutOfCalls(trial.fault.message)
            if trial.awaits_traffic:
                early.append((script, trial))
                continue
            yield script, trial
            while early and not trial.is_untapped:
                yield self._space.play(run, early.pop()[0])
        yield from early

    def _take_in(self, script: Script, trial: Trial, confirmer: Confirmer) -> None:
        self.report.conversations += 1
        self._tallies.add(trial.invariants)
        found = offences(trial)
        self._asked_model |= any(turn.model for turn in script.turns)
        has_crashed = any(place for _, place in found)
        if has_crashed and not self._space.minds_crashes:
            self.report.crashed += 1
            found = {kind: failure for kind, failure in found.items() if kind[0]}
        for kind, failure in found.items():
            suspect = Catch(script.with_turns(script.turns[: failure.turn]), trial, failure)
            if failure in trial.tolerated:
                self._tolerated.setdefault(failure.invariant, suspect)
            else:
                self._pursue(kind, suspect, confirmer)
        if trial.verdict == "error" and not has_crashed:
            self._errored += 1
            if all(known.assertion != trial.failures[0].assertion for known in self.report.errors):
                self.report.errors.append(trial.failures[0])
        elif trial.verdict == "pass":
            self._space.learn(script, trial)

    def _pursue(self, kind: Kind, suspect: Catch, confirmer: Confirmer) -> None:
        crashes = sum(not name for name, _ in self._found)
        if (kind in self._found and self._found[kind].failed) or (
            not kind[0] and crashes >= _CRASHES_KEPT
        ):
            return
        self._pursuits[kind] += 1
        if self._pursuits[kind] <= _PURSUITS_OF_A_KIND:
            catch = confirmer.pursue(kind, suspect)
            # A crash that never recurs is likelier the network's fault than the agent's.
            if kind[0] or catch.failed:
                self._found[kind] = catch
