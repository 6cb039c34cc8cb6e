"""`evalkit compare` holds one stored run against another, as does a run on several adapters."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.registry import choose_adapter
from evalkit.commands import Invocation
from evalkit.commands.run import FinishedRun, run
from evalkit.core.errors import Refused
from evalkit.core.reasons import Colour, Reason, colour_of, red_first
from evalkit.core.results import BaselineComparison, CaseResult, Results
from evalkit.core.stats import mcnemar, mcnemar_drop
from evalkit.core.trials import Trial, Verdict
from evalkit.core.wording import as_text
from evalkit.runner.grading import turn_at_fault
from evalkit.runner.job import may_replay
from evalkit.runs.comparison import compare, rechecked
from evalkit.runs.scores import Scoreboard
from evalkit.store.baseline import verdicts_of
from evalkit.store.runs import StoredRun, find_run, mark_side_by_side
from evalkit.suite.config import Project
from evalkit.suite.selection import Selection
from evalkit.tapes.modes import WITHOUT_SKILLS


class ComparedReply(Struct, frozen=True):
    """What one run got in the turn at which a case went wrong in either run."""

    verdict: Verdict
    input: Any = None
    reply: str = ""
    actions: list[str] = []
    message: str = ""
    conversation: list[tuple[str, str]] = []
    """What the user and the agent said in each turn, if there was more than one."""

    @property
    def asked(self) -> str:
        return as_text(self.input)


class CaseDifference(Struct, frozen=True):
    """A dev case with another verdict in each of two runs."""

    case: str
    file: str
    line: int
    sides: list[ComparedReply]


class Compared(Struct, frozen=True):
    """Two runs, the earlier first. `flipped` of the `compared` cases changed their verdict."""

    colour: Colour
    reasons: list[Reason]
    runs: list[str]
    results: list[Results]
    changes: BaselineComparison
    compared: int
    flipped: int
    p_value: float
    p_drop: float
    adapters: list[str]
    differences: list[CaseDifference]
    commits: list[str]

    @property
    def labels(self) -> list[str]:
        return self.adapters if len(set(self.adapters)) > 1 else ["before", "after"]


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
    commits = [_commit(run) for run in runs]
    return Compared(colour_of(reasons), reasons, names, results, found, *figures, *sides, commits)


def _commit(run: StoredRun) -> str:
    commit, changes = run.header.commit, " plus uncommitted changes" if run.header.dirty else ""
    return commit[:10] + changes if commit else "none"


def _differences(
    project: Project, runs: list[StoredRun], results: list[Results]
) -> list[CaseDifference]:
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
        found.append(
            CaseDifference(name, pair[1].planned.case.file, pair[1].planned.case.line, sides)
        )
    return found


def _telling_trial(run: StoredRun, case: CaseResult) -> Trial | None:
    position = case.outcomes[case.telling_trial].position if case.outcomes else None
    return None if position is None else run.trials.at(position)


def _reply(case: CaseResult, trial: Trial | None, turn: int) -> ComparedReply:
    if trial is None:
        return ComparedReply(case.verdict)
    message = trial.failures[0].message if trial.failures else ""
    said = [(as_text(each.input), each.observation.get("text", "")) for each in trial.exchanges]
    if not trial.exchanges or (trial.fault and len(trial.exchanges) < turn):
        return ComparedReply(case.verdict, trial.fault and trial.fault.input, "", [], message, said)
    exchange = trial.exchanges[: turn or None][-1]
    actions = [action["name"] for action in exchange.observation.get("actions", ())]
    reply, said = exchange.observation.get("text", ""), said if len(said) > 1 else []
    return ComparedReply(case.verdict, exchange.input, reply, actions, message, said)


def _doubts(run: StoredRun, results: Results, splits: list[str]) -> list[Reason]:
    """Says where a run has too many errors to compare: a case that errored cannot show a drop."""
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


class SideBySide(Struct, frozen=True):
    """One run for each adapter, and each further run compared with the first."""

    runs: list[FinishedRun]
    comparisons: list[Compared]
    tests_skills: bool = False
    """The first run is without the adapter's skills, and has no say in the verdict."""

    @property
    def deciding(self) -> list[FinishedRun]:
        return self.runs[-1:] if self.tests_skills else self.runs

    @property
    def pass_without_skills(self) -> list[str]:
        cases = self.runs[0].results.cases
        return [case.id for case in cases if case.verdict == "pass" and not case.planned.sealed]

    @property
    def reasons(self) -> list[Reason]:
        return red_first(reason for each in self.deciding for reason in each.results.reasons)

    @property
    def colour(self) -> Colour:
        return colour_of(self.reasons)


def run_side_by_side(call: Invocation, selection: Selection, adapters: Sequence[str]) -> SideBySide:
    """Runs the same cases on each adapter, under one limit on calls and cost."""
    project, options, runs = call.project, call.options, []
    for name in adapters:  # before the first is paid for
        choose_adapter(project, name, may_replay(project, options.tape))
    for name in adapters:
        runs.append(run(call._replace(options=replace(options, adapter=name)), selection))
        if runs[-1].interrupt:
            break
        usage = runs[-1].results.usage
        calls = options.max_calls and max(0, options.max_calls - usage.calls)
        cost = options.max_cost and max(0.0, options.max_cost - (usage.cost or 0))
        options = replace(options, max_calls=calls, max_cost=cost)
    mark_side_by_side([each.stored for each in runs])
    return SideBySide(runs, compare_with_first(project, [each.stored for each in runs]))


def run_without_skills(call: Invocation, selection: Selection) -> SideBySide:
    """Runs the cases without the adapter's skills and then with them, which is the latest run."""
    project, config = call.project, call.project.config
    spec = choose_adapter(project, call.options.adapter, may_replay(project, call.options.tape))
    if not spec.table.get("skills"):
        message = f"--without-skills needs an adapter with `skills`, and {spec.name} has none"
        raise Refused([spec.problem(message)])
    bare = spec.name + WITHOUT_SKILLS
    adapters = {**config.adapters, bare: {**config.adapters[spec.name], "skills": []}}
    both = dataclasses.replace(project, config=replace(config, adapters=adapters))
    call = call._replace(project=both)
    return replace(run_side_by_side(call, selection, [bare, spec.name]), tests_skills=True)


def compare_with_first(project: Project, runs: Sequence[StoredRun]) -> list[Compared]:
    return [compare_runs(project, str(runs[0].folder), str(each.folder)) for each in runs[1:]]
