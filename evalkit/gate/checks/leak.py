"""The `leak` check, as the gate runs it."""

from evalkit.gate.context import GateContext
from evalkit.model.check import CheckResult
from evalkit.repo_checks.base import Check
from evalkit.repo_checks.leak import check_leak


class Leak(Check[GateContext]):
    name = "leak"
    adopts_findings = True

    def examine(self, gate: GateContext) -> CheckResult:
        result = check_leak(gate.project, gate.suite, gate.options.adapter)
        if result.verdict == "error" and not result.findings:
            gate.idle.add(self.name)
        return result
