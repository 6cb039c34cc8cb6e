"""`evalkit merge`"""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from evalkit.cli.common import Answer, project_of
from evalkit.cli.mutate import answer_for_mutation
from evalkit.cli.run_answer import add_output_flags, answer_for, refuse_bad_outputs
from evalkit.model.case import Suite
from evalkit.model.errors import Refused
from evalkit.proof.mutation.report import REPORT_FILE
from evalkit.proof.mutation.shards import merge_mutations
from evalkit.store import holdout_log
from evalkit.store.baseline import load_baseline
from evalkit.store.comparison import concluded
from evalkit.store.files import store_report
from evalkit.store.shards import merge_runs
from evalkit.store.stored_runs import find_run, places_of
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="the folder or id of each shard of a run or mutate")
    add("--reveal", action="store_true", help="show revealed holdout cases; this is logged")
    add_output_flags(parser)


def run(args: Namespace) -> Answer:
    started = time.monotonic()
    refuse_bad_outputs(args)
    project = project_of(args)
    suite, baseline = load_suite(project, needs_cases=False), load_baseline(project)
    found = [_mutation_folder(project, name) for name in args.runs]
    if folders := [folder for folder in found if folder]:
        if len(folders) < len(found) or args.junit or args.corpus:
            raise Refused(
                "shards of `mutate` merge only with each other, and hold no cases to write"
            )
        return _merge_mutations(project, suite, folders)

    parts = [find_run(project, name) for name in args.runs]
    header = parts[0].header
    if header.revealed != args.reveal:
        how = (
            "revealed their holdout, so add" if header.revealed else "hold no secret, so leave out"
        )
        raise Refused(f"these shards {how} --reveal")
    board = merge_runs(project, parts)
    if args.reveal:
        holdout_log.record(project, suite, header.commit, scored=False, revealed=True)
    results = concluded(project, suite, board.run.header, board.results(), baseline)
    return answer_for(project, args, board.run, results, started, "a shard did not finish")


def _mutation_folder(project: Project, name: str) -> Path | None:
    return next(
        (p.resolve() for p in places_of(project, name) if (p / REPORT_FILE).is_file()), None
    )


def _merge_mutations(project: Project, suite: Suite, folders: list[Path]) -> Answer:
    report = merge_mutations(project, suite, folders)
    store_report(project, REPORT_FILE, report)
    return answer_for_mutation(project, report)
