"""The one rule for "did this change make this assertion fail more often?".

The failure that raised a suspicion is no evidence: some case always fails by chance. Each suspect
gets fresh trials, with the change and without it, until the answer is clear.

The evidence is a likelihood ratio: how much better some drop explains the trials than the best
single failure rate does. If the change does nothing, the chance that the ratio ever reaches
1 / alpha is at most alpha (Ville's inequality), however often it is looked at. With m suspects,
each must reach m / alpha.
"""

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

Answer = Literal["worse", "chance", "undecided"]
Sighting = Callable[[Hashable], bool | None]
"""One trial: whether it shows a suspect's symptom. None if it cannot tell, as after a crash."""
Draw = Callable[[bool, Mapping[str, int]], Sequence[tuple[str, Sighting]]]
"""Runs so many fresh trials of each case, with the change (True) or without it."""

STEADY_RISK = 1 / 256
"""Three passes, four failures and a pass: no failure rate makes that likelier than this."""
_STEADY_TRIALS = 3
_HOPELESS = 0.005
_MOSTLY = 0.75
_LONGEST_LEAD = 8


class Counts(Struct, frozen=True):
    """How often a symptom showed with the change, and without it."""

    failed_with: int = 0
    trials_with: int = 0
    failed_without: int = 0
    trials_without: int = 0

    def plus(self, with_change: bool, failed: int, trials: int = 1) -> "Counts":
        a, b, c, d = self.failed_with, self.trials_with, self.failed_without, self.trials_without
        return (
            Counts(a + failed, b + trials, c, d)
            if with_change
            else Counts(a, b, c + failed, d + trials)
        )

    def __str__(self) -> str:
        return (
            f"failed {self.failed_with} of {self.trials_with} with the fault, "
            f"{self.failed_without} of {self.trials_without} without"
        )


class Effort(Struct, frozen=True):
    """Which drops are looked for, and for how long.

    `drops` are pairs of failure rates, with the change and without. Each failure with the change
    earns a point and each pass costs `pass_cost`; a suspect that falls under `-credit` is cleared.
    """

    drops: tuple[tuple[float, float], ...]
    pass_cost: float
    credit: float
    most_trials: int


USUAL = Effort(((0.99, 0.01), (0.99, 0.15), (0.99, 0.4), (0.75, 0.08)), 1.5, 0.5, 24)
THOROUGH = Effort(
    ((0.99, 0.01), (0.99, 0.3), (0.75, 0.05), (0.75, 0.3), (0.5, 0.01), (0.5, 0.1)), 0.45, 2.5, 100
)


@dataclass
class Suspect:
    """A symptom, such as a failed assertion, that one case showed with the change."""

    case: str
    symptom: Hashable
    counts: Counts = Counts()
    answer: Answer | None = None
    attempts: int = 0


@functools.cache
def _ratio(counts: Counts, effort: Effort) -> float:
    """How much better the drops, on average, explain the counts than one common rate does."""
    sides = [
        (counts.failed_with, counts.trials_with),
        (counts.failed_without, counts.trials_without),
    ]
    common = sum(failed for failed, _ in sides) / max(1, sum(trials for _, trials in sides))
    null = sum(_log_likelihood(*side, common) for side in sides)
    ratios = [
        math.exp(sum(_log_likelihood(*s, rate) for s, rate in zip(sides, drop, strict=True)) - null)
        for drop in effort.drops
    ]
    return sum(ratios) / len(ratios)


def evidence(counts: Counts, effort: Effort = USUAL) -> float:
    """For a drop, and against "no more often with the change"."""
    is_more_often = (
        counts.failed_with * counts.trials_without > counts.failed_without * counts.trials_with
    )
    return _ratio(counts, effort) if is_more_often else 0.0


class Rule(Struct, frozen=True):
    """`alpha` bounds the chance that a change which does nothing is called worse."""

    alpha: float = 0.01
    effort: Effort = USUAL

    @property
    def trusts_steadiness(self) -> bool:
        return self.alpha / 2 >= STEADY_RISK

    def confirm(
        self,
        suspects: Sequence[Suspect],
        draw: Draw,
        *,
        is_steady: bool = False,
        is_wanted: Callable[[Suspect], bool] = lambda _: True,
    ) -> None:
        """Give suspects their answers. Those that are no longer wanted may keep None.

        `is_steady` says that no verdict varied without the change. Then four trials settle all
        suspects, the first of them foremost, unless one of those trials disagrees.
        """
        if is_steady and self.trusts_steadiness and _repeats_exactly(suspects, draw):
            return
        # The other half of alpha is left for the shortcut that a steady agent takes.
        needed = 2 * len(suspects) / self.alpha
        while True:
            for suspect in suspects:
                suspect.answer = suspect.answer or self._answer(suspect, needed)
            waiting = [each for each in suspects if not each.answer and is_wanted(each)]
            if not waiting:
                return
            # A real fault is settled by its first suspect; chance needs them all looked at.
            width = 1 + sum(each.answer == "chance" for each in suspects)
            waiting.sort(key=lambda each: -self._points(each.counts))
            steps = [(each.case, *self._step(each.counts, needed)) for each in waiting[:width]]
            with_change = steps[0][1]
            sizes = {case: size for case, side, size in reversed(steps) if side == with_change}
            _record(suspects, draw, with_change, sizes)

    def _points(self, counts: Counts) -> float:
        passes = counts.trials_with - counts.failed_with
        return self.effort.credit + counts.failed_with - self.effort.pass_cost * passes

    def _answer(self, suspect: Suspect, needed: float) -> Answer | None:
        counts = suspect.counts
        if evidence(counts, self.effort) >= needed:
            return "worse"
        if self._points(counts) < 0:
            return "chance"
        if counts.trials_without and _ratio(counts, self.effort) < _HOPELESS:
            # Where it mostly fails either way, a drop could not show.
            is_hidden = counts.failed_without >= _MOSTLY * counts.trials_without
            return "undecided" if is_hidden and counts.failed_with * 2 > counts.trials_with else "chance"
        return "undecided" if suspect.attempts >= 2 * self.effort.most_trials else None

    def _step(self, counts: Counts, needed: float) -> tuple[bool, int]:
        """The side to draw, and the fewest trials that could give an answer."""
        ahead = counts.trials_with - counts.trials_without
        best, more = counts, 0
        # The best case is that all fail with the change, and none without.
        while evidence(best, self.effort) < needed and more < self.effort.most_trials:
            is_behind = best.trials_with <= best.trials_without
            best, more = best.plus(is_behind, is_behind), more + 1
        short = best.trials_with - counts.trials_with
        if short and ahead < _LONGEST_LEAD:
            return True, min(short, int(self._points(counts) / self.effort.pass_cost) + 1)
        return False, max(1, min(best.trials_without - counts.trials_without, _LONGEST_LEAD))


def _repeats_exactly(suspects: Sequence[Suspect], draw: Draw) -> bool:
    cases = list(dict.fromkeys(each.case for each in suspects))[:_STEADY_TRIALS]
    turns = [cases[number % len(cases)] for number in range(_STEADY_TRIALS)]
    _record(suspects, draw, True, {case: turns.count(case) for case in cases})
    tried = [each for each in suspects if each.case in cases]
    if any(each.counts.failed_with < turns.count(each.case) for each in tried):
        return False
    _record(suspects, draw, False, {cases[0]: 1})
    first = [each.counts for each in tried if each.case == cases[0]]
    if any((counts.failed_without, counts.trials_without) != (0, 1) for counts in first):
        return False
    for suspect in suspects:
        suspect.answer = "worse"
    return True


def _record(
    suspects: Sequence[Suspect], draw: Draw, with_change: bool, sizes: Mapping[str, int]
) -> None:
    drawn = draw(with_change, sizes)
    for suspect in suspects:
        if suspect.case in sizes and not suspect.answer:
            suspect.attempts += sizes[suspect.case]
            shown = (sighting(suspect.symptom) for case, sighting in drawn if case == suspect.case)
            told = [each for each in shown if each is not None]
            suspect.counts = suspect.counts.plus(with_change, sum(told), len(told))


def _log_likelihood(failed: int, trials: int, rate: float) -> float:
    return math.log(rate**failed * (1 - rate) ** (trials - failed))
