"""The Dask task that serves one batch, and the books that it keeps on the scheduler.

The scheduler has one thread, so each function that runs there is atomic.
"""

from contextlib import closing, suppress
from typing import Any, TypedDict

from evalkit.cluster.batch import BEGIN, RESULT, SPEND, BatchProcess

_POLL_SECONDS = 0.1
_POST_SECONDS = 5


class Books(TypedDict):
    """Once they are gone, so is the client, and nothing more may be begun or spent."""

    attempts: dict[str, int]
    allowed: int | None
    calls: int
    refused: bool


def serve(name: str, parcel: bytes) -> None:
    from distributed import Queue, get_client, get_worker

    client: Any = get_client()
    worker: Any = get_worker()
    task = worker.get_current_task()
    if not client.run_on_scheduler(_is_first_attempt, name, task):
        return

    def is_wanted() -> bool:
        # Dask cannot stop a running task. It marks it, when the client has gone or been killed.
        return bool(worker.state.tasks[task].state != "cancelled")

    def post(at: int, result: bytes | None) -> bool:
        while is_wanted():
            with suppress(TimeoutError):  # the queue is full until the client catches up
                mail.put((at, result), timeout=_POST_SECONDS)
                return True
        return False

    def is_only_attempt() -> bool:
        """A worker that was given up for dead may wake, to find its items with another."""
        return bool(client.get_metadata([name, "attempts", task], 0) == 1)

    with closing(Queue(name, client)) as mail, closing(BatchProcess(parcel)) as process:
        while is_wanted() and not process.has_ended:
            kind, at, result = process.hear(_POLL_SECONDS)
            if kind == BEGIN:
                process.answer(post(at, None) and is_only_attempt())
            elif kind == SPEND:
                process.answer(client.run_on_scheduler(_spend, name))
            elif kind == RESULT:
                post(at, result)


def forget(name: str, dask_scheduler: Any) -> int:
    """Closes the books, and gives the number of calls made."""
    books: Books = dask_scheduler.task_metadata.pop(name)
    return books["calls"]


def _is_first_attempt(name: str, task: str, dask_scheduler: Any) -> bool:
    books: Books | None = dask_scheduler.task_metadata.get(name)
    if books is None:
        return False
    books["attempts"][task] = books["attempts"].get(task, 0) + 1
    return books["attempts"][task] == 1


def _spend(name: str, dask_scheduler: Any) -> bool:
    books: Books | None = dask_scheduler.task_metadata.get(name)
    if books is None:
        return False
    books["refused"] = books["calls"] == books["allowed"]
    books["calls"] += not books["refused"]
    return not books["refused"]
