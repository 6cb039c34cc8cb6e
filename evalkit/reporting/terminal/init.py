"""What `evalkit init` wrote, what it saw, and what to do next."""

from collections.abc import Sequence

from evalkit.gate.receipt import Receipt
from evalkit.reporting.terminal.screen import COLOURS, Screen

Step = tuple[str, str]
"""A command, and what it is for."""


def print_setup(
    screen: Screen,
    files: Sequence[str],
    notes: Sequence[str],
    receipt: Receipt | None,
    steps: Sequence[Step],
) -> None:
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
    for command, purpose in steps:
        screen.line("  ", (f"{command:<16}", "cyan"), purpose)
