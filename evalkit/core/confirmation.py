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
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

S = TypeVar("S")
Answer = Literal["worse", "chance", "undecided"]
ShowsSymptom = Callable[[Any], bool | None]
"""Says whether one trial showed a symptom, or None if it cannot tell, as after a crash."""
Draw = Callable[[bool, Mapping[str, int]], Sequence[tuple[str, ShowsSymptom]]]
"""Runs so many fresh trials of each case, with the change (True) or without it."""
STEADY_RISK = 1 / 256
"""Three passes, four failures and a pass: no failure rate makes that likelier than this."""
PASSES_TO_CONFIRM_ONCE = 11
"""So many passes and then two failures are no likelier than STEADY_RISK, at any failure rate."""
_STEADY_TRIALS = 3
_TRIALS_TO_CONFIRM = 8
_HOPELESS = 0.005
_MOSTLY = 0.75
_BROKEN = 0.97
_MAY_STAY_HIDDEN = 0.05
_LONGEST_LEAD = 8


class FailureCounts(Struct, frozen=True):
    """How often a symptom appeared in trials with the change, and in trials without it."""

    failed_with: int = 0
    trials_with: int = 0
    failed_without: int = 0
    trials_without: int = 0

    def plus(self, with_change: bool, failed: int, trials: int = 1) -> "FailureCounts":
        a, b, c, d = self.failed_with, self.trials_with, self.failed_without, self.trials_without
        return (
            FailureCounts(a + failed, b + trials, c, d)
            if with_change
            else FailureCounts(a, b, c + failed, d + trials)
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
    first_trials: int = 1
    """How many trials of each case look for suspects."""
    confirms_all: bool = False


USUAL = Effort(
    drops=((0.99, 0.01), (0.99, 0.15), (0.99, 0.4), (0.75, 0.08)),
    pass_cost=1.5,
    credit=0.5,
    most_trials=24,
)
THOROUGH = Effort(
    drops=((0.99, 0.01), (0.99, 0.3), (0.75, 0.05), (0.75, 0.3), (0.5, 0.01), (0.5, 0.1)),
    pass_cost=0.45,
    credit=2.5,
    most_trials=100,
    first_trials=4,
    confirms_all=True,
)


class Suspect(Struct, Generic[S]):
    """A symptom, such as a failed assertion, that one case showed with the change.

    Where the old version cannot be run, `usual_rate` is the most that it is taken to have failed.
    """

    case: str
    symptom: S
    counts: FailureCounts = FailureCounts()
    answer: Answer | None = None
    attempts: int = 0
    usual_rate: float | None = None


@functools.cache
def _ratio(counts: FailureCounts, effort: Effort) -> float:
    """Returns how much better the drops, on average, explain the counts than one common rate."""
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


def evidence(
    counts: FailureCounts, effort: Effort = USUAL, usual_rate: float | None = None
) -> float:
    """Returns the likelihood ratio of a drop against "it fails no more often with the change"."""
    if usual_rate is not None:
        side = counts.failed_with, counts.trials_with
        return math.exp(_log_likelihood(*side, _BROKEN) - _log_likelihood(*side, usual_rate))
    is_more_often = (
        counts.failed_with * counts.trials_without > counts.failed_without * counts.trials_with
    )
    return _ratio(counts, effort) if is_more_often else 0.0


def until_one_is_worse(suspects: Sequence[Suspect[S]]) -> Callable[[Suspect[S]], bool]:
    return lambda _: all(each.answer != "worse" for each in suspects)


def trials_to_show(failed: int, trials: int) -> int:
    """Returns how many trials will very likely show a failure again, at the rate seen."""
    rate = max(failed - math.sqrt(failed), 0.5) / (trials + 1)
    return math.ceil(math.log(_MAY_STAY_HIDDEN) / math.log1p(-rate))


class ConfirmationRule(Struct, frozen=True):
    """Decides, from fresh trials, whether a change really made a symptom more frequent.

    `alpha` bounds the chance that a change which does nothing is called worse. `suspects` is how
    many suspects there could be in all, if that is more than those at hand.
    """

    alpha: float = 0.01
    effort: Effort = USUAL
    suspects: int = 1

    @property
    def trusts_steadiness(self) -> bool:
        return self.alpha / 2 >= STEADY_RISK

    def likely_trials(self, cases: int, is_steady: bool) -> int:
        """Estimates how many trials one change costs, with those that look for suspects."""
        first = cases * self.effort.first_trials
        return first + (_STEADY_TRIALS if is_steady else _TRIALS_TO_CONFIRM + first // 5)

    def confirm(
        self,
        suspects: Sequence[Suspect[S]],
        draw: Draw,
        *,
        is_steady: bool = False,
        is_wanted: Callable[[Suspect[S]], bool] = lambda _: True,
    ) -> None:
        """Draws trials until each suspect has its answer, or is no longer wanted.

        `is_steady` says that no verdict varied without the change. Then four trials settle all
        suspects, the first of them foremost, unless one of those trials disagrees.
        """
        if not suspects:
            return
        if is_steady and self.trusts_steadiness and _repeats_exactly(suspects, draw):
            return
        rule = replace(self, suspects=max(self.suspects, len(suspects)))
        while True:
            for suspect in suspects:
                suspect.answer = suspect.answer or rule.answer(suspect)
            waiting = [each for each in suspects if not each.answer and is_wanted(each)]
            if not waiting:
                return
            # A real fault is settled by its first suspect; chance needs them all looked at.
            width = 1 + sum(each.answer == "chance" for each in suspects)
            waiting.sort(key=lambda each: -self._points(each.counts))
            steps = [(each.case, *rule._step(each)) for each in waiting[:width]]
            with_change = steps[0][1]
            sizes = {case: size for case, side, size in reversed(steps) if side == with_change}
            _record(suspects, draw, with_change, sizes)

    def confirm_runs(
        self,
        symptoms: Sequence[str],
        run: Callable[[bool], Collection[str] | None],
        *,
        is_steady: bool,
    ) -> list[Suspect[str]]:
        """Confirms the failures of a command or a check, each run of which counts as one trial.

        `run` runs it with the change or without. It returns what failed, or None after a crash.
        """

        def draw(with_change: bool, sizes: Mapping[str, int]) -> list[tuple[str, ShowsSymptom]]:
            runs = [run(with_change) for _ in range(sizes[""])]
            return [("", (lambda _: None) if each is None else each.__contains__) for each in runs]

        suspects = [Suspect("", symptom) for symptom in symptoms]
        self.confirm(suspects, draw, is_steady=is_steady, is_wanted=until_one_is_worse(suspects))
        return suspects

    def _points(self, counts: FailureCounts) -> float:
        passes = counts.trials_with - counts.failed_with
        return self.effort.credit + counts.failed_with - self.effort.pass_cost * passes

    def _is_proven(self, counts: FailureCounts, usual_rate: float | None) -> bool:
        # The other half of alpha is left for the shortcut that a steady agent takes.
        return evidence(counts, self.effort, usual_rate) >= 2 * self.suspects / self.alpha

    def answer(self, suspect: Suspect[S]) -> Answer | None:
        """Returns the verdict on a suspect, or None while more trials could still tell."""
        counts = suspect.counts
        if self._is_proven(counts, suspect.usual_rate):
            return "worse"
        if self._points(counts) < 0:
            return "chance"
        if counts.trials_without and _ratio(counts, self.effort) < _HOPELESS:
            # Where it mostly fails either way, a drop could not show.
            is_hidden = counts.failed_without >= _MOSTLY * counts.trials_without
            return (
                "undecided"
                if is_hidden and counts.failed_with * 2 > counts.trials_with
                else "chance"
            )
        return "undecided" if suspect.attempts >= 2 * self.effort.most_trials else None

    def _step(self, suspect: Suspect[S]) -> tuple[bool, int]:
        """Returns whether to draw with the change next, and the fewest trials that could decide."""
        counts, rate = suspect.counts, suspect.usual_rate
        ahead = counts.trials_with - counts.trials_without
        best, more = counts, 0
        # The best case is that all fail with the change, and none without.
        while not self._is_proven(best, rate) and more < self.effort.most_trials:
            is_behind = rate is not None or best.trials_with <= best.trials_without
            best, more = best.plus(is_behind, is_behind), more + 1
        short = best.trials_with - counts.trials_with
        if short and (rate is not None or ahead < _LONGEST_LEAD):
            return True, min(short, int(self._points(counts) / self.effort.pass_cost) + 1)
        return False, max(1, min(best.trials_without - counts.trials_without, _LONGEST_LEAD))


def _repeats_exactly(suspects: Sequence[Suspect[S]], draw: Draw) -> bool:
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
    suspects: Sequence[Suspect[S]], draw: Draw, with_change: bool, sizes: Mapping[str, int]
) -> None:
    drawn = draw(with_change, sizes)
    for suspect in suspects:
        if suspect.case in sizes and not suspect.answer:
            suspect.attempts += sizes[suspect.case]
            shown = (shows(suspect.symptom) for case, shows in drawn if case == suspect.case)
            told = [each for each in shown if each is not None]
            suspect.counts = suspect.counts.plus(with_change, sum(told), len(told))


def _log_likelihood(failed: int, trials: int, rate: float) -> float:
    return math.log(rate**failed * (1 - rate) ** (trials - failed))
