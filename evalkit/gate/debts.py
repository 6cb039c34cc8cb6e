"""The whole of `evalkit ratchet`: find today's debts, and adopt them or drop the paid ones."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from evalkit.gate.context import GateContext
from evalkit.proof.debts import HOLLOW, UNPROVEN
from evalkit.repo_checks.ratchet import Debt, as_stored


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
    kinds = {*gate.checks, HOLLOW, UNPROVEN}
    after = {kind: owed for kind, owed in before.items() if kind in kinds}
    paid = sum(owed.total() for kind, owed in before.items() if kind not in kinds)
    adopted = new = 0
    due = [each for each in gate.checks.values() if each.name not in gate.project.config.gate.skip]
    sightings = [sighting for check in due for sighting in check.debts(gate)]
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
