"""Renders checked citations, as lines that an editor can open and as JSON."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evalkit.core.wording import count
from evalkit.evidence.citation import Checked, Doubt, PassedOver
from evalkit.evidence.report import EvidenceReport
from evalkit.reporting.screen import Screen

_PASTS = {
    "stale": "stale (`evalkit ratchet --adopt` accepts them)",
    "invented": "never held",
    "unknown": "with no git history to tell stale from invented",
}

_WHY_PASSED_OVER: dict[Doubt, str] = {
    "unknown_form": "to have it checked, write `path · anchor`",
    "file_unclear": "name the file beside its lines",
    "no_claim": "it may not say what the file holds; if it does, write `path · anchor`",
}

_STYLES = {"broken": "red", "weak": "red", "drifted": "yellow", "unverifiable": "yellow"}
# The codes of each cause, the gravest first.
_CAUSES = {
    "The file is not there": "no_file not_a_file outside_project",
    "The anchor is not in the file": "not_found no_member not_defined",
    "The line is not in the file": "no_such_line",
    "The path fits several files": "ambiguous_path",
    "There is no anchor": "no_anchor",
    "The anchor proves little": "only_keyword too_short only_in_comments not_as_written",
    "The file cannot be read": "unreadable in_submodule lfs_pointer",
    "The commit cannot be read": "unknown_repo no_history unknown_commit not_fetched",
    "The line number has drifted": "wrong_line list_apart shared_reference",
    "True at its commit, but gone since": "since_gone",
}
_MOST_OF_A_CAUSE = 10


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


def print_passed_over(screen: Screen, passed_over: Sequence[PassedOver], root: Path) -> None:
    for each in passed_over:
        place = f"{os.path.relpath(root / each.doc)}:{each.line}: "
        screen.line(place, ("passed over", "dim"), f": {each.text}; {_WHY_PASSED_OVER[each.code]}")


def passed_over_note(passed_over: Sequence[PassedOver], *, is_listed: bool) -> str:
    """Says, to end the summary line, how many pieces of text were not checked."""
    if not passed_over:
        return ""
    note = f"; {len(passed_over):,} passed over"
    return note if is_listed else f"{note} (--passed-over lists them)"


def print_evidence(
    screen: Screen, report: EvidenceReport, root: Path, *, list_passed_over: bool = False
) -> None:
    if list_passed_over:
        print_passed_over(screen, report.passed_over, root)
    for cause, codes in _CAUSES.items():
        if found := [c for c in report.citations if c.code in codes.split() and not c.adopted]:
            screen.line((f"{cause} ({len(found):,})", "bold"))
            _print_findings(screen, found, root, is_whole=report.named)
    counts = report.counts.items()
    figures = ", ".join(f"{number:,} {status}" for status, number in counts if number) or "none"
    figures += f", in {count(report.documents, 'document')}"
    figures += passed_over_note(report.passed_over, is_listed=list_passed_over)
    screen.field("citations", figures, indent=0)
    if adopted := sum(citation.adopted for citation in report.citations):
        screen.field("ratchet", f"{count(adopted, 'citation')} adopted as debts", indent=0)
    if report.fixed:
        screen.field("fixed", count(report.fixed, "line number"), indent=0)
    print_history(screen, report, root)
    colour, summary = report.verdict()
    step = _next_step(report)
    screen.verdict(colour, f"{summary}. Next: {step}" if step else summary)


def _print_findings(screen: Screen, found: list[Checked], root: Path, *, is_whole: bool) -> None:
    """Prints every broken citation, but only the first few of those that are weak."""
    shown = found if is_whole or found[0].status == "broken" else found[:_MOST_OF_A_CAUSE]
    for citation in shown:
        place = f"{os.path.relpath(root / citation.doc)}:{citation.line}: "
        style = _STYLES.get(citation.status, "dim")
        screen.line(place, (citation.status, style), f": {citation.message}")
    if rest := found[len(shown) :]:
        documents = count(len({citation.doc for citation in rest}), "document")
        screen.line((f"and {len(rest):,} more in {documents}; name a document to see all", "dim"))
    screen.line()


def _next_step(report: EvidenceReport) -> str:
    red = {citation.status for citation in report.red}
    if any(c.status == "broken" and not c.was for c in report.red):
        return "correct each broken citation as its line says"
    if not report.upgrade and any(citation.code == "no_anchor" for citation in report.red):
        return "`evalkit evidence --upgrade` adds anchors; `evalkit ratchet --adopt` takes the rest"
    if "broken" in red:
        return "correct the stale citations, or accept today's with `evalkit ratchet --adopt`"
    if red:
        return "strengthen the weak citations, or accept today's with `evalkit ratchet --adopt`"
    if report.counts["unverifiable"]:
        return "make each file readable as its line says"
    if any(citation.code == "wrong_line" for citation in report.citations):
        return "run `evalkit evidence --fix` to update the line numbers"
    return ""


def evidence_json(report: EvidenceReport, *, list_passed_over: bool = False) -> dict[str, Any]:
    return {
        "documents": report.documents,
        "counts": report.counts,
        "fixed": report.fixed,
        "upgraded": report.upgrade.rewritten if report.upgrade else 0,
        "left": report.upgrade.left if report.upgrade else [],
        "citations": report.citations,
        "passed_over": len(report.passed_over),
        **({"passed_over_list": report.passed_over} if list_passed_over else {}),
    }
