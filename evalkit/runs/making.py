"""Makes a stored run: afresh, from another's failures, by resuming, or by regrading."""

import itertools
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.core import secrets
from evalkit.core.cases import Case, Suite
from evalkit.core.errors import OutOfCalls, Refused
from evalkit.core.formats import HOLDOUT_MARK
from evalkit.core.progress import Watch
from evalkit.core.results import Planned, RunHeader, TrialOutcome
from evalkit.core.trials import Exchange, Fault, Trial, without_secrets
from evalkit.holdout.running import SplitRunner, sealed_plan
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import grader_for, trial_counts
from evalkit.runner.job import Job, without_tapes
from evalkit.runner.taping import require_readable
from evalkit.runs.comparison import recheck
from evalkit.runs.plans import changed_files, describe_run, fingerprints, plan_cases, what_changed
from evalkit.runs.scores import Scoreboard
from evalkit.runs.shards import shard_of
from evalkit.store.baseline import Baseline
from evalkit.store.migrations import was_filtered
from evalkit.store.runs import StoredRun
from evalkit.suite.config import BaselineSettings, Project
from evalkit.suite.selection import Selection, in_split, select, with_k
from evalkit.system.threads import map_unordered

Rerun = Callable[[Sequence[tuple[str, int]]], Generator[Trial]]


@dataclass
class RunInProgress:
    """A stored run, and the trials that it still waits for.

    `rerun` runs further trials of cases, by their stored names, if the agent can be asked again.
    """

    board: Scoreboard
    trials: Generator[Trial]
    total: int
    is_new: bool = True
    rerun: Rerun | None = None
    budget: Budget = field(default_factory=Budget)

    def finish(self, on_trial: Callable[[Trial], None] = lambda trial: None) -> None:
        """Store each trial as it comes. On Ctrl-C the board keeps those that finished."""
        board = self.board
        try:
            with board.run.trials.appending() as append, closing(self.trials):
                for trial in self.trials:
                    board.add(trial, append(trial))
                    on_trial(trial)
        except Refused:
            if self.is_new and not board.outcomes:
                board.run.remove()
            raise

    def more(self, sizes: Mapping[str, int]) -> list[Trial]:
        """Runs and stores so many further trials of each case."""
        assert self.rerun is not None
        wanted: list[tuple[str, int]] = []
        for name, size in sizes.items():
            unused = (n for n in itertools.count() if (name, n) not in self.board.outcomes)
            wanted += [(name, number) for number in itertools.islice(unused, size)]
        self.trials, self.is_new = self.rerun(wanted), False
        trials: list[Trial] = []
        self.finish(trials.append)
        if sum(self.board.outcomes[t.case, t.number].finished for t in trials) < len(wanted):
            raise self.budget.refusal()
        return trials

    def complete(
        self, label: str, watch: Watch, baseline: Baseline | None, rule: BaselineSettings
    ) -> None:
        """Runs the trials, and then any further ones that the baseline's rule asks for."""
        with watch(label, self.total) as progress:
            self.finish(lambda trial: progress.advance(bad=trial.verdict != "pass"))
        if baseline and rule.rule == "confirmed" and self.rerun:
            with suppress(OutOfCalls):
                recheck(self.board, self.more, baseline, rule)


def _stored_name(case: Case, header: RunHeader) -> str:
    return case.id if header.revealed else case.sealed_name


def begin(
    project: Project, suite: Suite, job: Job, selection: Selection, budget: Budget | None = None
) -> RunInProgress:
    return _begin(project, suite, job, selection, select(project, suite, selection), budget)


def begin_failed(
    project: Project, suite: Suite, job: Job, selection: Selection, previous: StoredRun
) -> RunInProgress:
    """Begins a new run of the cases that the previous one did not pass."""
    unpassed = {
        result.id
        for result in Scoreboard.of_stored(previous).results().cases
        if result.verdict in ("fail", "error")
        or any(failure.invariant for each in result.outcomes for failure in each.failures)
    }
    cases = select(project, suite, selection)
    cases = [case for case in cases if _stored_name(case, previous.header) in unpassed]
    if not cases:
        raise Refused(f"nothing to rerun: {previous.name} left none of these cases unpassed")
    return _begin(project, suite, job, selection, cases)


def resume(
    project: Project, suite: Suite, job: Job, previous: StoredRun, reveal: bool
) -> RunInProgress:
    header = previous.header
    if header.split != "dev" and header.revealed != reveal:
        how = f"revealed its holdout, so add --split {header.split} and"
        how = how if header.revealed else "is sealed, so leave out"
        raise Refused(f"{previous.name} {how} --reveal to resume it")
    if (job.tape.mode == "replay" != header.tape) or (job.tape.mode == "off") != (
        header.tape == "off"
    ):
        raise Refused(f"{previous.name} has --tape {header.tape}; leave out --tape to resume it")
    now = fingerprints(project, suite, header.split, job.adapter)
    ended = previous.trials.path.stat().st_mtime if previous.trials.path.exists() else 0
    if changed := what_changed(header.fingerprints, now) or changed_files(project, header, ended):
        raise Refused(
            f"cannot resume {previous.name}: {changed} changed since it began; "
            "start afresh with `evalkit run`"
        )
    board = Scoreboard.of_stored(previous)
    cases = {
        _stored_name(case, header): case for case in with_k(in_split(suite, header.split), header.k)
    }
    wanted = [
        (cases[planned.case.id], number)
        for planned in previous.plan
        for number in range(planned.trials)
        if _needs_running(board.outcomes.get((planned.case.id, number)))
    ]
    planned_cases = [cases[planned.case.id] for planned in previous.plan]
    budget = Budget(job.max_calls, job.max_cost)
    runner = SplitRunner(project, suite, planned_cases, header.commit, reveal=reveal)
    trials = runner.run(replace(job, trials=wanted), budget)
    rerun = _rerun(runner, job, header, planned_cases, budget)
    return RunInProgress(board, trials, len(wanted), False, rerun, budget)


def reopen(project: Project, suite: Suite, job: Job, run: StoredRun) -> RunInProgress | None:
    """Opens a run for further trials of its dev cases, unless they or the agent have changed."""
    header = run.header
    if what_changed(header.fingerprints, fingerprints(project, suite, header.split, job.adapter)):
        return None
    budget = Budget(job.max_calls, job.max_cost)
    dev = in_split(suite, "dev")
    rerun = _rerun(SplitRunner(project, suite, dev, header.commit), job, header, dev, budget)
    return (
        RunInProgress(Scoreboard.of_stored(run), rerun([]), 0, False, rerun, budget)
        if rerun
        else None
    )


def regrade(
    project: Project, suite: Suite, job: Job, selection: Selection, previous: StoredRun
) -> RunInProgress:
    """Begins a new run that holds the previous one's observations to today's assertions."""
    old_plan = {planned.case.id: planned for planned in previous.plan}
    selection = replace(selection, k=previous.header.k)
    cases = select(project, suite, selection)
    if not previous.header.revealed and any(case.split == "holdout" for case in cases):
        raise Refused(
            f"{previous.name} is sealed, so it holds no holdout replies to grade again; "
            "leave out --regrade"
        )
    if not previous.header.whole:
        cases = [case for case in cases if case.id in old_plan]
    if not cases:
        raise Refused(f"{previous.name} holds none of these cases; use `evalkit run`")
    counts = [
        0 if case.skip else max(case.k, old_plan[case.id].trials if case.id in old_plan else 0)
        for case in cases
    ]
    if job.judge and job.tape.mode != "off" and any(case.split == "holdout" for case in cases):
        raise Refused("holdout is never taped; grade it again with --tape off")
    plan = plan_cases(cases, counts)
    header = describe_run(project, suite, job, plan, selection)
    # The observations are still those of the agent as it was then.
    observed = replace(previous.header.fingerprints, cases=header.fingerprints.cases)
    dirty = header.dirty or previous.header.dirty
    header = replace(header, fingerprints=observed, commit=previous.header.commit, dirty=dirty)
    header = replace(header, is_regraded=True)
    outcomes = Scoreboard.of_stored(previous).outcomes

    def transcript(planned: Planned, number: int) -> Transcript:
        outcome = outcomes.get((planned.case.id, number))
        if outcome is None or outcome.position is None:
            return _unobserved(f"{previous.name} holds no observation of this trial")
        if old_plan[planned.case.id].script != planned.script:
            return _unobserved(f"the inputs, given or tools changed since {previous.name}")
        trial = previous.trials.at(outcome.position)
        if was_filtered(previous.header, trial):
            return _unobserved(f"{previous.name} holds {HOLDOUT_MARK} in place of some of its text")
        return Transcript(
            tuple(map(_with_secrets, trial.exchanges)), trial.fault, conversation=trial.conversation
        )

    def graded() -> Generator[Trial]:
        with grader_for(job, budget) as grader:
            yield from map_unordered(
                lambda wanted: without_secrets(
                    grader.grade(wanted[0].case, wanted[1], transcript(*wanted))
                ),
                ((planned, number) for planned in plan for number in range(planned.trials)),
                job.concurrency,
            )

    budget = Budget(job.max_calls, job.max_cost)
    runner = SplitRunner(project, suite, cases, header.commit, reveal=header.revealed)
    board = _stored(project, header, plan)
    return RunInProgress(board, runner.guarded(graded()), sum(counts), budget=budget)


def _begin(
    project: Project,
    suite: Suite,
    job: Job,
    selection: Selection,
    cases: list[Case],
    budget: Budget | None = None,
) -> RunInProgress:
    plan = plan_cases(cases, trial_counts(job, cases))
    header = describe_run(project, suite, job, plan, selection)
    if selection.shard:
        header, plan = shard_of(header, plan, selection.shard)
    require_readable(job.tape, (case for case in cases if case.split == "dev"))
    cases = [planned.case for planned in plan]
    wanted = [(planned.case, number) for planned in plan for number in range(planned.trials)]
    budget = budget or Budget(job.max_calls, job.max_cost)
    runner = SplitRunner(project, suite, cases, header.commit, reveal=header.revealed)
    trials = runner.run(replace(job, trials=wanted), budget)
    rerun = _rerun(runner, job, header, cases, budget)
    return RunInProgress(_stored(project, header, plan), trials, len(wanted), True, rerun, budget)


def _stored(project: Project, header: RunHeader, plan: list[Planned]) -> Scoreboard:
    plan = plan if header.revealed else sealed_plan(plan)
    return Scoreboard(StoredRun.create(project, header, plan))


def _rerun(
    runner: SplitRunner, job: Job, header: RunHeader, cases: Sequence[Case], budget: Budget
) -> Rerun | None:
    """Returns the way to run further trials. They are fresh draws, which no tape keeps."""
    job = job if job.tape.mode == "replay" else without_tapes(job)

    def rerun(wanted: Sequence[tuple[str, int]]) -> Generator[Trial]:
        named = {_stored_name(case, header): case for case in cases}
        return runner.run(replace(job, trials=[(named[name], n) for name, n in wanted]), budget)

    return rerun if job.adapter.kind.is_live else None


def _needs_running(outcome: TrialOutcome | None) -> bool:
    return outcome is None or outcome.verdict == "error" or not outcome.finished


def _unobserved(reason: str) -> Transcript:
    return Transcript((), Fault("crash", f"{reason}; run the case again"))


def _with_secrets(exchange: Exchange) -> Exchange:
    restored = secrets.restore_in([exchange.input, exchange.observation])
    return replace(exchange, input=restored[0], observation=restored[1])
