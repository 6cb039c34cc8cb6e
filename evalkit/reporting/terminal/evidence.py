"""Checked citations, as lines that an editor can open and as JSON."""

import os
from pathlib import Path

from evalkit.evidence.checking import EvidenceReport
from evalkit.model.wording import count
from evalkit.reporting.terminal.history import print_history
from evalkit.reporting.terminal.passed_over import passed_over_note, print_passed_over
from evalkit.reporting.terminal.screen import Screen

_STYLES = {"broken": "red", "weak": "red", "drifted": "yellow", "unverifiable": "yellow"}


def print_evidence(
    screen: Screen, report: EvidenceReport, root: Path, *, list_passed_over: bool = False
) -> None:
    if list_passed_over:
        print_passed_over(screen, report.passed_over, root)
    for citation in report.citations:
        if (citation.status in _STYLES and not citation.adopted) or citation.code == "since_gone":
            place = f"{os.path.relpath(root / citation.doc)}:{citation.line}: "
            style = _STYLES.get(citation.status, "dim")
            screen.line(place, (citation.status, style), f": {citation.message}")
    figures = ", ".join(f"{number:,} {status}" for status, number in report.counts.items())
    figures += f", in {count(report.documents, 'document')}"
    figures += passed_over_note(report.passed_over, is_listed=list_passed_over)
    screen.field("citations", figures, indent=0)
    if adopted := sum(citation.adopted for citation in report.citations):
        screen.field("ratchet", f"{count(adopted, 'citation')} adopted as debts", indent=0)
    if report.fixed:
        screen.field("fixed", count(report.fixed, "line number"), indent=0)
    print_history(screen, report, root)
    screen.verdict(*report.verdict())
