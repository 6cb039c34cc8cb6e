"""What git's history says of the citations, and what `--upgrade` did with it."""

import os
from collections import Counter
from pathlib import Path

from evalkit.evidence.checking import EvidenceReport
from evalkit.model.wording import count
from evalkit.reporting.terminal.screen import Screen

_PASTS = {
    "stale": "stale (`evalkit ratchet --adopt` accepts them)",
    "invented": "never held",
    "unknown": "with no git history to tell stale from invented",
}


def print_history(screen: Screen, report: EvidenceReport, root: Path) -> None:
    pasts = Counter[str](citation.past for citation in report.red)
    if pasts["stale"] or pasts["unknown"]:
        figures = [f"{pasts[past]:,} {words}" for past, words in _PASTS.items() if pasts[past]]
        screen.field("broken", ", ".join(figures), indent=0)
    if upgrade := report.upgrade:
        for left in sorted(upgrade.left, key=lambda left: left.code):
            place = f"{os.path.relpath(root / left.doc)}:{left.line}: "
            screen.line(place, ("left", "yellow"), f": {left.message}")
        done = f"{count(upgrade.rewritten, 'citation')}, and left {len(upgrade.left):,}"
        screen.field("upgraded", done, indent=0)
