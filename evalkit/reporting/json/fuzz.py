"""The JSON of `evalkit fuzz`."""

from typing import Any

from evalkit.model import secrets
from evalkit.model.results import InvariantResult
from evalkit.proof.fuzzing.search import FuzzReport
from evalkit.reporting.json.run import invariant_json


def fuzz_json(report: FuzzReport) -> dict[str, Any]:
    return {
        "reasons": report.reasons,
        "reason_codes": report.reason_codes,
        "seed": report.seed,
        "conversations": report.conversations,
        "shrinks": report.shrinks,
        "findings": [
            {
                "invariant": finding.failure.invariant or None,
                "message": finding.failure.message,
                "shortest": finding.is_shortest,
                "rate": finding.rate,
                "failed": finding.failed,
                "trials": finding.trials,
                "case": secrets.hide_in(report.case_of(finding)),
            }
            for finding in report.findings
        ],
        "invariants": [
            invariant_json(result) | _keeper(report, result) for result in report.invariants
        ],
        **({"crashed": report.crashed} if report.plays_model else {}),
    }


def _keeper(report: FuzzReport, result: InvariantResult) -> dict[str, Any]:
    keeper = {
        "kept_by": report.kept_by(result),
        "trusts_model": result.invariant.trusts_model or None,
    }
    return keeper if report.plays_model else {}
