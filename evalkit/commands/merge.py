"""`evalkit merge` joins the shards of a run, or of `mutate`."""

from collections.abc import Sequence
from pathlib import Path

from evalkit.commands.mutate import Mutated
from evalkit.commands.run import FinishedRun
from evalkit.core.errors import Refused
from evalkit.holdout import log
from evalkit.holdout.seal import seal_of
from evalkit.proof.mutation.report import REPORT_FILE, merge_mutations
from evalkit.runs.comparison import with_baseline
from evalkit.runs.shards import merge_runs
from evalkit.store.baseline import load_baseline
from evalkit.store.reports import store_report
from evalkit.store.runs import find_run, places_of
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite


def merge(
    project: Project, names: Sequence[str], reveal: bool, needs_cases: bool
) -> FinishedRun | Mutated:
    suite, baseline = load_suite(project, needs_cases=False), load_baseline(project)
    found = [_mutation_folder(project, name) for name in names]
    if folders := [folder for folder in found if folder]:
        if len(folders) < len(found) or needs_cases:
            raise Refused(
                "shards of `mutate` merge only with each other, and hold no cases to write"
            )
        report = merge_mutations(project, suite, folders)
        store_report(project, REPORT_FILE, report)
        return Mutated(report)

    parts = [find_run(project, name) for name in names]
    header = parts[0].header
    if header.revealed != reveal:
        how = (
            "revealed their holdout, so add" if header.revealed else "hold no secret, so leave out"
        )
        raise Refused(f"these shards {how} --reveal")
    if reveal:
        seal_of(project).lift()
    board = merge_runs(project, parts)
    if reveal:
        log.record(project, suite, header.commit, scored=False, revealed=True)
    results = with_baseline(project, suite, board.run.header, board.results(), baseline)
    return FinishedRun(project, board.run, results, stop="a shard did not finish")


def _mutation_folder(project: Project, name: str) -> Path | None:
    return next(
        (p.resolve() for p in places_of(project, name) if (p / REPORT_FILE).is_file()), None
    )
