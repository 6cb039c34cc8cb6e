"""The ways to make a stored run: afresh, by resuming one, or by grading one again."""

import itertools
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.adapters.registry import is_live
from evalkit.model import secrets
from evalkit.model.case import SPLITS, Case, Suite
from evalkit.model.errors import OutOfCalls, Refused
from evalkit.model.hiding import without_secrets
from evalkit.model.reasons import Reason
from evalkit.model.results import Outcome
from evalkit.model.run import Planned, RunHeader
from evalkit.model.trial import Exchange, Fault, Trial
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import Job, execute, grader_for, trial_counts
from evalkit.runner.grading import agent_failure
from evalkit.store import holdout_log, tapes
from evalkit.store.baseline import Baseline
from evalkit.store.planning import describe_run, fingerprints, plan_cases, what_changed
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.sealing import sealed_plan, sealed_trials, stored_name
from evalkit.store.shards import shard_of
from evalkit.store.stored_runs import StoredRun
from evalkit.suite.config import BaselineSettings, Project
from evalkit.suite.selection import Selection, in_split, select, with_k
from evalkit.system.threads import map_unordered

Rerun = Callable[[Sequence[tuple[str, int]]], Generator[Trial]]


@dataclass
class Work:
    """A stored run, and the trials that it still waits for. `rerun` runs further ones, of cases
    by their stored names, if the agent can be asked again.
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

    def recheck(self, baseline: Baseline | None, settings: BaselineSettings) -> None:
        if baseline and settings.rule == "confirmed" and self.rerun:
            from evalkit.store.rechecking import recheck

            with suppress(OutOfCalls):
                recheck(self.board, self.more, baseline, settings)


def begin(
    project: Project, suite: Suite, job: Job, selection: Selection, budget: Budget | None = None
) -> Work:
    return _begin(project, suite, job, selection, select(project, suite, selection), budget)


def begin_failed(
    project: Project, suite: Suite, job: Job, selection: Selection, previous: StoredRun
) -> Work:
    """A new run of the cases that the previous one did not pass."""
    unpassed = {
        result.id
        for result in Scoreboard.of_stored(previous).results().cases
        if result.verdict in ("fail", "error")
        or any(failure.invariant for each in result.outcomes for failure in each.failures)
    }
    sealed = not previous.header.revealed
    cases = select(project, suite, selection)
    cases = [case for case in cases if stored_name(case, sealed=sealed) in unpassed]
    if not cases:
        raise Refused(f"nothing to rerun: {previous.name} left none of these cases unpassed")
    return _begin(project, suite, job, selection, cases)


def resume(project: Project, suite: Suite, job: Job, previous: StoredRun, reveal: bool) -> Work:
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
    if changed := what_changed(header.fingerprints, now):
        raise Refused(
            f"cannot resume {previous.name}: {changed} changed since it began; "
            "start afresh with `evalkit run`"
        )
    board = Scoreboard.of_stored(previous)
    cases = {
        stored_name(case, sealed=not reveal): case
        for case in with_k(in_split(suite, header.split), header.k)
    }
    wanted = [
        (cases[planned.case.id], number)
        for planned in previous.plan
        for number in range(planned.trials)
        if _needs_running(board.outcomes.get((planned.case.id, number)))
    ]
    planned_cases = [cases[planned.case.id] for planned in previous.plan]
    budget = Budget(job.max_calls, job.max_cost)
    trials = _guarded(
        project, suite, header, _by_split(project, job, wanted, budget), planned_cases
    )
    rerun = _rerun(project, job, header, planned_cases, budget)
    return Work(board, trials, len(wanted), False, rerun, budget)


def reopen(project: Project, suite: Suite, job: Job, run: StoredRun) -> Work | None:
    """For further trials of its dev cases, unless they or the agent have changed since."""
    header = run.header
    if what_changed(header.fingerprints, fingerprints(project, suite, header.split, job.adapter)):
        return None
    budget = Budget(job.max_calls, job.max_cost)
    rerun = _rerun(project, job, header, in_split(suite, "dev"), budget)
    return Work(Scoreboard.of_stored(run), rerun([]), 0, False, rerun, budget) if rerun else None


def regrade(
    project: Project, suite: Suite, job: Job, selection: Selection, previous: StoredRun
) -> Work:
    """A new run that holds the previous one's observations to today's assertions."""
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
    outcomes = Scoreboard.of_stored(previous).outcomes

    def transcript(planned: Planned, number: int) -> Transcript:
        outcome = outcomes.get((planned.case.id, number))
        if outcome is None or outcome.position is None:
            return _unobserved(f"{previous.name} holds no observation of this trial")
        if old_plan[planned.case.id].script != planned.script:
            return _unobserved(f"the inputs, given or tools changed since {previous.name}")
        trial = previous.trials.at(outcome.position)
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
    work = _stored(project, suite, header, plan, graded())
    work.budget = budget
    return work


def _begin(
    project: Project,
    suite: Suite,
    job: Job,
    selection: Selection,
    cases: list[Case],
    budget: Budget | None = None,
) -> Work:
    plan = plan_cases(cases, trial_counts(job, cases))
    header = describe_run(project, suite, job, plan, selection)
    if selection.shard:
        header, plan = shard_of(header, plan, selection.shard)
    tapes.require_readable(job.tape, (case for case in cases if case.split == "dev"))
    wanted = [(planned.case, number) for planned in plan for number in range(planned.trials)]
    budget = budget or Budget(job.max_calls, job.max_cost)
    work = _stored(project, suite, header, plan, _by_split(project, job, wanted, budget))
    work.rerun, work.budget = _rerun(project, job, header, cases, budget), budget
    return work


def _rerun(
    project: Project, job: Job, header: RunHeader, cases: Sequence[Case], budget: Budget
) -> Rerun | None:
    """Further trials are fresh draws: no tape keeps them, or answers the agent."""
    job = job if job.tape.mode == "replay" else tapes.live(job)

    def rerun(wanted: Sequence[tuple[str, int]]) -> Generator[Trial]:
        named = {stored_name(case, sealed=not header.revealed): case for case in cases}
        trials = _by_split(project, job, [(named[name], n) for name, n in wanted], budget)
        holdout = {case.id for case in cases if case.split == "holdout"}
        return trials if header.revealed else sealed_trials(trials, holdout)

    return rerun if is_live(job.adapter.type) else None


def _by_split(
    project: Project, job: Job, wanted: Sequence[tuple[Case, int]], budget: Budget
) -> Generator[Trial]:
    """Each split gets its own processes, or a dev case might show what an agent kept of holdout."""
    for split in SPLITS:
        part = replace(job, trials=[each for each in wanted if each[0].split == split])
        if split == "holdout" and job.tape.forbids_calls:
            yield from (_untaped(*each) for each in part.trials if not each[0].is_scripted)
            part = replace(part, trials=[each for each in part.trials if each[0].is_scripted])
        elif split == "holdout":
            part = tapes.live(part)
        if job.scheduler:
            from evalkit.cluster.trials import execute_on

            yield from execute_on(job.scheduler, project, part, budget)
        else:
            yield from execute(part, budget)


def _stored(
    project: Project, suite: Suite, header: RunHeader, plan: list[Planned], trials: Generator[Trial]
) -> Work:
    trials = _guarded(project, suite, header, trials, [planned.case for planned in plan])
    run = StoredRun.create(project, header, plan if header.revealed else sealed_plan(plan))
    return Work(Scoreboard(run), trials, sum(planned.trials for planned in plan))


def _guarded(
    project: Project, suite: Suite, header: RunHeader, trials: Generator[Trial], cases: list[Case]
) -> Generator[Trial]:
    """Holdout is sealed before anything is stored, and logged before any of it is seen."""
    holdout = {case.id for case in cases if case.split == "holdout"}
    if not holdout:
        return trials
    holdout_log.require_usable(project)
    record = partial(holdout_log.record, project, suite, header.commit, revealed=header.revealed)

    def logged() -> Generator[Trial]:
        is_settled = False
        try:
            with closing(trials):
                for trial in trials:
                    was_run = not trial.fault or trial.fault.cause != "untaped"
                    if not is_settled and trial.case in holdout and was_run:
                        is_settled = True
                        record(scored=True)
                    yield trial
        except Refused:
            is_settled = True
            raise
        finally:
            if header.revealed and not is_settled:  # cases are shown, though none was scored
                record(scored=False)

    return logged() if header.revealed else sealed_trials(logged(), holdout)


def _untaped(case: Case, number: int) -> Trial:
    fault = Fault("untaped", str(Reason.of("holdout_untaped")))
    return Trial(case.id, number, "error", (), (agent_failure(case, fault),), fault=fault)


def _needs_running(outcome: Outcome | None) -> bool:
    return outcome is None or outcome.verdict == "error" or not outcome.finished


def _unobserved(reason: str) -> Transcript:
    return Transcript((), Fault("crash", f"{reason}; run the case again"))


def _with_secrets(exchange: Exchange) -> Exchange:
    restored = secrets.restore_in([exchange.input, exchange.observation])
    return replace(exchange, input=restored[0], observation=restored[1])
