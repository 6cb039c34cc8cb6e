"""The `cases` and `holdout` checks: a run of each split."""

from evalkit.gate.context import GateContext
from evalkit.gate.findings import of_run
from evalkit.model.case import Split
from evalkit.model.check import CheckResult, verdict_of
from evalkit.model.wording import count
from evalkit.repo_checks.base import Check


class Cases(Check[GateContext]):
    name, command = "cases", "run"
    needs_agent = True
    split: Split = "dev"

    def examine(self, gate: GateContext) -> CheckResult:
        results = gate.results(self.split)
        figures = results.splits[self.split]
        summary = f"{figures.passed:,} of {count(figures.scored, 'case')} passed"
        if figures.skipped:
            summary += f", {figures.skipped:,} skipped"
        # The figure already says how many failed.
        reasons = [reason for reason in results.reasons if reason.code != "cases_failed"]
        summary = "; ".join([summary, *reasons])
        return CheckResult(verdict_of(results.colour), summary, of_run(results))


class Holdout(Cases):
    name, command = "holdout", "run --split holdout"
    unbreakable = "proof uses the dev split only"
    split = "holdout"
