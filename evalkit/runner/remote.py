"""Runs a job's trials on a cluster whose workers have the same checkout."""

from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.adapters.registry import adapter_class, settings_of
from evalkit.model.case import Case
from evalkit.model.errors import Refused
from evalkit.model.trial import Fault, Trial
from evalkit.runner.cluster import spread
from evalkit.runner.execute import Job, trial_runner
from evalkit.runner.grading import agent_failure
from evalkit.runner.threads import map_unordered
from evalkit.suite.config import Project, find_project
from evalkit.suite.files import files_digest, source_files

_LOST = (
    "its cluster worker died during this trial, which may have had effects and so was not sent "
    "again; `evalkit run --resume` runs it"
)


class Checkout(Struct, frozen=True):
    """Enough for a worker to find its own copy of the project, and to know that it is the same."""

    root: str
    sources: str

    @classmethod
    def of(cls, project: Project) -> "Checkout":
        return cls(str(project.root), files_digest(project, source_files(project)))

    def here(self) -> Project:
        """At the same path, or else where the worker was started."""
        project = find_project(Path(self.root) if Path(self.root).is_dir() else Path.cwd())
        if project is None:
            raise Refused(f"a worker has no project at {self.root}; start it in its checkout")
        if Checkout.of(project).sources != self.sources:
            raise Refused(f"a worker's sources, in {project.root}, differ from these; update it")
        return project


def moved(job: Job, project: Project) -> Job:
    root = str(project.root)
    cache = job.cache and str(project.reports / Path(job.cache).name)
    return replace(job, root=root, variant=replace(job.variant, root=root), cache=cache)


def execute_on(address: str, project: Project, job: Job, budget: Budget) -> Generator[Trial]:
    """As `execute`, but for a trial that was lost with its worker, which is an error."""
    if not job.trials:
        return
    kind = adapter_class(job.adapter.type)
    repeatable = kind.is_free or kind.is_model or settings_of(job.adapter).idempotent
    work = partial(_work, Checkout.of(project), replace(job, trials=()))
    for (case, number), trial in spread(address, work, job.trials, budget, repeatable=repeatable):
        fault = Fault("crash", _LOST)
        yield trial or Trial(
            case.id, number, "error", (), (agent_failure(case, fault),), fault=fault
        )


def _work(
    checkout: Checkout, job: Job, wanted: Iterator[tuple[int, tuple[Case, int]]], budget: Budget
) -> Generator[tuple[int, Trial]]:
    with trial_runner(moved(job, checkout.here()), budget) as run_trial:
        yield from map_unordered(
            lambda each: (each[0], run_trial(each[1])), wanted, job.concurrency
        )
