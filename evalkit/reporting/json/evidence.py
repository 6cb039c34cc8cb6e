"""The JSON of `evalkit evidence`."""

from typing import Any

from evalkit.evidence.checking import EvidenceReport


def evidence_json(report: EvidenceReport) -> dict[str, Any]:
    return {
        "documents": report.documents,
        "counts": report.counts,
        "fixed": report.fixed,
        "citations": report.citations,
    }
