"""Runs a job's trials on a cluster whose workers have the same checkout."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.adapters.registry import adapter_class, settings_of
from evalkit.cluster.checkout import Checkout, moved
from evalkit.cluster.spreading import spread
from evalkit.model.case import Case
from evalkit.model.trial import Fault, Trial
from evalkit.runner.execute import Job, trial_runner
from evalkit.runner.grading import agent_failure
from evalkit.suite.config import Project
from evalkit.system.threads import map_unordered

_LOST = (
    "its cluster worker died during this trial, which may have had effects and so was not sent "
    "again; `evalkit run --resume` runs it"
)


def execute_on(address: str, project: Project, job: Job, budget: Budget) -> Generator[Trial]:
    """As `execute`, but for a trial that was lost with its worker, which is an error."""
    if not job.trials:
        return
    kind = adapter_class(job.adapter.type)
    repeatable = kind.is_free or kind.is_model or settings_of(job.adapter).idempotent
    # A worker is told of no trials, so it would drop the recordings of those that it is to run.
    hidden = job.holdout_ids - {case.id for case, _ in job.trials}
    checkout, fault = Checkout.of(project, job.tape.reads), Fault("crash", _LOST)
    work = partial(_work, checkout, replace(job, trials=(), holdout_ids=hidden))
    results = spread(address, checkout.check, work, job.trials, budget, repeatable=repeatable)
    with closing(results):
        for (case, number), trial in results:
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
