"""The JSON of `evalkit evidence`."""

from typing import Any

from evalkit.evidence.checking import EvidenceReport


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
