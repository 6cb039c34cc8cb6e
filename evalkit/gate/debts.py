"""The whole of `evalkit ratchet`: find today's debts, and adopt them or drop the paid ones."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from evalkit.gate.workshop import Workshop
from evalkit.model.check import CheckResult
from evalkit.proof.probing import hollow_debts, unproven_debts
from evalkit.rules.leak import check_leak
from evalkit.rules.ratchet import Debt, as_stored, debts_of, weak_citations
from evalkit.suite.selection import in_split

Sighting = tuple[str, Iterable[Debt | None], str]
"""A kind of debt, those found today, and why that list may be short, if it may."""


class Settlement(Struct, frozen=True):
    """`new` debts are those that were seen and not adopted."""

    debts: dict[str, int]
    adopted: int
    paid: int
    new: int
    doubts: list[str]


def settle(shop: Workshop, *, adopt: bool) -> Settlement:
    before = shop.ratchet.debts
    after, doubts = dict(before), []
    adopted = paid = new = 0
    for kind, found, doubt in _sightings(shop):
        old = before.get(kind, Counter())
        today = Counter(as_stored(debt) for debt in found if debt)
        # A debt that could not be looked for is not thereby paid.
        kept = old if doubt else old & today
        after[kind] = kept | today if adopt else kept
        paid += (old - kept).total()
        adopted += (after[kind] - old).total()
        new += (today - after[kind]).total()
        doubts += [f"{kind}: {doubt}"] * bool(doubt)
    if adopt or paid:
        shop.ratchet.save(after)
    totals = {kind: owed.total() for kind, owed in sorted(after.items()) if owed}
    return Settlement(totals, adopted, paid, new, doubts)


def _sightings(shop: Workshop) -> Iterator[Sighting]:
    project = shop.project
    skipped = project.config.gate.skip
    if "evidence" not in skipped:
        yield "evidence", weak_citations(shop.evidence_report), ""
    if "leak" not in skipped and shop.suite.cases and project.config.sources:
        yield _sighting("leak", check_leak(project, shop.suite))
    for name, check in shop.custom.items():
        if check.type == "pattern" and name not in skipped:
            yield _sighting(name, check.check(project, {}))
    if "probes" not in skipped and in_split(shop.suite, "dev") and project.config.adapters:
        report = shop.probe(["decoys", "tamper"], [])
        yield "hollow", hollow_debts(report), "" if report.judged else "".join(report.doubts[:1])
        red = "some cases are not green, so their assertions were not tried"
        doubt = red if report.left_out else "".join(report.doubts[:1])
        yield "unproven", unproven_debts(report), doubt


def _sighting(name: str, result: CheckResult) -> Sighting:
    return name, debts_of(result), result.summary if result.verdict == "error" else ""
