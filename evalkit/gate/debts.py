"""The whole of `evalkit ratchet`: find today's debts, and adopt them or drop the paid ones."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from evalkit.gate.context import GateContext
from evalkit.gate.receipt import check_names
from evalkit.model.check import CheckResult
from evalkit.proof.debts import HOLLOW, UNPROVEN, claim_debt, hollow_debts, unproven_debts
from evalkit.repo_checks.leak import check_leak
from evalkit.repo_checks.ratchet import Debt, as_stored, citation_debts, debts_of
from evalkit.suite.selection import in_split


class _Sighting(Struct, frozen=True):
    """One kind of debt today. `doubt` says why the list may be short; `unseen` were not tried."""

    kind: str
    found: Sequence[Debt | None]
    doubt: str = ""
    unseen: Sequence[Debt | None] = ()
    unadoptable: int = 0


class Settlement(Struct, frozen=True):
    """`new` debts are those that were seen and not adopted. `unadoptable` findings stay red."""

    debts: dict[str, int]
    adopted: int
    paid: int
    new: int
    unadoptable: dict[str, int]
    doubts: list[str]


def settle(gate: GateContext, *, adopt: bool) -> Settlement:
    before = gate.ratchet.debts
    kinds = {*check_names(gate.project), HOLLOW, UNPROVEN}
    after = {kind: owed for kind, owed in before.items() if kind in kinds}
    paid = sum(owed.total() for kind, owed in before.items() if kind not in kinds)
    adopted = new = 0
    sightings = list(_sightings(gate))
    for each in sightings:
        old, today = before.get(each.kind, Counter()), _counted(each.found)
        # A debt that could not be looked for is not thereby paid.
        kept = old if each.doubt else old & (today + _counted(each.unseen))
        after[each.kind] = owed = kept | today if adopt else kept
        paid += (old - kept).total()
        adopted += (owed - old).total()
        new += (today - owed).total()
    if adopt or paid:
        gate.ratchet.save(after)
    return Settlement(
        debts={kind: owed.total() for kind, owed in sorted(after.items()) if owed},
        adopted=adopted,
        paid=paid,
        new=new,
        unadoptable={each.kind: each.unadoptable for each in sightings if each.unadoptable},
        doubts=[f"{each.kind}: {each.doubt}" for each in sightings if each.doubt],
    )


def _counted(debts: Sequence[Debt | None]) -> Counter[Debt]:
    return Counter(as_stored(debt) for debt in debts if debt)


def _sightings(gate: GateContext) -> Iterator[_Sighting]:
    project = gate.project
    skipped = project.config.gate.skip
    if "evidence" not in skipped:
        report = gate.evidence_report
        unseen = citation_debts(report, "unverifiable")
        yield _Sighting("evidence", citation_debts(report), "", unseen, report.counts["broken"])
    if "leak" not in skipped:
        yield _of_check(gate, "leak", check_leak(project, gate.suite))
    for name, check in gate.custom.items():
        if check.type == "pattern" and name not in skipped:
            yield _of_check(gate, name, check.check(project, {}))
    if "probes" not in skipped and in_split(gate.suite, "dev") and project.config.adapters:
        yield from _of_cases(gate)


def _of_check(gate: GateContext, name: str, result: CheckResult) -> _Sighting:
    """A finding that is no debt may be a file that could not be read."""
    others = [each.file for each in result.findings if not each.debt]
    if result.verdict == "error" and others:
        return _Sighting(name, debts_of(result), doubt=result.summary)
    owed = gate.ratchet.debts.get(name, Counter()).elements()
    unseen = [debt for debt in owed if debt[0] in others]
    return _Sighting(name, debts_of(result), unseen=unseen, unadoptable=len(others))


def _of_cases(gate: GateContext) -> Iterator[_Sighting]:
    report, suite = gate.tamper_and_witness("decoys"), gate.suite
    doubt = "".join(report.doubts[:1])
    yield _Sighting(HOLLOW, hollow_debts(suite, report.hollow), "" if report.judged else doubt)
    red = {each.case for each in report.left_out}
    untried = [
        claim_debt(claim.file, case.id, claim)
        for case in suite.cases
        if case.id in red
        for claim in case.all_assertions()
    ]
    yield _Sighting(UNPROVEN, unproven_debts(suite, report.unproven), doubt, untried)
