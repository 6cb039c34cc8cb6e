"""Checked citations, as lines that an editor can open and as JSON."""

import os
from pathlib import Path

from evalkit.evidence.checking import EvidenceReport
from evalkit.model.wording import count
from evalkit.reporting.terminal.screen import Screen

_STYLES = {"broken": "red", "weak": "red", "drifted": "yellow", "unverifiable": "yellow"}


def print_evidence(screen: Screen, report: EvidenceReport, root: Path) -> None:
    for citation in report.citations:
        if (citation.status in _STYLES and not citation.adopted) or citation.code == "since_gone":
            place = f"{os.path.relpath(root / citation.doc)}:{citation.line}: "
            style = _STYLES.get(citation.status, "dim")
            screen.line(place, (citation.status, style), f": {citation.message}")
    figures = ", ".join(f"{number:,} {status}" for status, number in report.counts.items())
    screen.field("citations", f"{figures}, in {count(report.documents, 'document')}", indent=0)
    if adopted := sum(citation.adopted for citation in report.citations):
        screen.field("ratchet", f"{count(adopted, 'weak citation')} adopted as debts", indent=0)
    if report.fixed:
        screen.field("fixed", count(report.fixed, "line number"), indent=0)
    screen.verdict(*report.verdict())
