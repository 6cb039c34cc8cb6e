"""Spreads work over a Dask cluster, so that no item is begun twice unless that is allowed.

Dask silently runs a task again when its worker dies. So a task reports each item before and
after it, through a queue on the scheduler, and does nothing when it is run a second time. This
side keeps the books, and hands out again what was never begun.
"""

import logging
import math
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, Generic, TypeVar

from evalkit.adapters.base import Budget
from evalkit.model.errors import OutOfCalls, Refused

T = TypeVar("T")
R = TypeVar("R")
Work = Callable[[Iterator[tuple[int, T]], Budget], Generator[tuple[int, R]]]
"""Runs on a worker. An item counts as begun once it is taken from the iterator."""

CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 30
_POLL_SECONDS = 0.05
_BACKLOG = 256
_BATCHES_PER_THREAD = 4
_LARGEST_BATCH = 500
_MOST_LOSSES = 3


def spread(
    address: str, work: Work[T, R], items: Sequence[T], budget: Budget, *, repeatable: bool
) -> Generator[tuple[T, R | None]]:
    """Yields each item with its result, or with None if it was lost with its worker."""
    try:
        import distributed
    except ImportError:
        raise Refused("--scheduler needs Dask; install it: pip install distributed") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Refused(f"--scheduler: cannot reach {address}: {error}") from None
    with closing(client):
        try:
            client.wait_for_workers(1, timeout=WORKERLESS_SECONDS)
        except TimeoutError:
            raise Refused(f"--scheduler: {address} has no worker; start some") from None
        yield from _Foreman(client, work, items, budget, repeatable).results()


class _Foreman(Generic[T, R]):
    def __init__(
        self, client: Any, work: Work[T, R], items: Sequence[T], budget: Budget, repeatable: bool
    ) -> None:
        from distributed import Queue

        self._client, self._work, self._items = client, work, items
        self._budget, self._repeatable = budget, repeatable
        self._name = f"evalkit-{uuid.uuid4().hex}"
        self._mail: Any = Queue(self._name, client, _BACKLOG)
        self._batches: dict[Any, list[int]] = {}
        self._begun: set[int] = set()
        self._done: set[int] = set()
        self._losses: Counter[int] = Counter()
        self._calls = None if budget.limit is None else budget.limit - budget.spent

    def results(self) -> Generator[tuple[T, R | None]]:
        try:
            self._hand_out(list(range(len(self._items))))
            staffed = time.monotonic()
            while self._batches:
                # Looked at first, so that all their mail is in before their books are closed.
                ended = [future for future in self._batches if future.done()]
                yield from self._read_mail(wait=not ended)
                if self._client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > WORKERLESS_SECONDS:
                    yield from ((self._items[at], None) for at in sorted(self._begun - self._done))
                    raise OSError(f"the cluster has had no worker for {WORKERLESS_SECONDS} s")
                for future in ended:
                    yield from self._close_books(future)
        finally:
            with suppress(OSError):
                self._budget.spent += self._client.run_on_scheduler(_forget, self._name)

    def _hand_out(self, places: list[int]) -> None:
        threads = max(1, sum(self._client.nthreads().values()))
        size = min(math.ceil(len(places) / threads / _BATCHES_PER_THREAD), _LARGEST_BATCH)
        for start in range(0, len(places), max(size, 1)):
            batch = places[start : start + size]
            parcel = _Parcel(self._work, [(at, self._items[at]) for at in batch])
            future = self._client.submit(_serve, self._name, parcel, self._calls, pure=False)
            self._batches[future] = batch

    def _read_mail(self, *, wait: bool) -> Iterator[tuple[T, R | None]]:
        letters = self._mail.get(batch=True)
        if wait and not letters:
            time.sleep(_POLL_SECONDS)  # the scheduler would log each `get` that timed out
        for at, sealed in letters:
            self._begun.add(at)
            if sealed is not None and at not in self._done:
                self._done.add(at)
                yield self._items[at], pickle.loads(sealed)

    def _close_books(self, future: Any) -> Iterator[tuple[T, R | None]]:
        from distributed import KilledWorker

        left = [at for at in self._batches.pop(future) if at not in self._done]
        error = future.exception() if future.status == "error" else None
        if isinstance(error, ModuleNotFoundError):
            raise Refused(f"--scheduler: a worker lacks {error.name}; install it there too")
        if error and not isinstance(error, KilledWorker | OutOfCalls):
            raise error
        if future.status == "cancelled":
            raise OSError("the scheduler has gone, or cancelled the work")
        if self._calls is not None and self._client.run_on_scheduler(_was_refused, self._name):
            return
        again = []
        is_stuck = self._begun.isdisjoint(left)  # the worker died before any of these began
        for at in left:
            self._losses[at] += at in self._begun or is_stuck
            may_go_again = self._repeatable or at not in self._begun
            if may_go_again and self._losses[at] < _MOST_LOSSES:
                self._begun.discard(at)
                again.append(at)
            else:
                self._done.add(at)
                yield self._items[at], None
        self._hand_out(again)


class _Parcel(Generic[T, R]):
    """Dask would look into a plain list or tuple for tasks of its own."""

    def __init__(self, work: Work[T, R], items: list[tuple[int, T]]) -> None:
        self.work, self.items = work, items


class _SharedBudget(Budget):
    """The count lives on the scheduler, whose one thread makes each step atomic."""

    def __init__(self, client: Any, name: str, calls: int) -> None:
        super().__init__()
        self._client, self._name, self._calls = client, name, calls

    def spend(self) -> None:
        if not self._client.run_on_scheduler(_spend, self._name, self._calls):
            self.limit = 0
        super().spend()


def _serve(name: str, parcel: _Parcel[T, R], calls: int | None) -> None:
    from distributed import Queue, get_client, get_worker

    client: Any = get_client()
    worker: Any = get_worker()
    task = worker.get_current_task()
    if not client.run_on_scheduler(_is_first_attempt, name, task):
        return
    mail: Any = Queue(name, client, _BACKLOG)
    budget = Budget() if calls is None else _SharedBudget(client, name, calls)

    def begun() -> Iterator[tuple[int, T]]:
        for at, item in parcel.items:
            if budget.exhausted or worker.state.tasks[task].state == "cancelled":
                return
            mail.put((at, None), timeout=WORKERLESS_SECONDS)
            yield at, item

    with closing(parcel.work(begun(), budget)) as results:
        for at, result in results:
            mail.put((at, pickle.dumps(result)), timeout=WORKERLESS_SECONDS)


def _books(scheduler: Any, name: str) -> Any:
    return scheduler.task_metadata.setdefault(name, {"tasks": set(), "calls": 0, "refused": False})


def _is_first_attempt(name: str, task: str, dask_scheduler: Any) -> bool:
    tasks = _books(dask_scheduler, name)["tasks"]
    is_first = task not in tasks
    tasks.add(task)
    return is_first


def _spend(name: str, limit: int, dask_scheduler: Any) -> bool:
    books = _books(dask_scheduler, name)
    books["refused"] = books["calls"] >= limit
    books["calls"] += not books["refused"]
    return not books["refused"]


def _was_refused(name: str, dask_scheduler: Any) -> bool:
    return bool(_books(dask_scheduler, name)["refused"])


def _forget(name: str, dask_scheduler: Any) -> int:
    return int(dask_scheduler.task_metadata.pop(name, {}).get("calls", 0))
