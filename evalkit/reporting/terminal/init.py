"""What `evalkit init` wrote, what it saw, and what to do next."""

import shlex
from collections.abc import Sequence

from evalkit.gate.receipt import Receipt
from evalkit.reporting.terminal.screen import COLOURS, Screen
from evalkit.scaffold.connecting import FIRST_CASE

_AFTER_STARTER = [
    ("evalkit run", "check the agent against the dev cases; then change agent.py, and run again"),
    ("evalkit probe", "plant a fault, and see the cases catch it"),
    ("evalkit gate", "run every check"),
    ("evalkit report", "write the results as one page"),
]
_AFTER_CONNECTING = [
    ("evalkit run", f"see whether the agent answers; then edit {FIRST_CASE}"),
    ("evalkit probe", "see whether your cases can fail"),
    ("evalkit gate", "see what each check still needs"),
]


def print_setup(
    screen: Screen,
    files: Sequence[str],
    notes: Sequence[str],
    receipt: Receipt | None,
    move_to: str | None,
) -> None:
    """Only the starter has a receipt. `move_to` is the project's folder, unless it is this one."""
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
    screen.line(("Next", "bold"))
    move = [] if move_to is None else [(f"cd {shlex.quote(move_to)}", "")]
    for command, purpose in move + (_AFTER_STARTER if receipt else _AFTER_CONNECTING):
        screen.line("  ", (f"{command:<16}", "cyan"), purpose)
