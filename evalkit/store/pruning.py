"""Removes old runs."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from evalkit.model.case import SPLITS
from evalkit.model.errors import Refused
from evalkit.model.results import Results
from evalkit.store.files import load_report, write_json
from evalkit.store.stored_runs import StoredRun, latest_run, stored_runs
from evalkit.suite.config import Project

_FINISHED = "finished.json"


class _Receipt(Struct):
    runs: dict[str, str] = {}


def mark_finished(run: StoredRun, results: Results) -> None:
    """Only a run with this mark is ever pruned. A shard is not finished until it is merged."""
    if run.header.may_be_pruned and not results.unfinished and not run.header.shard:
        with suppress(OSError):
            write_json(run.folder / _FINISHED, {})


def prune(project: Project) -> None:
    """Keeps the newest `keep_runs`, the last gate's, and the newest of each split."""
    runs = list(stored_runs(project))[project.config.keep_runs :]
    if old := [run for run in runs if (run.folder / _FINISHED).exists()]:
        with suppress(Refused):  # with a damaged file, it is not known what must stay
            kept = set(_in_use(project))
            for run in (run for run in old if run.name not in kept):
                run.remove()


def clean(project: Project, keep: int) -> tuple[list[str], int]:
    """The runs that were removed, and how many stay. One that is still running stays."""
    runs = list(stored_runs(project))
    removed = [run for run in runs[keep:] if not run.trials.is_in_use]
    for run in removed:
        run.remove()
    return [run.name for run in removed], len(runs) - len(removed)


def _in_use(project: Project) -> Iterator[str]:
    receipt = load_report(project, "gate.json", _Receipt)
    yield from receipt.runs.values() if receipt else ()
    for split in SPLITS:
        with suppress(Refused):
            yield latest_run(project, split).name
