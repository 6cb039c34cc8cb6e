"""The statistics behind every figure in a report."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

Z_95 = 1.959963984540054


def wilson(passed: int, total: int) -> tuple[float, float]:
    """Returns the 95% Wilson score interval of a pass rate. With no data, any rate is possible."""
    if total == 0:
        return 0.0, 1.0
    square = Z_95**2
    centre = (passed + square / 2) / (total + square)
    margin = Z_95 * math.sqrt(passed * (total - passed) / total + square / 4) / (total + square)
    return 0.0 if passed == 0 else centre - margin, 1.0 if passed == total else centre + margin


def pass_k(scores: Iterable[tuple[int, int]]) -> dict[int, float]:
    """Returns, for each k, the chance that k trials of a case all pass, from (passed, trials)."""
    weights = Counter(scores)
    if not weights:
        return {}
    fewest = min(trials for _, trials in weights)
    totals = [0.0] * fewest
    for (passed, trials), weight in weights.items():
        # C(passed, k) / C(trials, k) as a running product: the binomials grow too large.
        chance = 1.0
        for drawn in range(min(passed, fewest)):
            chance *= (passed - drawn) / (trials - drawn)
            totals[drawn] += chance * weight
    cases = weights.total()
    return {k: total / cases for k, total in enumerate(totals, 1)}


def gap_interval(first: tuple[int, int], second: tuple[int, int]) -> tuple[float, float]:
    """Returns Newcombe's 95% interval for the first rate less the second, from (passed, total)."""
    one, other = first[0] / first[1], second[0] / second[1]
    (one_low, one_high), (other_low, other_high) = wilson(*first), wilson(*second)
    return (
        one - other - math.hypot(one - one_low, other_high - other),
        one - other + math.hypot(one_high - one, other - other_low),
    )


def mcnemar_drop(regressed: int, fixed: int) -> float:
    """Returns the chance of so many regressions if a case were as likely to flip either way."""
    flips = regressed + fixed
    ways = tail = 1
    for taken in range(fixed):
        ways = ways * (flips - taken) // (taken + 1)
        tail += ways
    return tail / (1 << flips)


def mcnemar(regressed: int, fixed: int) -> float:
    """Returns the p-value of McNemar's exact two-sided test."""
    return min(1.0, 2 * mcnemar_drop(max(regressed, fixed), min(regressed, fixed)))


def percentile(ordered: Sequence[float], share: float) -> float:
    """Returns a percentile of sorted values, by linear interpolation."""
    place = share * (len(ordered) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place - math.floor(place))
