"""Remembers which runs one command made with several adapters."""

from msgspec import Struct

from evalkit.store.files import read_json, write_json
from evalkit.store.stored_runs import StoredRun, stored_runs
from evalkit.suite.config import Project

_FILE = "rivals.json"


class _Rivals(Struct):
    runs: list[str]


def mark_rivals(runs: list[StoredRun]) -> None:
    """The last run's folder names them all."""
    write_json(runs[-1].folder / _FILE, {"runs": [run.folder.name for run in runs]})


def latest_rivals(project: Project) -> list[StoredRun]:
    """In the order of the adapters. Empty once another run has followed them."""
    runs = {run.folder.name: run for run in stored_runs(project)}
    newest = next(iter(runs.values()), None)
    if newest is None or not (newest.folder / _FILE).is_file():
        return []
    marked = read_json(newest.folder / _FILE, _Rivals, f"{newest.name}/{_FILE}")
    return [runs[name] for name in marked.runs if name in runs]
