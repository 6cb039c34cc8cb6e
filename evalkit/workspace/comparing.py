"""Holds one stored run against another."""

from evalkit.model.reasons import Reason, colour_of
from evalkit.model.results import CaseResult, Results
from evalkit.model.stats import mcnemar, mcnemar_drop
from evalkit.model.trial import Trial
from evalkit.runner.locating import turn_at_fault
from evalkit.store.baseline import verdicts_of
from evalkit.store.comparison import compare, rechecked
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.stored_runs import StoredRun, find_run
from evalkit.suite.config import Project
from evalkit.workspace.values import Compared, Difference, Reply


def compare_runs(project: Project, earlier: str, later: str) -> Compared:
    runs = [find_run(project, name) for name in (earlier, later)]
    results = [Scoreboard.of_stored(each).results() for each in runs]
    before, after = (verdicts_of(a.header, b) for a, b in zip(runs, results, strict=True))
    splits = [split for split in results[0].splits if split in results[1].splits]
    # A case that the later run did not select was not removed.
    unselected = {(split, name) for split in splits for name in before.of(split)}
    existing = None if runs[1].header.whole else unselected
    found = compare(before, after, project.config.baseline, splits, existing)
    found = rechecked(found, before, runs[1].header, results[1], project.config.baseline)
    found.notes.extend(f"{r.name} ran only some of the cases" for r in runs if not r.header.whole)

    changes = found.splits.values()
    flips = sum(len(c.regressed) for c in changes), sum(len(c.fixed) for c in changes)
    compared = sum(each.compared for each in changes)
    doubts = [doubt for pair in zip(runs, results, strict=True) for doubt in _doubts(*pair, splits)]
    if not compared:
        doubts.append(Reason.of("nothing_compared"))
    names, reasons = [each.name for each in runs], found.breaches + found.doubts + doubts
    p_values = mcnemar(*flips), mcnemar_drop(*flips)
    figures = (compared, sum(flips), *p_values)
    sides = [run.header.adapter for run in runs], _differences(project, runs, results)
    return Compared(colour_of(reasons), reasons, names, results, found, *figures, *sides)


def _differences(
    project: Project, runs: list[StoredRun], results: list[Results]
) -> list[Difference]:
    first, second = (
        {c.id: c for c in each.cases if c.planned.case.split == "dev"} for each in results
    )
    names = [
        name for name in second if name in first and first[name].verdict != second[name].verdict
    ]
    found = []
    for name in names:
        pair = [first[name], second[name]]
        trials = [_telling_trial(run, case) for run, case in zip(runs, pair, strict=True)]
        at_fault = (
            turn_at_fault(case.planned.case, run.header.invariants, trial, failure) or failure.turn
            for run, case, trial in zip(runs, pair, trials, strict=True)
            if trial
            for failure in trial.failures
        )
        turn = min(at_fault, default=0)
        sides = [_reply(case, trial, turn) for case, trial in zip(pair, trials, strict=True)]
        found.append(Difference(name, pair[1].planned.case.file, pair[1].planned.case.line, sides))
    return found


def _telling_trial(run: StoredRun, case: CaseResult) -> Trial | None:
    position = case.outcomes[case.telling_trial].position if case.outcomes else None
    return None if position is None else run.trials.at(position)


def _reply(case: CaseResult, trial: Trial | None, turn: int) -> Reply:
    if trial is None:
        return Reply(case.verdict)
    message = trial.failures[0].message if trial.failures else ""
    if not trial.exchanges or (trial.fault and len(trial.exchanges) < turn):
        return Reply(case.verdict, trial.fault and trial.fault.input, message=message)
    exchange = trial.exchanges[: turn or None][-1]
    actions = [action["name"] for action in exchange.observation.get("actions", ())]
    return Reply(
        case.verdict, exchange.input, exchange.observation.get("text", ""), actions, message
    )


def _doubts(run: StoredRun, results: Results, splits: list[str]) -> list[Reason]:
    """A case that errored cannot flip, so many of them would hide a drop."""
    return [
        Reason.of(
            "compared_run_errored",
            errored=split.errored,
            scored=split.scored,
            split=name,
            run=run.name,
        )
        for name in splits
        if (split := results.splits[name]).errored
        and split.errored / split.scored > run.header.policy.max_error_rate
    ]
