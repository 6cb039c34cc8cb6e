"""A finished run as a command's answer, with the files that its flags ask for."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec.structs import replace

from evalkit.cli.common import Answer, Made
from evalkit.cli.loading import command_line
from evalkit.model.case import Case
from evalkit.model.errors import Refused
from evalkit.model.results import Results
from evalkit.reporting.json.run import run_json
from evalkit.reporting.terminal.run import print_run
from evalkit.store.stored_runs import StoredRun
from evalkit.suite.config import Project
from evalkit.system.writing import write_whole

INTERRUPTED = "interrupted"


def add_output_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    add("--corpus", type=Path, metavar="DIR", help="also write every prompt of the dev cases")


def refuse_bad_outputs(args: Namespace) -> None:
    if args.junit and args.junit.is_dir():
        raise Refused(f"--junit takes a file, and {args.junit} is a folder")
    if args.corpus and args.corpus.exists() and not args.corpus.is_dir():
        raise Refused(f"--corpus takes a folder, and {args.corpus} is a file")


def answer_for(
    project: Project, args: Namespace, run: StoredRun, results: Results, started: float, stop: str
) -> Answer:
    """`stop` says why, if trials are missing."""
    header = run.header
    if results.unfinished:
        flags = ["--split", header.split] * (header.split != "dev") + ["--reveal"] * header.revealed
        advice = f"{stop}: finish with `{command_line(args, 'run', '--resume', *flags)}`"
        results = replace(results, reasons=[*results.reasons, advice])
    if args.junit:
        from evalkit.reporting.ci.junit import junit

        write_whole(args.junit, junit(results))
    if args.corpus and not results.unfinished:
        from evalkit.reporting.corpus import write_corpus

        if not write_corpus(args.corpus, project.root, run, results):
            print("corpus: it is empty, since the agent reported no `prompts`", file=sys.stderr)

    def rerun(case: Case) -> str:
        flags = ["-k", str(header.k)] if header.k else []
        flags += ["--split", case.split, "--reveal"] if case.split != "dev" else []
        return command_line(args, "run", *flags, *["--"] * case.id.startswith("-"), case.id)

    return Answer(
        results.colour,
        lambda: run_json(run, results),
        lambda screen: print_run(screen, run, results, rerun, time.monotonic() - started),
        stop == INTERRUPTED,
        Made(project, {"results": results}),
    )
