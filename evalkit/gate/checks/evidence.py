"""The `evidence` check: the citations in the documents."""

from collections.abc import Iterator

from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.gate.findings import in_ratchet, of_evidence
from evalkit.model.check import CheckResult, verdict_of
from evalkit.repo_checks.base import Check
from evalkit.repo_checks.ratchet import Sighting, citation_sighting


class Evidence(Check[GateContext]):
    name = command = "evidence"

    def examine(self, gate: GateContext) -> CheckResult:
        report = gate.evidence_report
        colour, summary = report.verdict()
        if colour == "inconclusive" and not report.has_citations:
            if not gate.project.config.evidence.required:
                return CheckResult("skip", "no document cites code yet, and none is required to")
            raise NothingToCheck(summary)
        findings = of_evidence(report)
        if report.counts["exempt"]:
            summary += f", {report.counts['exempt']:,} exempt"
        return CheckResult(verdict_of(colour), summary + in_ratchet(report.citations), findings)

    def debts(self, gate: GateContext) -> Iterator[Sighting]:
        yield citation_sighting(self.name, gate.evidence_report)
