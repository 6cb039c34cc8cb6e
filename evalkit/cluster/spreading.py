"""Spreads work over a Dask cluster, so that no item is begun twice unless that is allowed.

Dask silently runs a task again when its worker dies. So a task reports each item before and
after it, through a queue on the scheduler, and does nothing when it is run a second time. This
side notes what was begun and done, and hands out again what was never begun.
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
from evalkit.cluster.batch import Work, pack
from evalkit.cluster.task import Counts, forget, serve
from evalkit.model.errors import OutOfCalls, Refused

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 30
_POLL_SECONDS = 0.05
_BACKLOG = 256
_BATCHES_PER_THREAD = 2
_LARGEST_BATCH = 500
_MOST_LOSSES = 3


def spread(
    address: str,
    check: Callable[[], None],
    work: Work[T, R],
    items: Sequence[T],
    budget: Budget,
    *,
    repeatable: bool,
) -> Generator[tuple[T, R | None]]:
    """Yields each item with its result, or with None if it was lost with its worker.

    `check` runs on every worker first, and may refuse.
    """
    with closing(_connect(address)) as client:
        try:
            client.wait_for_workers(1, timeout=_WORKERLESS_SECONDS)
        except TimeoutError:
            raise Refused(f"--scheduler: {address} has no worker; start some") from None
        try:
            for answer in client.run(check, on_error="return").values():
                if isinstance(answer, Refused | ModuleNotFoundError):
                    raise answer
            yield from _Dispatcher(client, work, items, budget, repeatable).results()
        except ModuleNotFoundError as error:
            advice = "install it for the scheduler and every worker"
            raise Refused(f"--scheduler: the cluster lacks {error.name}; {advice}") from None
        except Exception as error:
            # A client whose scheduler has gone fails in many ways, depending on the moment.
            if client.status == "running" and not isinstance(error, OSError):
                raise
            raise OSError(f"--scheduler: the work on {address} broke off: {error}") from None


def _connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise Refused("--scheduler needs Dask; install it: pip install distributed") from None
    for name in ("distributed", "distributed.client"):  # each has a level, and logs tracebacks
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise Refused(f"--scheduler: cannot reach {address}: {error}") from None


class _Dispatcher(Generic[T, R]):
    def __init__(
        self, client: Any, work: Work[T, R], items: Sequence[T], budget: Budget, repeatable: bool
    ) -> None:
        from distributed import Queue

        self._client, self._work, self._items = client, work, items
        self._budget, self._repeatable = budget, repeatable
        self._name = f"evalkit-{uuid.uuid4().hex}"
        self._reports: Any = Queue(self._name, client, _BACKLOG)
        self._batches: dict[Any, list[int]] = {}
        self._begun: set[int] = set()
        self._done: set[int] = set()
        self._losses: Counter[int] = Counter()

    def results(self) -> Generator[tuple[T, R | None]]:
        budget = self._budget
        counts = Counts(
            attempts={},
            limit=budget.limit,
            calls=budget.spent,
            max_cost=budget.max_cost,
            cost=budget.bill.cost,
            unpriced=budget.bill.unpriced,
            refused=False,
        )
        self._client.set_metadata(self._name, counts)
        try:
            self._hand_out(list(range(len(self._items))))
            staffed = time.monotonic()
            while self._batches:
                # Looked at first, so that all their reports are in before they are settled.
                ended = [future for future in self._batches if future.done()]
                yield from self._read_reports(wait=not ended)
                if self._client.nthreads():
                    staffed = time.monotonic()
                elif time.monotonic() - staffed > _WORKERLESS_SECONDS:
                    yield from ((self._items[at], None) for at in sorted(self._begun - self._done))
                    raise OSError(f"it has had no worker for {_WORKERLESS_SECONDS} s")
                for future in ended:
                    yield from self._settle(future)
        finally:
            if self._client.status == "running":
                with suppress(OSError):
                    budget.spent, budget.bill = self._client.run_on_scheduler(forget, self._name)
                    self._reports.close()

    def _hand_out(self, places: list[int]) -> None:
        threads = max(1, sum(self._client.nthreads().values()))
        size = min(math.ceil(len(places) / threads / _BATCHES_PER_THREAD), _LARGEST_BATCH)
        metered = self._budget.is_limited
        for start in range(0, len(places), max(size, 1)):
            batch = places[start : start + size]
            packed = pack(self._work, ((at, self._items[at]) for at in batch), is_metered=metered)
            self._batches[self._client.submit(serve, self._name, packed, batch, pure=False)] = batch

    def _read_reports(self, *, wait: bool) -> Iterator[tuple[T, R | None]]:
        reports = self._reports.get(batch=True)
        if wait and not reports:
            time.sleep(_POLL_SECONDS)  # the scheduler would log each `get` that timed out
        for at, result in reports:
            self._begun.add(at)
            if result is not None and at not in self._done:
                self._done.add(at)
                yield self._items[at], pickle.loads(result)

    def _settle(self, future: Any) -> Iterator[tuple[T, R | None]]:
        from distributed import KilledWorker

        left = [at for at in self._batches.pop(future) if at not in self._done]
        error = future.exception() if future.status == "error" else None
        if error and not isinstance(error, KilledWorker | OutOfCalls):
            raise error
        if future.status == "cancelled":
            raise OSError("the scheduler has gone, or cancelled the work")
        is_spent = self._client.get_metadata([self._name, "refused"])
        is_stuck = self._begun.isdisjoint(left)  # the worker died before any of these began
        again = []
        for at in left:
            self._losses[at] += at in self._begun or is_stuck
            may_go_again = self._repeatable or at not in self._begun
            if may_go_again and (is_spent or self._losses[at] < _MOST_LOSSES):
                self._begun.discard(at)
                again.append(at)
            else:
                self._done.add(at)
                yield self._items[at], None
        if not is_spent:
            self._hand_out(again)
