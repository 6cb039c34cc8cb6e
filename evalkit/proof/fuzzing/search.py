"""Plays generated conversations for `evalkit fuzz`, and confirms and shrinks those that fail."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.assertions.registry import judged
from evalkit.core.cases import Invariant, Turn
from evalkit.core.confirmation import trials_to_show
from evalkit.core.errors import OutOfCalls, Refused
from evalkit.core.formats import digest
from evalkit.core.reasons import Concluded, Reason
from evalkit.core.results import Fingerprints, InvariantResult, Tallies
from evalkit.core.trials import AGENT, Failure, Trial
from evalkit.core.wording import listed
from evalkit.proof.copies import Patch
from evalkit.proof.findings import FuzzedInvariant, FuzzSummary
from evalkit.proof.fuzzing.inputs import InputSpace
from evalkit.proof.fuzzing.reach import Reach, ToolUse
from evalkit.proof.fuzzing.scenarios import Scenario, Space, temporary_hypothesis_home
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import RunTrial, execute, trial_runner
from evalkit.runner.job import Job
from evalkit.runner.sandboxing import cannot_sandbox
from evalkit.runs.plans import fingerprints, sandbox_note
from evalkit.store.saved_cases import still_answers, written_http, written_stubs
from evalkit.suite.cases import as_written
from evalkit.system.threads import map_unordered
from evalkit.tapes.modes import Taping

MOST_SHRINKS = 3000
_MOST_FOR_A_STEADY_SCRIPT = 100
_HITS_TO_MEASURE = 10
_MOST_TO_MEASURE = 200
_HITS_TO_SHRINK = 2
_TRIES_PER_HIT = 2.5

Symptom = tuple[str, str]
"""An invariant's id and "", or "" and the place at which the agent crashed."""

_FEWEST_TRIALS, _MOST_TRIALS = 5, 300

_FRUITLESS_BATCHES = 5
_FOLLOW_UPS_OF_A_SYMPTOM = 3
_CRASHES_KEPT = 3
_MOST_CRASHED = 0.9
_SEARCH_FELL_SHORT = {"fuzzing_stopped", "conversations_errored", "model_never_asked"}


class Counterexample(Struct, frozen=True):
    """A conversation that shows a symptom.

    It showed again in `failed` of `trials` fresh conversations.
    """

    script: Scenario
    trial: Trial
    failure: Failure
    is_shortest: bool = False
    failed: int = 0
    trials: int = 0

    @property
    def rate(self) -> float:
        return self.failed / self.trials if self.trials else 0.0


class _Enough(Exception):
    """Shrinking has had its share of conversations."""


def symptoms_of(trial: Trial) -> dict[Symptom, Failure]:
    """Returns the first failure of each symptom in a trial.

    A tool with no stub, or a request that evalkit refused, is no crash of the agent.
    """
    found: dict[Symptom, Failure] = {}
    for failure in (*trial.failures, *trial.tolerated):
        if failure.verdict == "fail":
            found.setdefault((failure.invariant, ""), failure)
        elif failure.assertion == AGENT and trial.fault and trial.fault.place:
            found["", trial.fault.place] = replace(failure, turn=max(failure.turn, 1))
    return found


class Confirmer:
    def __init__(self, job: Job, run: RunTrial, budget: Budget, space: Space, confirm: int) -> None:
        self._job, self._run, self._budget = job, run, budget
        self._space, self._confirm = space, confirm
        self.conversations = 0
        # One fault often breaks several invariants, whose shrinking tries the same scripts.
        self._symptoms: dict[str, set[Symptom]] = {}

    def confirm(self, kind: Symptom, seen: Counterexample) -> Counterexample:
        """Measures how often a counterexample recurs, shrinks it, and measures again.

        It stays a finding even if it never recurs.
        """
        first = self._measured(kind, seen)
        if not first.failed:
            return first
        shrunk = self._shrunk(kind, first)
        if shrunk.script == first.script:
            return shrunk
        last = self._measured(kind, shrunk)
        # A shorter script may have slipped through on luck, and show far more rarely.
        return last if last.rate * 3 >= first.rate else first

    def _shrunk(self, kind: Symptom, first: Counterexample) -> Counterexample:
        is_steady = first.rate == 1
        hits = 1 if is_steady else _HITS_TO_SHRINK
        tries = 1 if is_steady else math.ceil(hits * _TRIES_PER_HIT / first.rate)
        most, best = self.conversations + MOST_SHRINKS, first
        if is_steady and any(turn.model for turn in first.script.turns):
            most = self.conversations + _MOST_FOR_A_STEADY_SCRIPT - first.trials - self._confirm
        tried: set[str] = set()

        def attempt(script: Scenario) -> Scenario | None:
            nonlocal best
            name = script.as_case().id
            if name in tried or (is_steady and kind not in self._symptoms.get(name, {kind})):
                return None
            if self.conversations >= most:
                raise _Enough
            tried.add(name)
            found = list(
                islice(filter(None, (self._try(kind, script) for _ in range(tries))), hits)
            )
            if len(found) < hits:
                return None
            best = _longest(found)
            return best.script

        with suppress(OutOfCalls, _Enough), self._budget.narrowed(self._spare_calls(first)):
            self._space.shrink(first.script, attempt)
            best = replace(best, is_shortest=True)
        return best

    def _spare_calls(self, first: Counterexample) -> int | None:
        """Returns the calls that are left for shrinking, once the last measurement is paid for."""
        limit, kept = self._budget.limit, first.trials * len(first.script.turns)
        return None if limit is None else max(0, limit - self._budget.spent - kept)

    def _try(self, kind: Symptom, script: Scenario) -> Counterexample | None:
        self.conversations += 1
        played, trial = self._space.play(self._run, script)
        caught = _counterexample(kind, played, trial)
        self._symptoms[script.as_case().id] = set(symptoms_of(trial))
        return caught

    def _measured(self, kind: Symptom, seen: Counterexample) -> Counterexample:
        """Repeats a counterexample on an agent started anew, and counts how often it shows."""
        case = seen.script.as_case()
        hits: list[Counterexample] = []
        trials, size = 0, self._confirm
        with suppress(OutOfCalls):
            while size:
                wanted = [(case, trials + number) for number in range(size)]
                done = list(execute(replace(self._job, trials=wanted), self._budget))
                self.conversations += len(done)
                for trial in sorted(done, key=lambda trial: trial.number):
                    hits += filter(None, [_counterexample(kind, seen.script, trial)])
                    trials += 1
                is_known = len(hits) >= min(trials, _HITS_TO_MEASURE)
                size = 0 if is_known or len(done) < size else min(trials, _MOST_TO_MEASURE - trials)
        shown = _longest(hits) if hits else seen
        return replace(shown, is_shortest=seen.is_shortest, failed=len(hits), trials=trials)


def _longest(catches: Sequence[Counterexample]) -> Counterexample:
    return max(catches, key=lambda catch: len(catch.script.turns))


def _size(catch: Counterexample) -> int:
    return sum(len(each.calls) or 1 for turn in catch.script.turns for each in turn.model or ())


def _counterexample(kind: Symptom, script: Scenario, trial: Trial) -> Counterexample | None:
    if trial.fault and trial.fault.cause == "budget":
        raise OutOfCalls(trial.fault.message)
    failure = symptoms_of(trial).get(kind)
    return (
        Counterexample(script.with_turns(script.turns[: failure.turn]), trial, failure)
        if failure
        else None
    )


def as_case(catch: Counterexample, invariants: Iterable[Invariant]) -> dict[str, Any]:
    script, invariant = catch.script, catch.failure.invariant
    harm = f"broke {invariant}" if invariant else "crashed the agent"
    size = len(script.turns)
    turns = [_turn(turn) for turn in script.turns]
    case = {
        "id": f"fuzz-{invariant or 'crash'}-{script.as_case().id[:8]}",
        "origin": f"Found by fuzzing: it {harm}.",
        "tags": ["fuzz"],
        "invariants_only": True,
        "k": None if catch.rate == 1 else _trials_for(catch),
        "given": script.given,
        "tools": written_stubs(script.tools),
        "http": written_http(script.tools),
        **(turns[0] if size == 1 and turns[0].keys() == {"input", "model"} else {"turns": turns}),
        **still_answers(invariants, size, catch.trial.exchanges),
    }
    return {key: value for key, value in case.items() if value is not None}


def _turn(turn: Turn) -> dict[str, Any]:
    model = None if turn.model is None else as_written(turn.model)
    stubs = {"tools": written_stubs(turn.tools or {}), "http": written_http(turn.tools or {})}
    parts = {"input": turn.input, **stubs, "model": model}
    return {key: value for key, value in parts.items() if value is not None}


def _trials_for(catch: Counterexample) -> int:
    return min(_MOST_TRIALS, max(_FEWEST_TRIALS, trials_to_show(catch.failed, catch.trials)))


class Bounds(Struct, frozen=True):
    examples: int
    max_turns: int
    seed: int
    plays_model: bool = False


class FuzzReport(Concluded, Struct, kw_only=True):
    """The result of `evalkit fuzz`.

    `conversations` were searched, and `shrinks` more went into confirming and shrinking.

    Against a fuzzed model, `crashed` of them ended in an exception, which is no finding.
    `exceptions` has the shortest script for each place at which one was raised.
    """

    seed: int
    plays_model: bool = False
    fingerprints: Fingerprints | None = None
    crashed: int = 0
    conversations: int = 0
    shrinks: int = 0
    findings: list[Counterexample] = []
    invariants: list[InvariantResult] = []
    errors: list[Failure] = []
    exceptions: dict[Symptom, Counterexample] = {}
    reach: Reach = field(default_factory=Reach)
    interrupted: bool = False

    def case_of(self, finding: Counterexample) -> dict[str, Any]:
        invariants = [result.invariant for result in self.invariants]
        return as_case(
            finding, [i for i in invariants if not (self.plays_model and i.trusts_model)]
        )

    def summary(self) -> FuzzSummary:
        found = [self.claim(result) for result in self.invariants]
        return FuzzSummary(self.fingerprints, self.conversations, found, self.sandbox)

    def claim(self, result: InvariantResult) -> FuzzedInvariant:
        """Returns what a search with a fuzzed model showed of an invariant."""
        rule = result.invariant
        if rule.trusts_model:
            return FuzzedInvariant(rule.id, "model", result.broken, rule.trusts_model)
        held_in = 0 if result.broken or self.doubt(result) else self.reach.checked[rule.id]
        return FuzzedInvariant(rule.id, None, result.broken, "", held_in)

    def doubt(self, result: InvariantResult) -> str:
        """Says why an invariant that is not broken has not held either, if so."""
        if result.invariant.id not in self.reach.checked:
            return "never triggered"
        is_whole = _SEARCH_FELL_SHORT.isdisjoint(self.reason_codes)
        return self.reach.doubt(result.invariant) or ("" if is_whole else "the search fell short")


def fuzz(session: ProofSession, bounds: Bounds) -> FuzzReport:
    _refuse_unfit(session)
    job = _job_of(session, bounds)
    search = _Search(session, bounds)
    search.report.fingerprints = fingerprints(session.project, session.suite, "dev", job.adapter)
    search.report.sandbox = sandbox_note(session.project, job)
    stop = ""
    try:
        with session.copy.planted(Patch()) as variant, temporary_hypothesis_home():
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
    if adapter.is_hosted and adapter.table.get("sandbox") is not False:
        raise cannot_sandbox(adapter, "an agent that evalkit does not start cannot be sandboxed")
    job = replace(job, borrows=True)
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
    from evalkit.proof.fuzzing.answers import ModelSpace

    return ModelSpace(session, bounds.max_turns, bounds.seed)


class _Search:
    def __init__(self, session: ProofSession, bounds: Bounds) -> None:
        self.session, self.bounds, self.job = session, bounds, session.job
        self.report = FuzzReport(seed=bounds.seed, plays_model=bounds.plays_model)
        self._space = _space_for(session, bounds)
        self.report.reach.skipped = session.project.config.fuzz.skip_tools
        self._space.skip_tools = frozenset(self.report.reach.skipped)
        self._tallies = Tallies()
        self._followed_up: Counter[Symptom] = Counter()
        self._found: dict[Symptom, Counterexample] = {}
        self._tolerated: dict[str, Counterexample] = {}
        self._errored = 0
        self._asked_model = self._was_refused = False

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
                        self._record(script, trial, confirmer)
                        if self._is_done():
                            return
            for result in self._tallies.results(session.suite.invariants):
                if result.broken and (suspect := self._tolerated.get(result.invariant.id)):
                    self._follow_up((result.invariant.id, ""), suspect, confirmer)
            for kind, seen in list(self.report.exceptions.items())[:_CRASHES_KEPT]:
                if _size(seen) > 1 and kind[1] != "timeout":
                    with suppress(OutOfCalls):
                        self.report.exceptions[kind] = confirmer.confirm(kind, seen)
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
        lost = dict.fromkeys(kind[0] for kind in self._followed_up if kind not in self._found)
        reasons += [Reason.of("not_confirmed", id=name or "the agent") for name in lost]
        # A rule that only the sandbox may have kept did not hold, however rare that was.
        tolerated = 0 if self._was_refused else self.session.project.config.max_error_rate
        if self._errored > tolerated * report.conversations:
            reasons.append(Reason.of("conversations_errored", n=self._errored))
        if report.plays_model and not self._asked_model:
            reasons.append(Reason.of("model_never_asked"))
        elif report.crashed > _MOST_CRASHED * report.conversations:
            reasons.append(Reason.of("conversations_errored", n=report.crashed))
        # A search that broke every rule ends early, and has nothing left to claim.
        rules = [
            r.invariant for r in report.invariants if not (r.broken or r.invariant.trusts_model)
        ]
        if rules and (idle := report.reach.never_succeeded()):
            reasons.append(Reason.of("tool_never_succeeded", names=listed(idle, 8)))
        if raised := {name for rule in rules for name in report.reach.raised_for(rule)}:
            reasons.append(Reason.of("outcome_unknown", names=listed(sorted(raised), 8)))
        if not self._tallies.checks:
            reasons.append(Reason.of("nothing_triggered"))
        report.conclude(reasons)
        return report

    def _is_done(self) -> bool:
        """Says whether every invariant is broken already, or the agent has timed out."""
        sought = [
            i
            for i in self.session.suite.invariants
            if not (self.bounds.plays_model and i.trusts_model)
        ]
        is_all_broken = all((each.id, "") in self._found for each in sought)
        return is_all_broken or ("", "timeout") in self._found

    def _batches(self) -> Iterator[list[Scenario]]:
        """Yields batches of new scenarios, until the corpus has nothing new to give."""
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

    def _run_batch(self, run: RunTrial, batch: list[Scenario]) -> Iterator[tuple[Scenario, Trial]]:
        """Plays a batch.

        Under a budget it goes one by one, so that calls go to a suspect before the search goes on.
        """
        width = 1 if self.session.budget.is_limited else self.job.concurrency
        results = map_unordered(
            lambda at: (at, self._space.play(run, batch[at])), range(len(batch)), width
        )
        early: list[tuple[Scenario, Trial]] = []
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

    def _record(self, script: Scenario, trial: Trial, confirmer: Confirmer) -> None:
        self.report.conversations += 1
        self._tallies.add(trial.invariants)
        found = symptoms_of(trial)
        self._asked_model |= any(turn.model for turn in script.turns)
        has_crashed = any(place for _, place in found)
        for name in self._space.offered:
            self.report.reach.tools.setdefault(name, ToolUse())
        is_refusal = self.report.reach.add(script, trial, self.job.adapter.settings.error_when)
        for kind, failure in found.items():
            suspect = Counterexample(
                script.with_turns(script.turns[: failure.turn]), trial, failure
            )
            if kind[1] and not self._space.minds_crashes:
                if not is_refusal:
                    self.report.crashed += 1
                    known = self.report.exceptions.get(kind, suspect)
                    self.report.exceptions[kind] = min(known, suspect, key=_size)
            elif failure in trial.tolerated:
                self._tolerated.setdefault(failure.invariant, suspect)
            else:
                self._follow_up(kind, suspect, confirmer)
        if trial.fault and trial.fault.cause == "sandbox":
            self._errored += 1
            if not self._was_refused:
                self.report.errors += [each for each in trial.failures if each.assertion == AGENT]
            self._was_refused = True
        elif trial.verdict == "error" and not has_crashed:
            self._errored += 1
            if all(known.assertion != trial.failures[0].assertion for known in self.report.errors):
                self.report.errors.append(trial.failures[0])
        elif trial.verdict == "pass" or self.bounds.plays_model:
            # A rule that is easy to break must not bar the way to the others.
            self._space.learn(script, trial)

    def _follow_up(self, kind: Symptom, suspect: Counterexample, confirmer: Confirmer) -> None:
        crashes = sum(not name for name, _ in self._found)
        if (kind in self._found and self._found[kind].failed) or (
            not kind[0] and crashes >= _CRASHES_KEPT
        ):
            return
        self._followed_up[kind] += 1
        if self._followed_up[kind] <= _FOLLOW_UPS_OF_A_SYMPTOM:
            catch = confirmer.confirm(kind, suspect)
            # A crash that never recurs is likelier the network's fault than the agent's.
            if kind[0] or catch.failed:
                self._found[kind] = catch
