"""`probe` and `mutate` as JSON. Outside programs rely on these keys: change none."""

from typing import Any

from evalkit.proof.mutation.report import MutationReport, Row, prompt_rules
from evalkit.proof.probes.report import ProbeReport

_PROBE_KEYS = (
    "hollow",
    "undecided",
    "unproven",
    "blind_spots",
    "probes",
    "invariants",
    "assertions",
)
_MUTATION_KEYS = ("score", "counts", "available", "resumed", "invariants", "against")
_SHARED_KEYS = ("reasons", "reason_codes", "left_out", "noisy", "to_settle")


def probe_json(report: ProbeReport) -> dict[str, Any]:
    return {key: getattr(report, key) for key in (*_PROBE_KEYS, *_SHARED_KEYS)}


def mutation_json(report: MutationReport) -> dict[str, Any]:
    return {key: getattr(report, key) for key in (*_MUTATION_KEYS, *_SHARED_KEYS)} | {
        "quick": report.quick,
        "score_is_lower_bound": report.score_is_lower_bound,
        "mutants": [_mutant(row) for row in report.rows],
        "rules": prompt_rules(report.rows),
    }


def _mutant(row: Row) -> dict[str, Any]:
    mutant, result = row.mutant, row.result
    return {
        "id": mutant.id,
        "file": mutant.file,
        "line": mutant.line,
        "outcome": result.outcome,
        "caught_by": result.caught_by,
        "witnesses": result.witnesses,
        "operator": mutant.operator,
        "original": mutant.original,
        "replacement": mutant.replacement,
        "diff": row.diff,
        "changes": result.changes,
        "message": result.message,
    }
