"""Turns a suspect conversation into a finding: confirmed, shrunk, and confirmed afresh."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.model.case import Turn
from evalkit.model.errors import OutOfCalls
from evalkit.model.trial import AGENT, Failure, Trial
from evalkit.proof.fuzzing.scripts import Script, Stock, distinct
from evalkit.runner.execute import Job, RunTrial, execute

MOST_SHRINKS = 3000
_NOISY_ROUNDS = 4
_NOISY_SHARE = 0.75

Kind = tuple[str, str]
"""An invariant's id and "", or "" and the place at which the agent crashed."""


class Catch(Struct, frozen=True):
    script: Script
    trial: Trial
    failure: Failure
    is_shortest: bool = False
    is_steady: bool = True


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
    def __init__(self, job: Job, run: RunTrial, budget: Budget, stock: Stock, confirm: int) -> None:
        self._job, self._run, self._budget = job, run, budget
        self._stock, self._confirm = stock, confirm
        self.conversations = 0
        self._unsteady: set[Kind] = set()
        # One fault often breaks several invariants, whose shrinking tries the same scripts.
        self._offences: dict[str, set[Kind]] = {}

    def pursue(self, kind: Kind, suspect: Script, openings: Sequence[Script]) -> Catch | None:
        """Raises OutOfCalls only if the calls end before anything is confirmed."""
        first = self._confirmed(kind, suspect)
        if first is None:
            self._unsteady.add(kind)
            return None
        tried: set[str] = set()
        best = first.script

        def attempt(script: Script) -> Script | None:
            name = script.as_case().id
            if name in tried or kind not in self._offences.get(name, {kind}):
                return None
            if len(tried) >= MOST_SHRINKS:
                raise _Enough
            tried.add(name)
            found = self._try(kind, script)
            if found and kind in self._unsteady and not self._confirmed(kind, found.script):
                return None
            return found.script if found else None

        is_shortest = False
        with suppress(OutOfCalls, _Enough), self._budget.narrowed(self._spare_calls(best)):
            for best in shrink(first.script, self._stock, openings, attempt):  # noqa: B007
                pass
            is_shortest = True
        with suppress(OutOfCalls):
            if last := first if best == first.script else self._confirmed(kind, best):
                return replace(last, is_shortest=is_shortest)
            self._unsteady.add(kind)
            return self._confirmed(kind, first.script)
        return first

    def _spare_calls(self, script: Script) -> int | None:
        """What is left once the last confirmation is paid for."""
        limit, kept = self._budget.limit, self._confirm * len(script.turns)
        return None if limit is None else max(0, limit - self._budget.spent - kept)

    def _try(self, kind: Kind, script: Script) -> Catch | None:
        self.conversations += 1
        case = script.as_case()
        trial = self._run((case, 0))
        caught = _caught(kind, script, trial)
        self._offences[case.id] = set(offences(trial))
        return caught

    def _confirmed(self, kind: Kind, script: Script) -> Catch | None:
        """On an agent started anew, so that nothing left by other conversations plays a part."""
        found = self._afresh(kind, script, self._confirm)
        if all(found) and kind not in self._unsteady:
            return found[0]
        self._unsteady.add(kind)
        if sum(map(bool, found)) * 2 <= len(found):
            return None
        # Among many suspects some recur by luck, so a noisy one needs a longer record.
        hits = list(filter(None, self._afresh(kind, script, _NOISY_ROUNDS * self._confirm)))
        if len(hits) < _NOISY_SHARE * _NOISY_ROUNDS * self._confirm:
            return None
        longest = max(hits, key=lambda hit: len(hit.script.turns))
        return replace(longest, is_steady=False)

    def _afresh(self, kind: Kind, script: Script, times: int) -> list[Catch | None]:
        case = script.as_case()
        job = replace(self._job, trials=[(case, number) for number in range(times)])
        trials = sorted(execute(job, self._budget), key=lambda trial: trial.number)
        self.conversations += len(trials)
        if len(trials) < times:
            raise OutOfCalls("stopped by --max-calls")
        return [_caught(kind, script, trial) for trial in trials]


def _caught(kind: Kind, script: Script, trial: Trial) -> Catch | None:
    if trial.fault and trial.fault.cause == "budget":
        raise OutOfCalls(trial.fault.message)
    failure = offences(trial).get(kind)
    return (
        Catch(script.with_turns(script.turns[: failure.turn]), trial, failure) if failure else None
    )


Attempt = Callable[[Script], Script | None]
"""The script as far as its failure, if it still fails."""

_LONGEST_SEARCHED_WHOLE = 8


def shrink(
    script: Script, stock: Stock, openings: Sequence[Script], attempt: Attempt
) -> Iterator[Script]:
    """Yields each improvement, so that the best so far outlives a stop."""
    for candidates in (_plainer, _shorter, _plainer):
        while better := next(filter(None, map(attempt, candidates(script, stock, openings))), None):
            script = better
            yield script


def _plainer(script: Script, stock: Stock, openings: Sequence[Script]) -> Iterator[Script]:
    turns = script.turns
    for at in range(len(turns)):
        if len(turns) > 1:
            yield script.with_turns(turns[:at] + turns[at + 1 :])
    if script.tools != stock.tools:
        yield replace(script, tools=stock.tools)
    if script.given is not None and None in stock.givens:
        yield replace(script, given=None)
    for at, turn in enumerate(turns):
        for name, answers in (turn.tools or {}).items():
            others = {other: stubs for other, stubs in (turn.tools or {}).items() if other != name}
            for tools in [others, others | {name: answers[:1]}] if len(answers) > 1 else [others]:
                changed = Turn(turn.input, tools=tools or None)
                yield script.with_turns((*turns[:at], changed, *turns[at + 1 :]))


def _shorter(script: Script, stock: Stock, openings: Sequence[Script]) -> Iterator[Script]:
    turns, size = script.turns, len(script.turns)
    for kept in range(1, size) if size <= _LONGEST_SEARCHED_WHOLE else ():
        yield from map(script.with_turns, combinations(turns, kept))
    for given in stock.givens:
        yield from (Script(turns[at:], given, script.tools) for at in range(1, size))
    # The widest stretch first: one input in place of several, with any mishap that they held.
    for width in range(size, 1, -1):
        for at in range(size - width + 1):
            mishaps = {
                n: s for turn in turns[at : at + width] for n, s in (turn.tools or {}).items()
            }
            for turn in stock.turns:
                single = Turn(turn.input, tools=mishaps or turn.tools)
                yield script.with_turns((*turns[:at], single, *turns[at + width :]))
    for opening in sorted(distinct(openings), key=lambda each: len(each.turns)):
        for at in range(len(opening.turns) + 1, size):
            yield opening.with_turns(opening.turns + turns[at:])
