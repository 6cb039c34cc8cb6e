"""The Dask task that serves one batch, and the counts that it keeps on the scheduler.

The scheduler has one thread, so each function that runs there is atomic.
"""

import pickle
from contextlib import closing, suppress
from typing import Any, TypedDict

from evalkit.adapters.base import Budget
from evalkit.cluster.batch import BatchProcess
from evalkit.model.trial import Bill

_POLL_SECONDS = 0.1
_REPORT_SECONDS = 5


class Counts(TypedDict):
    """Once they are gone, so is the client, and nothing more may be begun or spent."""

    attempts: dict[str, int]
    limit: int | None
    calls: int
    max_cost: float | None
    cost: float
    unpriced: str
    refused: bool


def serve(name: str, batch: bytes, places: list[int]) -> None:
    from distributed import Queue, get_client, get_worker

    client: Any = get_client()
    worker: Any = get_worker()
    task = worker.get_current_task()
    if not client.run_on_scheduler(_is_first_attempt, name, task):
        return

    def is_wanted() -> bool:
        # Dask cannot stop a running task. It marks it, when the client has gone or been killed.
        return bool(worker.state.tasks[task].state != "cancelled")

    def report(at: int, result: bytes | None) -> bool:
        while is_wanted():
            with suppress(TimeoutError):  # the queue is full until the client catches up
                reports.put((at, result), timeout=_REPORT_SECONDS)
                return True
        return False

    def is_only_attempt() -> bool:
        """A worker that was given up for dead may wake, to find its items with another."""
        return bool(client.get_metadata([name, "attempts", task], 0) == 1)

    pending, kind = iter(places), ""
    with (
        closing(Queue(name, client)) as reports,
        closing(BatchProcess.of(batch, detached=True)) as process,
    ):
        while is_wanted() and kind != "end":
            kind, at, result = process.hear(_POLL_SECONDS)
            if kind == "next":
                place = next(pending, None)
                may_begin = place is not None and report(place, None) and is_only_attempt()
                process.answer(place if may_begin else None)
            elif kind == "spend":
                process.answer(client.run_on_scheduler(_spend, name))
            elif kind == "pay":
                process.answer(client.run_on_scheduler(_pay, name, pickle.loads(result)))
            elif kind == "result":
                report(at, result)


def forget(name: str, dask_scheduler: Any) -> tuple[int, Bill]:
    """Drops the counts, and gives what has been spent."""
    counts: Counts = dask_scheduler.task_metadata.pop(name)
    return counts["calls"], _bill(counts)


def _is_first_attempt(name: str, task: str, dask_scheduler: Any) -> bool:
    counts: Counts | None = dask_scheduler.task_metadata.get(name)
    if counts is None:
        return False
    counts["attempts"][task] = counts["attempts"].get(task, 0) + 1
    return counts["attempts"][task] == 1


def _spend(name: str, dask_scheduler: Any) -> str:
    """Counts a call, or says why it may not go."""
    counts: Counts | None = dask_scheduler.task_metadata.get(name)
    if counts is None:
        return "the command has ended"
    budget = Budget(counts["limit"], counts["max_cost"])
    budget.spent, budget.bill = counts["calls"], _bill(counts)
    counts["refused"] = budget.exhausted
    counts["calls"] += not budget.exhausted
    return budget.stop


def _pay(name: str, bill: Bill, dask_scheduler: Any) -> None:
    if counts := dask_scheduler.task_metadata.get(name):
        total = _bill(counts) + bill
        counts.update(cost=total.cost, unpriced=total.unpriced)


def _bill(counts: Counts) -> Bill:
    return Bill(cost=counts["cost"], unpriced=counts["unpriced"])
