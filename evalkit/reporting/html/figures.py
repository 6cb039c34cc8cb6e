"""Computes what the HTML report's charts and proof tables show."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from evalkit.commands.report import Point, Report
from evalkit.core.results import InvariantResult, Results
from evalkit.core.stats import wilson
from evalkit.core.wording import count
from evalkit.proof.findings import Ledger, Proof, Witness
from evalkit.proof.mutation.report import PromptRule, prompt_rules
from evalkit.reporting.html.cases import CaseEntry
from evalkit.reporting.summary import describe_split, percent

_MOST_LABELS = 6
_MOST_KS = 50

_MATRIX_FAULTS = 500


class TagRate(Struct, frozen=True):
    tag: str
    split: str
    passed: int
    scored: int
    rate: float
    interval: tuple[float, float]


class Dot(Struct, frozen=True):
    """A point on a chart, as shares of its width and height. `low` and `high` end its interval."""

    x: float
    y: float
    low: float
    high: float
    says: str


class Chart(Struct, frozen=True):
    series: dict[str, list[Dot]]
    across: list[tuple[float, str]]
    down: list[tuple[float, str]]


class _Measurement(Struct, frozen=True):
    step: int
    rate: float
    interval: tuple[float, float]
    says: str


def tag_rates(entries: Sequence[CaseEntry]) -> list[TagRate]:
    """Returns the pass rate of each tag in each split, the worst first."""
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
            _Measurement(k - 1, rate, (rate, rate), f"{name}: pass^{k} is {percent(rate)}")
            for k, rate in split.pass_k.items()
            if k <= _MOST_KS
        ]
        for name, split in results.splits.items()
        if split.pass_k
    }
    steps = max(map(len, series.values()), default=0)
    return _chart(series, [f"k = {k + 1}" for k in range(steps)]) if steps > 1 else None


def trend(points: Sequence[Point]) -> Chart | None:
    """Charts each split's runs, counted back from its latest so that the lines end together."""
    by_split = defaultdict(list)
    for point in points:
        by_split[point.split].append(point)
    steps = max(map(len, by_split.values()), default=0)
    series = {
        split: [
            _Measurement(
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


def _chart(series: Mapping[str, Sequence[_Measurement]], steps: Sequence[str]) -> Chart:
    lowest = min(reading.interval[0] for own in series.values() for reading in own)
    span = max(math.ceil((1 - lowest) * 5) / 5, 0.2)

    def across(step: int) -> float:
        return (step + 0.5) / len(steps)

    def dot(reading: _Measurement) -> Dot:
        y, low, high = ((1 - rate) / span for rate in (reading.rate, *reading.interval))
        return Dot(across(reading.step), y, low, high, reading.says)

    labels = [(across(step), text) for step, text in enumerate(steps) if text]
    return Chart(
        {name: [dot(reading) for reading in own] for name, own in series.items()},
        labels[:: math.ceil(len(labels) / _MOST_LABELS)],
        [(line / 4, f"{1 - span * line / 4:.0%}") for line in range(5)],
    )


class PlantedFault(Struct, frozen=True):
    """A probe or a mutant, under its name in the ledger. `aims` are what a probe must break."""

    name: str
    outcome: str
    file: str
    line: int
    says: str
    diff: str
    failed: list[str]
    aims: list[str]
    witnesses: list[Witness]


class InvariantLine(Struct, frozen=True):
    """An invariant's row. `tally` is missing without a run, and `proof` if no fault was tried."""

    id: str
    tally: InvariantResult | None
    proof: Proof | None
    witness: PlantedFault | None

    @property
    def counts(self) -> Witness | None:
        """Says how often the witness broke this invariant."""
        every = self.witness.witnesses if self.witness else ()
        return next((each for each in every if each.assertion.startswith(f"{self.id}:")), None)


class Matrix(Struct, frozen=True):
    """`catches` gives, for each case or invariant, the places in `faults` that turned it red."""

    faults: list[PlantedFault]
    catches: list[tuple[str, list[int]]]


def planted_faults(contents: Report) -> list[PlantedFault]:
    found = [
        PlantedFault(
            f"probe:{p.id}",
            p.outcome,
            p.file,
            p.line,
            p.says,
            p.diff,
            p.failed,
            p.breaks,
            p.witnesses,
        )
        for p in (contents.probes.probes if contents.probes else ())
    ]
    for row in contents.mutation.rows if contents.mutation else ():
        mutant, result = row.mutant, row.result
        place = (mutant.file, mutant.line)
        found.append(
            PlantedFault(
                f"mutant:{mutant.id}",
                result.outcome,
                *place,
                "",
                row.diff,
                result.failed,
                [],
                result.witnesses,
            )
        )
    return found


def invariant_lines(contents: Report) -> list[InvariantLine]:
    """Returns a row for each invariant: the broken first, then those without a witness."""
    probes, mutation = contents.probes, contents.mutation
    tallies = {t.invariant.id: t for t in (contents.results.invariants if contents.results else ())}
    stored = [proof for report in (probes, mutation) if report for proof in report.invariants]
    if tallies and (probes or mutation):
        ledger = Ledger(
            probes.tampered if probes else (),
            probes.probes if probes else (),
            [row.result for row in mutation.rows] if mutation else (),
        )
        stored = ledger.of_invariants([tally.invariant for tally in tallies.values()])
    proofs: dict[str, Proof] = {}
    for proof in stored:
        if proof.id not in proofs or (proof.by and not proofs[proof.id].by):
            proofs[proof.id] = proof
    by_name = {fault.name: fault for fault in planted_faults(contents)}
    lines = []
    for name in tallies or proofs:
        own = proofs.get(name)
        witnesses = [by_name[each] for each in (own.by if own else ()) if each in by_name]
        aimed = [fault for fault in witnesses if name in fault.aims]
        witness = next(iter(aimed or witnesses), None)
        lines.append(InvariantLine(name, tallies.get(name), own, witness))
    return sorted(lines, key=lambda e: (not (e.tally and e.tally.broken), bool(e.witness)))


def kill_matrix(every: Sequence[PlantedFault]) -> Matrix:
    shown = list(every[:_MATRIX_FAULTS])
    catches = defaultdict(list)
    for place, fault in enumerate(shown):
        for name in fault.failed:
            catches[name].append(place)
    return Matrix(shown, sorted(catches.items(), key=lambda pair: (-len(pair[1]), pair[0])))


def rules_by_file(contents: Report) -> dict[str, list[PromptRule]]:
    files = defaultdict(list)
    for rule in prompt_rules(contents.mutation.rows if contents.mutation else ()):
        files[rule.file].append(rule)
    return dict(files)
