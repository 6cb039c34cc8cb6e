"""`evalkit clean` removes stored runs, also those that pruning would keep."""

from msgspec import Struct

from evalkit.store.runs import stored_runs
from evalkit.suite.config import Project


class Cleaned(Struct, frozen=True):
    """The stored runs that `evalkit clean` removed, and how many it kept."""

    removed: list[str]
    kept: int


def clean(project: Project, keep: int) -> Cleaned:
    """Removes all but the newest runs. One that is still running stays."""
    runs = list(stored_runs(project))
    removed = [run for run in runs[keep:] if not run.trials.is_in_use]
    for run in removed:
        run.remove()
    return Cleaned([run.name for run in removed], len(runs) - len(removed))
