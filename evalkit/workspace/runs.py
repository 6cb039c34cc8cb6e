"""Makes a stored run: a new one, or one that builds on the latest."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from evalkit.adapters.registry import choose_adapter
from evalkit.model import seal
from evalkit.model.case import Suite
from evalkit.model.errors import Refused
from evalkit.model.watch import Watch
from evalkit.runner.execute import Job
from evalkit.store import running, tapes
from evalkit.store.baseline import TRIALS_OF_A_FAILED_CASE, load_baseline
from evalkit.store.comparison import concluded
from evalkit.store.pruning import mark_finished, prune
from evalkit.store.rivals import mark_rivals
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.stored_runs import latest_run
from evalkit.suite.config import Project, find_project
from evalkit.suite.load import load_suite
from evalkit.suite.selection import Selection
from evalkit.workspace.loading import job_with, recording, suite_and_job
from evalkit.workspace.values import AgentOptions, FinishedRun, RunMode


def run(
    project: Project,
    options: AgentOptions,
    watch: Watch,
    selection: Selection,
    mode: RunMode,
    agent: Callable[..., Any] | None,
) -> FinishedRun:
    baseline, interrupt = load_baseline(project), None
    _refuse_conflicts(options, selection, mode)
    if selection.reveal:
        seal.lift()
    with ExitStack() as stack:
        if agent is None:
            suite, job, work = _work(project, options, selection, mode)
        else:
            from evalkit.adapters.python import relay

            suite = load_suite(project)
            job = job_with(project, options, relay.spec_for(agent, project), suite)
            job = recording(job)
            stack.enter_context(relay.serving(agent, project.config.timeout))
            work = running.begin(project, suite, replace(job, in_process=True), selection)
        try:
            with watch("trials", work.total) as progress:
                work.finish(lambda trial: progress.advance(bad=trial.verdict != "pass"))
            work.recheck(baseline, project.config.baseline)
        except KeyboardInterrupt as stop:
            interrupt = stop
    stored = work.board.run
    results = concluded(project, suite, stored.header, work.board.results(), baseline)
    if job.tape.drops_unused and not results.unfinished:
        tapes.drop_unused(project, suite, job)
    results = tapes.with_unrecorded(job, results) if mode != "regrade" else results
    mark_finished(stored, results)
    prune(project)
    return FinishedRun(project, stored, results, interrupt, str(work.budget.refusal()))


def run_each(
    project: Project,
    options: AgentOptions,
    watch: Watch,
    selection: Selection,
    adapters: Sequence[str],
) -> list[FinishedRun]:
    for name in adapters:  # before the first is paid for
        choose_adapter(project, name, tapes.may_replay(project, options.tape))
    runs = []
    for name in adapters:
        runs.append(run(project, replace(options, adapter=name), watch, selection, "new", None))
        if runs[-1].interrupt:
            break
        usage = runs[-1].results.usage
        calls = options.max_calls and max(0, options.max_calls - usage.calls)
        cost = options.max_cost and max(0.0, options.max_cost - (usage.cost or 0))
        options = replace(options, max_calls=calls, max_cost=cost)
    mark_rivals([each.stored for each in runs])
    return runs


def retry_failures(project: Project, options: AgentOptions) -> None:
    """Before a baseline is taken: a case that failed by chance must not become a known failure."""
    latest = latest_run(project)
    cases = Scoreboard.of_stored(latest).results(["dev"]).cases
    failed = [case.id for case in cases if case.verdict == "fail"]
    header = latest.header
    if (
        failed
        and header.whole
        and not header.is_replayed
        and header.adapter in project.config.adapters
    ):
        suite, job = suite_and_job(project, replace(options, adapter=header.adapter, tape="off"))
        if work := running.reopen(project, suite, job, latest):
            work.more(dict.fromkeys(failed, TRIALS_OF_A_FAILED_CASE))


def _refuse_conflicts(options: AgentOptions, selection: Selection, mode: RunMode) -> None:
    if selection.reveal and selection.split == "dev":
        raise Refused("--reveal concerns holdout cases; add --split holdout or --split all")
    whole = Selection(selection.split, reveal=selection.reveal, shard=selection.shard)
    if mode == "resume" and selection != whole:
        raise Refused("--resume finishes the latest run as it was: it takes no selection or -k")
    if mode == "regrade" and selection.k:
        raise Refused("--regrade checks the trials that are stored: it takes no -k")
    if selection.shard and mode in ("regrade", "failed"):
        raise Refused("--shard divides a new run; merge the shards, then use --regrade or --failed")
    if options.scheduler and options.tape in ("update", "record"):
        raise Refused(f"--tape {options.tape} writes on this machine: it takes no --scheduler")
    if options.scheduler and (mode == "regrade" or options.in_process):
        raise Refused("--regrade and --in-process work on this machine: they take no --scheduler")


def _work(
    project: Project, options: AgentOptions, selection: Selection, mode: RunMode
) -> tuple[Suite, Job, running.Work]:
    previous = None if mode == "new" else latest_run(project, selection.split, selection.shard)
    if previous and not options.adapter and previous.header.adapter in project.config.adapters:
        options = replace(options, adapter=previous.header.adapter)
    if previous and mode == "resume" and options.tape is None:
        was_default = previous.header.tape == "replay" and not previous.header.is_tape_named
        options = replace(options, tape=None if was_default else previous.header.tape)
        _refuse_conflicts(options, selection, mode)
    suite, job = suite_and_job(project, options, warm_up=True)
    if options.in_process and job.adapter.type != "python":
        raise Refused(f"--in-process needs a python adapter, and this one is {job.adapter.type}")
    split = previous.header.split if previous and mode == "resume" else selection.split
    if options.in_process and split != "dev" and not selection.reveal:
        raise Refused("--in-process lets the agent print what holdout holds, so it needs --reveal")
    is_whole = selection == Selection(split, seed=selection.seed, reveal=selection.reveal)
    is_whole = is_whole and mode == "new" and split != "holdout"
    if is_whole and job.tape.mode in ("update", "record"):  # the API may name other cases
        configured = find_project(project.root)
        is_whole = configured is not None and configured.config.cases == project.config.cases
    job = recording(replace(job, scheduler=options.scheduler), drops_unused=is_whole)
    if previous is None:
        return suite, job, running.begin(project, suite, job, selection)
    if mode == "resume":
        return suite, job, running.resume(project, suite, job, previous, selection.reveal)
    redo = running.regrade if mode == "regrade" else running.begin_failed
    return suite, job, redo(project, suite, job, selection, previous)
