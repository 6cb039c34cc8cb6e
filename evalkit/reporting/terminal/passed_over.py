"""What looked like a citation and was not checked, so that a green says how much it covers."""

import os
from collections.abc import Sequence
from pathlib import Path

from evalkit.evidence.citation import Doubt, PassedOver
from evalkit.reporting.terminal.screen import Screen

_WHY: dict[Doubt, str] = {
    "unknown_form": "to have it checked, write `path · anchor`",
    "file_unclear": "name the file beside its lines",
    "no_claim": "it may not say what the file holds; if it does, write `path · anchor`",
}


def print_passed_over(screen: Screen, passed_over: Sequence[PassedOver], root: Path) -> None:
    for each in passed_over:
        place = f"{os.path.relpath(root / each.doc)}:{each.line}: "
        screen.line(place, ("passed over", "dim"), f": {each.text}; {_WHY[each.code]}")


def passed_over_note(passed_over: Sequence[PassedOver], *, is_listed: bool) -> str:
    """The end of the summary line."""
    if not passed_over:
        return ""
    note = f"; {len(passed_over):,} passed over"
    return note if is_listed else f"{note} (--passed-over lists them)"
