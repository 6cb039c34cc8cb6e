"""The JSON of `evalkit compare`, of a run on several adapters, and of `evalkit show`."""

from collections.abc import Sequence
from typing import Any

from evalkit.model.reasons import as_data, red_first
from evalkit.reporting.json.run import comparison_json, failure_json, run_json
from evalkit.workspace.values import Compared, FinishedRun, Shown


def compared_json(found: Compared) -> dict[str, Any]:
    sides = zip(found.runs, found.adapters, found.results, strict=True)
    return {
        "runs": found.runs,
        **as_data(found.reasons),
        **comparison_json(found.changes),
        "p_value": found.p_value,
        "p_drop": found.p_drop,
        "compared": found.compared,
        "sides": [
            {"run": run, "adapter": adapter, "splits": results.splits, "usage": results.usage}
            for run, adapter, results in sides
        ],
        "differences": found.differences,
    }


def rivals_json(runs: Sequence[FinishedRun], pairs: Sequence[Compared]) -> dict[str, Any]:
    return {
        **as_data(red_first(reason for run in runs for reason in run.results.reasons)),
        "runs": [
            {"adapter": run.stored.header.adapter, "ok": run.results.colour == "green"}
            | run_json(run.stored, run.results)
            for run in runs
        ],
        "comparisons": [compared_json(found) for found in pairs],
    }


def shown_json(shown: Shown) -> dict[str, Any]:
    trial = shown.trial
    return {
        "run": shown.run.name,
        "case": trial.case,
        "verdict": shown.case.verdict,
        "trial": trial.number,
        "trials": [outcome.verdict for outcome in shown.case.outcomes],
        "turns": [
            {"input": e.input, **e.observation, "seconds": e.seconds} for e in trial.exchanges
        ],
        "passed": shown.passed,
        "failures": [failure_json(f, trial.number) for f in (*trial.failures, *trial.tolerated)],
    }
