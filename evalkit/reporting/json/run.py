"""A run as JSON. Outside programs rely on these keys: add to them, but change none."""

from typing import Any

from msgspec.structs import asdict

from evalkit.model.reasons import as_data
from evalkit.model.results import CHANGE_KINDS, CaseResult, Comparison, InvariantResult, Results
from evalkit.model.trial import GONE_ROUND, Failure
from evalkit.store.comparison import gap_between
from evalkit.store.stored_runs import StoredRun


def run_json(run: StoredRun, results: Results) -> dict[str, Any]:
    shown = [case for case in results.cases if not case.planned.sealed]
    extras = {
        "baseline": results.baseline and comparison_json(results.baseline),
        "tap_warning": results.is_untapped and GONE_ROUND,
        "gap": gap_between(results),
        "holdout_use": results.holdout_use,
        "tape": results.tape_notes and {"mode": run.header.tape, "notes": results.tape_notes},
    }
    return {
        "run": run.name,
        **as_data(results.reasons),
        "splits": results.splits,
        "usage": results.usage,
        "cases": [_case(case) for case in shown],
        "flaky": [case.id for case in shown if case.flaky],
        "invariants": [invariant_json(result) for result in results.invariants],
        **{key: value for key, value in extras.items() if value},
    }


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    """The lists hold the ids that may be shown. `splits` counts sealed cases too."""
    splits = comparison.splits
    return {
        **{
            kind: [name for split in splits for name in comparison.names(split, kind)]
            for kind in CHANGE_KINDS
        },
        "notes": comparison.notes,
        **({"rechecks": comparison.rechecks} if comparison.rechecks else {}),
        "splits": {
            split: {
                key: len(value) if key in CHANGE_KINDS else value
                for key, value in asdict(changes).items()
            }
            for split, changes in splits.items()
        },
    }


def invariant_json(result: InvariantResult) -> dict[str, Any]:
    return {"id": result.invariant.id, "checked": result.checked, "violated": result.violated}


def _case(result: CaseResult) -> dict[str, Any]:
    case = result.planned.case
    trials = list(enumerate(result.outcomes))
    entry = {
        "id": case.id,
        "split": case.split,
        "verdict": result.verdict,
        "trials": [outcome.verdict for outcome in result.outcomes],
        "failures": [
            failure_json(f, number) for number, outcome in trials for f in outcome.failures
        ],
    }
    if tolerated := [
        failure_json(f, number) for number, outcome in trials for f in outcome.tolerated
    ]:
        entry["tolerated"] = tolerated
    if case.skip:
        entry["skip"] = case.skip
    return entry


def failure_json(failure: Failure, trial: int) -> dict[str, Any]:
    entry = {
        "assertion": failure.assertion,
        "verdict": failure.verdict,
        "trial": trial,
        "turn": failure.turn or None,
        "file": failure.file,
        "line": failure.line,
        "message": failure.message,
    }
    if failure.code:
        entry["code"] = failure.code
    if failure.invariant:
        entry["invariant"] = failure.invariant
    return entry
