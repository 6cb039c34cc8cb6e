"""Spreads work over a Dask cluster, so that no item is begun twice unless that is allowed.

Dask silently runs a task again when its worker dies. So a task reports each item before and after
it, through a queue on the scheduler, and does nothing when it is run a second time. The client
notes what was begun and done, and hands out again what was never begun. The scheduler has one
thread, so each function that runs there is atomic.
"""

import logging
import math
import pickle
import socket
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.core.cases import Case
from evalkit.core.errors import OutOfCalls, Refused
from evalkit.core.formats import digest
from evalkit.core.trials import Bill, Fault, Trial
from evalkit.runner.batches import BatchProcess, BatchWork, pack
from evalkit.runner.execute import trial_runner
from evalkit.runner.grading import errored_trial
from evalkit.runner.job import Job
from evalkit.suite.config import Project, find_project
from evalkit.suite.files import code_files, file_digest, relative_name, source_files
from evalkit.system.threads import map_unordered
from evalkit.tapes.modes import tapes_in

_TASK_POLL_SECONDS = 0.1
_REPORT_SECONDS = 5

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 30
_POLL_SECONDS = 0.05
_BACKLOG = 256
_BATCHES_PER_THREAD = 2
_LARGEST_BATCH = 500
_MOST_LOSSES = 3

_LOST = (
    "its cluster worker died during this trial, which may have had effects and so was not sent "
    "again; `evalkit run --resume` runs it"
)


class SharedCounts(TypedDict):
    """What the scheduler counts for one command. Once they are gone, nothing more may begin."""

    attempts: dict[str, int]
    limit: int | None
    calls: int
    max_cost: float | None
    cost: float
    unpriced: str
    refused: bool


def serve(name: str, batch: bytes, places: list[int]) -> None:
    """Runs one batch on a worker. This is the Dask task."""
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
        """Says whether this task still owns its items: one given up for dead may wake."""
        return bool(client.get_metadata([name, "attempts", task], 0) == 1)

    pending, kind = iter(places), ""
    with (
        closing(Queue(name, client)) as reports,
        closing(BatchProcess.of(batch, detached=True)) as process,
    ):
        while is_wanted() and kind != "end":
            kind, at, result = process.hear(_TASK_POLL_SECONDS)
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
    counts: SharedCounts = dask_scheduler.task_metadata.pop(name)
    return counts["calls"], _bill(counts)


def _is_first_attempt(name: str, task: str, dask_scheduler: Any) -> bool:
    counts: SharedCounts | None = dask_scheduler.task_metadata.get(name)
    if counts is None:
        return False
    counts["attempts"][task] = counts["attempts"].get(task, 0) + 1
    return counts["attempts"][task] == 1


def _spend(name: str, dask_scheduler: Any) -> str:
    """Counts a call, or says why it may not go."""
    counts: SharedCounts | None = dask_scheduler.task_metadata.get(name)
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


def _bill(counts: SharedCounts) -> Bill:
    return Bill(cost=counts["cost"], unpriced=counts["unpriced"])


def spread(
    address: str,
    check: Callable[[], None],
    work: BatchWork[T, R],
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
        self,
        client: Any,
        work: BatchWork[T, R],
        items: Sequence[T],
        budget: Budget,
        repeatable: bool,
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
        counts = SharedCounts(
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


class Checkout(Struct, frozen=True):
    """Identifies a project's code, so that a worker can tell whether its own copy is the same."""

    root: str
    sources: str
    with_tapes: bool = False

    @classmethod
    def of(cls, project: Project, with_tapes: bool = False) -> "Checkout":
        """Hashes the `sources` or, if none are named, all code that might be the agent's."""
        files = source_files(project) or code_files(project)
        files = [*files, *(tapes_in(project.root) if with_tapes else ())]
        named = [(relative_name(project, file), file_digest(file)) for file in files]
        return cls(str(project.root), digest(named), with_tapes)

    def here(self) -> Project:
        """Returns this worker's copy of the project: at the same path, or where it was started."""
        root, worker = Path(self.root), f"a worker on {socket.gethostname()}"
        project = find_project(root if root.is_dir() else Path.cwd())
        if project is None:
            raise Refused(f"{worker} has no project at {root}; start it in its checkout")
        if Checkout.of(project, self.with_tapes).sources != self.sources:
            what = "sources or tapes" if self.with_tapes else "sources"
            raise Refused(f"{worker} has other {what}, in {project.root}; update its checkout")
        return project

    def check(self) -> None:
        self.here()


def in_checkout(job: Job, project: Project) -> Job:
    root = str(project.root)
    cache = job.cache and str(project.reports / Path(job.cache).name)
    variant, tape = replace(job.variant, root=root), replace(job.tape, root=root)
    return replace(job, root=root, variant=variant, cache=cache, tape=tape)


def execute_on(address: str, project: Project, job: Job, budget: Budget) -> Generator[Trial]:
    """Runs a job as `execute` does. A trial that is lost with its worker is an error."""
    if not job.trials:
        return
    kind = job.adapter.kind
    repeatable = kind.is_free or kind.is_model or job.adapter.settings.idempotent
    # A worker is told of no trials, so it would drop the recordings of those that it is to run.
    hidden = job.holdout_ids - {case.id for case, _ in job.trials}
    checkout, fault = Checkout.of(project, job.tape.reads), Fault("crash", _LOST)
    work = partial(_work, checkout, replace(job, trials=(), holdout_ids=hidden))
    results = spread(address, checkout.check, work, job.trials, budget, repeatable=repeatable)
    with closing(results):
        for (case, number), trial in results:
            yield trial or errored_trial(case, number, fault)


def _work(
    checkout: Checkout, job: Job, wanted: Iterator[tuple[int, tuple[Case, int]]], budget: Budget
) -> Generator[tuple[int, Trial]]:
    with trial_runner(in_checkout(job, checkout.here()), budget) as run_trial:
        yield from map_unordered(
            lambda each: (each[0], run_trial(each[1])), wanted, job.concurrency
        )
