"""Turns a suspect conversation into a finding: measured, shrunk, and measured afresh."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.core.errors import OutOfCalls
from evalkit.core.trials import AGENT, Failure, Trial
from evalkit.proof.fuzzing.scripts import Script
from evalkit.proof.fuzzing.space import Space
from evalkit.runner.execute import RunTrial, execute
from evalkit.runner.job import Job

MOST_SHRINKS = 3000
_HITS_TO_MEASURE = 10
_MOST_TO_MEASURE = 200
_HITS_TO_SHRINK = 2
_TRIES_PER_HIT = 2.5

Kind = tuple[str, str]
"""An invariant's id and "", or "" and the place at which the agent crashed."""


class Catch(Struct, frozen=True):
    """It showed again in `failed` of `trials` fresh conversations."""

    script: Script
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


def offences(trial: Trial) -> dict[Kind, Failure]:
    """The first failure of each kind. A tool without a stub is the suite's gap, not a crash."""
    found: dict[Kind, Failure] = {}
    for failure in (*trial.failures, *trial.tolerated):
        if failure.verdict == "fail":
            found.setdefault((failure.invariant, ""), failure)
        elif (
            failure.assertion == AGENT and trial.fault and trial.fault.cause in ("crash", "timeout")
        ):
            frames = failure.message.split("\n")
            place = next((frame for frame in frames if frame.startswith("  at ")), "")
            found["", place or trial.fault.cause] = replace(failure, turn=max(failure.turn, 1))
    return found


class Confirmer:
    def __init__(self, job: Job, run: RunTrial, budget: Budget, space: Space, confirm: int) -> None:
        self._job, self._run, self._budget = job, run, budget
        self._space, self._confirm = space, confirm
        self.conversations = 0
        # One fault often breaks several invariants, whose shrinking tries the same scripts.
        self._offences: dict[str, set[Kind]] = {}

    def pursue(self, kind: Kind, seen: Catch) -> Catch:
        """What was seen stays a finding, even if it never recurs or the calls run out."""
        first = self._measured(kind, seen)
        if not first.failed:
            return first
        shrunk = self._shrunk(kind, first)
        if shrunk.script == first.script:
            return shrunk
        last = self._measured(kind, shrunk)
        # A shorter script may have slipped through on luck, and show far more rarely.
        return last if last.rate * 3 >= first.rate else first

    def _shrunk(self, kind: Kind, first: Catch) -> Catch:
        is_steady = first.rate == 1
        hits = 1 if is_steady else _HITS_TO_SHRINK
        tries = 1 if is_steady else math.ceil(hits * _TRIES_PER_HIT / first.rate)
        most, best = self.conversations + MOST_SHRINKS, first
        tried: set[str] = set()

        def attempt(script: Script) -> Script | None:
            nonlocal best
            name = script.as_case().id
            if name in tried or (is_steady and kind not in self._offences.get(name, {kind})):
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

    def _spare_calls(self, first: Catch) -> int | None:
        """What is left once the last measurement is paid for."""
        limit, kept = self._budget.limit, first.trials * len(first.script.turns)
        return None if limit is None else max(0, limit - self._budget.spent - kept)

    def _try(self, kind: Kind, script: Script) -> Catch | None:
        self.conversations += 1
        played, trial = self._space.play(self._run, script)
        caught = _caught(kind, played, trial)
        self._offences[script.as_case().id] = set(offences(trial))
        return caught

    def _measured(self, kind: Kind, seen: Catch) -> Catch:
        """On an agent started anew, so that nothing left by other conversations plays a part."""
        case = seen.script.as_case()
        hits: list[Catch] = []
        trials, size = 0, self._confirm
        with suppress(OutOfCalls):
            while size:
                wanted = [(case, trials + number) for number in range(size)]
                done = list(execute(replace(self._job, trials=wanted), self._budget))
                self.conversations += len(done)
                for trial in sorted(done, key=lambda trial: trial.number):
                    hits += filter(None, [_caught(kind, seen.script, trial)])
                    trials += 1
                is_known = len(hits) >= min(trials, _HITS_TO_MEASURE)
                size = 0 if is_known or len(done) < size else min(trials, _MOST_TO_MEASURE - trials)
        shown = _longest(hits) if hits else seen
        return replace(shown, is_shortest=seen.is_shortest, failed=len(hits), trials=trials)


def _longest(catches: Sequence[Catch]) -> Catch:
    return max(catches, key=lambda catch: len(catch.script.turns))


def _caught(kind: Kind, script: Script, trial: Trial) -> Catch | None:
    if trial.fault and trial.fault.cause == "budget":
        raise OutOfCalls(trial.fault.message)
    failure = offences(trial).get(kind)
    return (
        Catch(script.with_turns(script.turns[: failure.turn]), trial, failure) if failure else None
    )
