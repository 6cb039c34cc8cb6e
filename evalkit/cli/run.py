"""`evalkit run`"""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec.structs import replace

from evalkit.cli.common import (
    Answer,
    Made,
    add_agent_flags,
    add_cache_flag,
    project_of,
    whole_number,
)
from evalkit.cli.loading import command_line, suite_and_job
from evalkit.model.case import SPLITS, Case, Suite
from evalkit.model.errors import Refused
from evalkit.model.limits import MAX_K
from evalkit.reporting.progress import Progress
from evalkit.reporting.run_json import run_json
from evalkit.reporting.run_terminal import print_run
from evalkit.runner import runs
from evalkit.runner.baseline import load_baseline
from evalkit.runner.comparison import concluded
from evalkit.runner.store import latest_run
from evalkit.runner.stored import write_whole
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
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    add("--corpus", type=Path, metavar="DIR", help="also write every prompt of the dev cases")


def run(args: Namespace) -> Answer:
    started = time.monotonic()
    if args.junit and args.junit.is_dir():
        raise Refused(f"--junit takes a file, and {args.junit} is a folder")
    if args.corpus and args.corpus.exists() and not args.corpus.is_dir():
        raise Refused(f"--corpus takes a folder, and {args.corpus} is a file")
    if args.corpus and args.split == "holdout":
        raise Refused("--corpus holds the prompts of dev cases only, and this run has none")
    project = project_of(args)
    baseline = load_baseline(project)
    suite, work = _work(project, args)
    interrupted = False
    try:
        with Progress("trials", work.total, plain=args.in_process) as progress:
            work.finish(lambda trial: progress.advance(bad=trial.verdict != "pass"))
    except KeyboardInterrupt:
        interrupted = True
    stored = work.board.run
    results = concluded(project, suite, stored.header, work.board.results(), baseline)
    if results.unfinished:
        cause = "interrupted" if interrupted else "stopped by --max-calls"
        flags = ["--split", args.split] * (args.split != "dev") + ["--reveal"] * args.reveal
        advice = f"{cause}: finish with `{command_line(args, 'run', '--resume', *flags)}`"
        results = replace(results, reasons=[*results.reasons, advice])
    if args.junit:
        from evalkit.reporting.junit import junit

        write_whole(args.junit, junit(results))
    if args.corpus and not results.unfinished:
        from evalkit.reporting.corpus import write_corpus

        if not write_corpus(args.corpus, project.root, stored, results):
            print("corpus: it is empty, since the agent reported no `prompts`", file=sys.stderr)

    def rerun(case: Case) -> str:
        flags = ["-k", str(args.k)] if args.k else []
        flags += ["--split", case.split, "--reveal"] if case.split != "dev" else []
        return command_line(args, "run", *flags, *["--"] * case.id.startswith("-"), case.id)

    return Answer(
        results.colour,
        lambda: run_json(stored, results),
        lambda screen: print_run(screen, stored, results, rerun, time.monotonic() - started),
        interrupted,
        Made(project, {"results": results}),
    )


def _work(project: Project, args: Namespace) -> tuple[Suite, runs.Work]:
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
    )
    if args.resume and selection != Selection(args.split, reveal=args.reveal):
        raise Refused("--resume finishes the latest run as it was: it takes no selection or -k")
    if args.regrade and args.k:
        raise Refused("--regrade checks the trials that are stored: it takes no -k")
    looks_back = args.resume or args.regrade or args.failed
    previous = latest_run(project, args.split) if looks_back else None
    adapter = previous.header.adapter if previous else None
    suite, job = suite_and_job(
        project, args, adapter if adapter in project.config.adapters else None
    )
    if args.in_process and job.adapter.type != "python":
        raise Refused(f"--in-process needs a python adapter, and this one is {job.adapter.type}")
    split = previous.header.split if previous and args.resume else args.split
    if args.in_process and split != "dev" and not args.reveal:
        raise Refused("--in-process lets the agent print what holdout holds, so it needs --reveal")
    job = replace(job, in_process=args.in_process)
    if previous is None:
        return suite, runs.begin(project, suite, job, selection)
    if args.resume:
        return suite, runs.resume(project, suite, job, previous, args.reveal)
    redo = runs.regrade if args.regrade else runs.begin_failed
    return suite, redo(project, suite, job, selection, previous)
