"""`evalkit run` makes a stored run: a new one, or one that builds on the latest."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalkit.commands import Invocation
from evalkit.core.cases import Suite
from evalkit.core.errors import Refused
from evalkit.core.results import Results
from evalkit.holdout.seal import seal_of
from evalkit.runner.job import Job, Options, job_with, load_job, recording
from evalkit.runner.taping import drop_held_out, drop_unused, with_unrecorded
from evalkit.runs import making
from evalkit.runs.comparison import with_baseline
from evalkit.runs.making import RunInProgress, begin_failed
from evalkit.store.baseline import load_baseline
from evalkit.store.runs import StoredRun, latest_run, prune
from evalkit.suite.config import Project, find_project
from evalkit.suite.load import load_suite
from evalkit.suite.selection import Selection

RunMode = Literal["new", "resume", "failed", "regrade"]


class FinishedRun(Struct, frozen=True):
    """A stored run and its results. After an `interrupt`, those are of the finished trials."""

    project: Project
    stored: StoredRun
    results: Results
    interrupt: KeyboardInterrupt | None = None
    stop: str = ""
    """Says what left trials unfinished, if any are."""


def run(
    call: Invocation,
    selection: Selection,
    mode: RunMode = "new",
    agent: Callable[..., Any] | None = None,
) -> FinishedRun:
    """Runs the selected cases, against `agent` if one is given, or else the configured adapter."""
    project, options = call.project, call.options
    baseline, interrupt = load_baseline(project), None
    _refuse_conflicts(options, selection, mode)
    with ExitStack() as stack:
        if agent is None:
            suite, job, work = _work(project, options, selection, mode)
        else:
            from evalkit.adapters.python import relay

            suite = load_suite(project)
            job = recording(job_with(project, options, relay.spec_for(agent, project), suite))
            stack.enter_context(relay.serving(agent, project.config.timeout))
            work = making.begin(project, suite, replace(job, in_process=True), selection)
        if selection.reveal:
            seal_of(project).lift()
        try:
            work.complete("trials", call.watch, baseline, project.config.baseline)
        except KeyboardInterrupt as stop:
            interrupt = stop
    stored = work.board.run
    results = with_baseline(project, suite, stored.header, work.board.results(), baseline)
    if job.tape.writes:
        drop_held_out(suite, job)
    if job.tape.drops_unused and not results.unfinished:
        drop_unused(project, suite, job)
    results = with_unrecorded(job, results) if mode != "regrade" else results
    prune(project)
    cause = "interrupted" if interrupt else str(work.budget.refusal())
    return FinishedRun(project, stored, results, interrupt, cause)


def _refuse_conflicts(options: Options, selection: Selection, mode: RunMode) -> None:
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
    project: Project, options: Options, selection: Selection, mode: RunMode
) -> tuple[Suite, Job, RunInProgress]:
    previous = None if mode == "new" else latest_run(project, selection.split, selection.shard)
    if previous and not options.adapter and previous.header.adapter in project.config.adapters:
        options = replace(options, adapter=previous.header.adapter)
    if previous and mode == "resume" and options.tape is None:
        was_default = previous.header.tape == "replay" and not previous.header.is_tape_named
        options = replace(options, tape=None if was_default else previous.header.tape)
        _refuse_conflicts(options, selection, mode)
    suite, job = load_job(project, options, warm_up=True)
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
        return suite, job, making.begin(project, suite, job, selection)
    if mode == "resume":
        return suite, job, making.resume(project, suite, job, previous, selection.reveal)
    redo = making.regrade if mode == "regrade" else begin_failed
    return suite, job, redo(project, suite, job, selection, previous)
