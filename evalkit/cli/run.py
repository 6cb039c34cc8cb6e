"""`evalkit run`"""

import time
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from evalkit.cli.common import (
    Answer,
    add_agent_flags,
    add_cache_flag,
    add_scale_flags,
    project_of,
    whole_number,
)
from evalkit.cli.loading import suite_and_job
from evalkit.cli.run_answer import INTERRUPTED, add_output_flags, answer_for, refuse_bad_outputs
from evalkit.model.case import SPLITS, Suite
from evalkit.model.errors import Refused
from evalkit.model.limits import MAX_K
from evalkit.reporting.terminal.progress import Progress
from evalkit.store import running
from evalkit.store.baseline import load_baseline
from evalkit.store.comparison import concluded
from evalkit.store.stored_runs import latest_run
from evalkit.suite.config import Project
from evalkit.suite.selection import Selection


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="PATH|ID", help="case files, folders or ids (default: all)")
    add("--split", choices=(*SPLITS, "all"), default="dev", help="default: dev")
    add("--reveal", action="store_true", help="show and store holdout cases; this is logged")
    add("--tag", action="append", default=[], metavar="T", help="cases with this tag; repeatable")
    add("-k", type=whole_number(1, MAX_K), metavar="N", help="trials for every case")
    add("--sample", type=whole_number(1), metavar="N", help="run a random sample of the cases")
    add("--seed", type=int, default=0, metavar="S", help="the sample's seed (default: 0)")
    add_agent_flags(parser)
    add_cache_flag(parser)
    again = parser.add_mutually_exclusive_group().add_argument
    again("--resume", action="store_true", help="run the latest run's missing and errored trials")
    again("--failed", action="store_true", help="run what the latest run did not pass")
    again("--regrade", action="store_true", help="check the latest run again, calling no agent")
    add("--in-process", action="store_true", help="call a Python agent directly, for debuggers")
    add_scale_flags(parser, "cases")
    add_output_flags(parser)


def run(args: Namespace) -> Answer:
    started = time.monotonic()
    refuse_bad_outputs(args)
    if args.corpus and args.split == "holdout":
        raise Refused("--corpus holds the prompts of dev cases only, and this run has none")
    project = project_of(args)
    baseline = load_baseline(project)
    suite, work = _work(project, args)
    stop = "stopped by --max-calls"
    try:
        with Progress("trials", work.total, plain=args.in_process) as progress:
            work.finish(lambda trial: progress.advance(bad=trial.verdict != "pass"))
    except KeyboardInterrupt:
        stop = INTERRUPTED
    stored = work.board.run
    results = concluded(project, suite, stored.header, work.board.results(), baseline)
    return answer_for(project, args, stored, results, started, stop)


def _work(project: Project, args: Namespace) -> tuple[Suite, running.Work]:
    if args.reveal and args.split == "dev":
        raise Refused("--reveal concerns holdout cases; add --split holdout or --split all")
    selection = Selection(
        args.split,
        tuple(args.targets),
        tuple(args.tag),
        args.sample,
        args.seed,
        args.k,
        args.reveal,
        args.shard,
    )
    if args.resume and selection != Selection(args.split, reveal=args.reveal, shard=args.shard):
        raise Refused("--resume finishes the latest run as it was: it takes no selection or -k")
    if args.regrade and args.k:
        raise Refused("--regrade checks the trials that are stored: it takes no -k")
    if args.shard and (args.regrade or args.failed):
        raise Refused("--shard divides a new run; merge the shards, then use --regrade or --failed")
    if args.scheduler and (args.regrade or args.in_process):
        raise Refused("--regrade and --in-process work on this machine: they take no --scheduler")
    looks_back = args.resume or args.regrade or args.failed
    previous = latest_run(project, args.split, args.shard) if looks_back else None
    adapter = previous.header.adapter if previous else None
    suite, job = suite_and_job(
        project, args, adapter if adapter in project.config.adapters else None
    )
    if args.in_process and job.adapter.type != "python":
        raise Refused(f"--in-process needs a python adapter, and this one is {job.adapter.type}")
    split = previous.header.split if previous and args.resume else args.split
    if args.in_process and split != "dev" and not args.reveal:
        raise Refused("--in-process lets the agent print what holdout holds, so it needs --reveal")
    job = replace(job, in_process=args.in_process, scheduler=args.scheduler)
    if previous is None:
        return suite, running.begin(project, suite, job, selection)
    if args.resume:
        return suite, running.resume(project, suite, job, previous, args.reveal)
    redo = running.regrade if args.regrade else running.begin_failed
    return suite, redo(project, suite, job, selection, previous)
