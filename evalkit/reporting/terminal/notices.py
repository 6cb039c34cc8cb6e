"""The results that take only a few lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from evalkit.model.check import Waiver
from evalkit.model.results import Colour
from evalkit.model.wording import count
from evalkit.reporting.terminal.screen import Screen
from evalkit.workspace.values import Inventory, NewBaseline

if TYPE_CHECKING:
    from evalkit.gate.debts import Settlement
    from evalkit.gate.receipt import Receipt


def print_baseline(screen: Screen, baseline: NewBaseline) -> None:
    for note in baseline.notes:
        screen.field("note", note, "yellow", 0)
    held = (count(size, f"{split} case") for split, size in baseline.cases.items() if size)
    screen.line(f"wrote {baseline.file}, with {' and '.join(held)}; commit it")


def print_inventory(screen: Screen, held: Inventory) -> None:
    numbers = {f"{split} case": number for split, number in held.cases.items()}
    numbers |= {"assertion": held.assertions, "invariant": held.invariants, "probe": held.probes}
    found = ", ".join(count(number, noun) for noun, number in numbers.items())
    screen.verdict("green", f"valid: {found}. Nothing was run.")


def print_promotion(screen: Screen, file: str, outcome: str) -> None:
    warning = "; `evalkit probe` is red until its case gets an assertion that notices"
    screen.line(f"wrote {file}{'' if outcome == 'caught' else warning}")


def print_settlement(screen: Screen, file: str, settled: Settlement, colour: Colour) -> None:
    for kind, number in settled.debts.items():
        screen.field("owed", f"{kind}: {count(number, 'debt')}", indent=0)
    for kind, number in settled.unadoptable.items():
        news = f"{kind}: {count(number, 'finding')} that cannot be adopted; see `evalkit gate`"
        screen.field("red", news, "yellow", 0)
    for doubt in settled.doubts:
        screen.field("unknown", doubt, "yellow", 0)
    if settled.new:
        news = f"{count(settled.new, 'debt')} not in the ratchet, and so red in the gate"
        screen.field("new", news, "yellow", 0)
    left = sum(settled.debts.values())
    screen.verdict(
        colour, f"{settled.adopted:,} adopted, {settled.paid:,} paid, {left:,} in {file}"
    )


def print_verification(
    screen: Screen, receipt: Receipt | None, objection: str | None, skipped: Mapping[str, str]
) -> None:
    if receipt is None:
        screen.verdict("red", f"{objection}; run `evalkit gate`")
        return
    news = f"the last gate passed on this content, at {receipt.finished}"
    news += f", with --adapter {receipt.adapter}" if receipt.adapter else ""
    news += receipt.on_tapes
    news += "".join(f"; {name} was skipped: {why}" for name, why in skipped.items())
    print_waivers(screen, receipt.base.waivers if receipt.base else ())
    screen.verdict("green", news)


def print_waivers(screen: Screen, waivers: Sequence[Waiver]) -> None:
    for waiver in waivers:
        screen.field("waived", waiver.says, "yellow", 0)
        screen.field("", f"because: {waiver.reason}", "", 0)


def print_waived(screen: Screen, file: str, added: Sequence[Waiver]) -> None:
    print_waivers(screen, added)
    news = f"{count(len(added), 'waiver')} written to {file}; commit it"
    screen.verdict("green", news if added else "nothing is left to waive")


def print_written_report(screen: Screen, file: str, stale: Mapping[str, str]) -> None:
    for part, why in stale.items():
        screen.field("stale", f"{part}: {why}", "yellow", 0)
    screen.line(f"wrote {file}")
