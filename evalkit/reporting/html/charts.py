"""What the charts plot. Places are shares of the plot's width and height, from the top left."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from evalkit.model.results import Results
from evalkit.model.stats import wilson
from evalkit.model.wording import count
from evalkit.reporting.contents import Point
from evalkit.reporting.html.cases import Entry
from evalkit.reporting.summary import describe_split, percent

_MOST_LABELS = 6
_MOST_KS = 50


class TagRate(Struct, frozen=True):
    tag: str
    split: str
    passed: int
    scored: int
    rate: float
    interval: tuple[float, float]


class Dot(Struct, frozen=True):
    """`low` and `high` are the ends of its interval, or its own place if it has none."""

    x: float
    y: float
    low: float
    high: float
    says: str


class Chart(Struct, frozen=True):
    series: dict[str, list[Dot]]
    across: list[tuple[float, str]]
    down: list[tuple[float, str]]


class _Reading(Struct, frozen=True):
    step: int
    rate: float
    interval: tuple[float, float]
    says: str


def tag_rates(entries: Sequence[Entry]) -> list[TagRate]:
    """The worst first. Splits are never pooled."""
    passes = defaultdict(list)
    for result in (entry.result for entry in entries if entry.result.verdict != "skip"):
        for tag in set(result.planned.case.tags):
            passes[tag, result.planned.case.split].append(result.verdict == "pass")
    rates = [
        TagRate(tag, split, sum(own), len(own), sum(own) / len(own), wilson(sum(own), len(own)))
        for (tag, split), own in passes.items()
    ]
    return sorted(rates, key=lambda each: (each.rate, -each.scored, each.tag))


def pass_k_curve(results: Results) -> Chart | None:
    series = {
        name: [
            _Reading(k - 1, rate, (rate, rate), f"{name}: pass^{k} is {percent(rate)}")
            for k, rate in split.pass_k.items()
            if k <= _MOST_KS
        ]
        for name, split in results.splits.items()
        if split.pass_k
    }
    steps = max(map(len, series.values()), default=0)
    return _chart(series, [f"k = {k + 1}" for k in range(steps)]) if steps > 1 else None


def trend(points: Sequence[Point]) -> Chart | None:
    """Each split's runs are counted back from its latest, so that the two lines end together."""
    by_split = defaultdict(list)
    for point in points:
        by_split[point.split].append(point)
    steps = max(map(len, by_split.values()), default=0)
    series = {
        split: [
            _Reading(
                step,
                point.figures.pass_rate or 0.0,
                point.figures.interval,
                f"{split}, {point.run}: {describe_split(point.figures)}",
            )
            for step, point in enumerate(own, steps - len(own))
        ]
        for split, own in sorted(by_split.items())
    }
    if steps < 2:
        return None
    return _chart(series, [f"{count(steps - 1, 'run')} ago", *[""] * (steps - 2), "latest"])


def _chart(series: Mapping[str, Sequence[_Reading]], steps: Sequence[str]) -> Chart:
    lowest = min(reading.interval[0] for own in series.values() for reading in own)
    span = max(math.ceil((1 - lowest) * 5) / 5, 0.2)

    def across(step: int) -> float:
        return (step + 0.5) / len(steps)

    def dot(reading: _Reading) -> Dot:
        y, low, high = ((1 - rate) / span for rate in (reading.rate, *reading.interval))
        return Dot(across(reading.step), y, low, high, reading.says)

    labels = [(across(step), text) for step, text in enumerate(steps) if text]
    return Chart(
        {name: [dot(reading) for reading in own] for name, own in series.items()},
        labels[:: math.ceil(len(labels) / _MOST_LABELS)],
        [(line / 4, f"{1 - span * line / 4:.0%}") for line in range(5)],
    )
