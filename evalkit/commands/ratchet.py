"""`evalkit ratchet` finds today's debts, and adopts them or drops those that were paid."""

from collections import Counter
from contextlib import closing

from msgspec import Struct

from evalkit.commands import Invocation
from evalkit.core.reasons import Colour
from evalkit.gate.context import GateContext, gate_options
from evalkit.proof.findings import HOLLOW, UNPROVEN


class Settlement(Struct, frozen=True):
    """What the ratchet's `file` now holds. `new` debts were seen and not adopted.

    `unadoptable` counts the findings that stay red, whatever is adopted.
    """

    file: str
    debts: dict[str, int]
    adopted: int
    paid: int
    new: int
    unadoptable: dict[str, int]
    doubts: list[str]

    @property
    def colour(self) -> Colour:
        return "inconclusive" if self.doubts else "green"


def ratchet(call: Invocation, *, adopt: bool = False) -> Settlement:
    options = gate_options(call.project, call.options)
    with closing(GateContext(call.project, options, call.watch)) as gate:
        return settle(gate, adopt=adopt)


def settle(gate: GateContext, *, adopt: bool) -> Settlement:
    before = gate.ratchet.debts
    kinds = {*gate.checks, HOLLOW, UNPROVEN}
    after = {kind: owed for kind, owed in before.items() if kind in kinds}
    paid = sum(owed.total() for kind, owed in before.items() if kind not in kinds)
    adopted = new = 0
    due = [each for each in gate.checks.values() if each.name not in gate.project.config.gate.skip]
    surveys = [survey for check in due for survey in check.debts(gate)]
    for each in surveys:
        old, today = before.get(each.kind, Counter()), gate.ratchet.counted(each.found)
        # A debt that could not be looked for is not thereby paid.
        kept = old if each.doubt else old & (today + gate.ratchet.counted(each.unseen))
        after[each.kind] = owed = kept | today if adopt else kept
        paid += (old - kept).total()
        adopted += (owed - old).total()
        new += (today - owed).total()
    if adopt or paid:
        gate.ratchet.save(after)
    return Settlement(
        file=gate.project.name_of(gate.ratchet.path),
        debts={kind: owed.total() for kind, owed in sorted(after.items()) if owed},
        adopted=adopted,
        paid=paid,
        new=new,
        unadoptable={each.kind: each.unadoptable for each in surveys if each.unadoptable},
        doubts=[f"{each.kind}: {each.doubt}" for each in surveys if each.doubt],
    )
