"""Prints the results of the commands that have only a few lines to say."""

from __future__ import annotations

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from evalkit.commands.baseline import NewBaseline
from evalkit.commands.clean import Cleaned
from evalkit.commands.init import Initialised
from evalkit.commands.lint import Inventory
from evalkit.commands.report import WrittenReport
from evalkit.core.wording import count
from evalkit.reporting.screen import COLOURS, Screen
from evalkit.scaffold.settings import FIRST_CASE

if TYPE_CHECKING:
    from evalkit.commands.ratchet import Settlement


_AFTER_STARTER = [
    ("evalkit run", "check the agent against the dev cases; then change agent.py, and run again"),
    ("evalkit probe", "plant a fault, and see the cases catch it"),
    ("evalkit gate", "run every check"),
    ("evalkit report", "write the results as one page"),
]
_AFTER_TESTS = [("evalkit gate", "run the tests; commit, and from then on add --base main")]
_AFTER_CONNECTING = [
    ("evalkit run", f"see whether the agent answers; then edit {FIRST_CASE}"),
    ("evalkit probe", "see whether your cases can fail"),
    ("evalkit gate", "see what each check still needs"),
]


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


def print_written_report(screen: Screen, written: WrittenReport) -> None:
    for part, why in written.stale.items():
        screen.field("stale", f"{part}: {why}", "yellow", 0)
    screen.line(f"wrote {written.file}")


def print_cleaned(screen: Screen, cleaned: Cleaned) -> None:
    removed = count(len(cleaned.removed), "stored run")
    screen.verdict("green", f"{removed} removed; {cleaned.kept:,} left")


def inventory_json(held: Inventory) -> dict[str, Any]:
    return {**asdict(held), "cases": sum(held.cases.values()), "problems": []}


def initialised_json(done: Initialised) -> dict[str, Any]:
    receipt = done.receipt
    return {
        "root": os.fsencode(done.root).decode(errors="backslashreplace"),
        "files": done.files,
        "notes": done.notes,
        "gate": receipt.colour if receipt else None,
        "reasons": receipt.reasons if receipt else [],
        "reason_codes": receipt.reason_codes if receipt else [],
    }


def print_initialised(screen: Screen, done: Initialised, *, folder: str) -> None:
    """Prints what was written, and what to do next. `folder` is the project's, as it was typed."""
    files, notes, receipt, root = done.files, done.notes, done.receipt, done.root
    move_to = None if root == Path.cwd() else str(root) if folder.startswith("-") else folder
    screen.field("wrote", "\n".join(files), indent=0)
    for note in notes:
        screen.field("note", note, "yellow", 0)
    screen.line()
    if receipt is None:
        screen.line("Nothing was run, and the agent was not called.")
    else:
        for check in receipt.checks:
            if check.verdict != "pass":
                about = f"{check.summary}  → {check.command}"
                screen.heading(check.verdict.upper(), COLOURS[check.verdict], check.name, about)
        news = "; ".join(receipt.reasons) or f"all {len(receipt.checks)} checks passed"
        screen.verdict(receipt.colour, f"the gate ran: {news}")
    screen.line()
    if len(files) == 1 and files[0].endswith(".json"):  # only the Stop hook was added
        return
    screen.line(("Next", "bold"))
    move = [] if move_to is None else [(f"cd {shlex.quote(move_to)}", "")]
    steps = _AFTER_CONNECTING if FIRST_CASE in files else _AFTER_TESTS
    for command, purpose in move + (_AFTER_STARTER if receipt else steps):
        screen.line("  ", (f"{command:<16}", "cyan"), purpose)


def print_settlement(screen: Screen, settled: Settlement) -> None:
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
        settled.colour,
        f"{settled.adopted:,} adopted, {settled.paid:,} paid, {left:,} in {settled.file}",
    )
