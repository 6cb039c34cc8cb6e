"""Runs work on threads, and yields the results as they finish."""

import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

WorkResult = tuple[Any, BaseException | None]
"""What a piece of work returned, or what it raised."""

_WINDOW_SECONDS = 0.04
_QUICK_PER_SECOND = 1000
_PATIENCE = 3


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Executor:
    """Runs work on up to `width` daemon threads, so that a stuck one cannot hold up the exit.

    With a width of one, all work is done on the same thread, in order.
    """

    def __init__(self, width: int = 1, name: str | None = None) -> None:
        self._width, self._name, self._threads = width, name, 0
        self._todo: queue.SimpleQueue[tuple[Callable[[], Any], Callable[[WorkResult], None]] | None]
        self._todo = queue.SimpleQueue()

    def submit(
        self, work: Callable[[], Any], report: Callable[[WorkResult], None] = lambda outcome: None
    ) -> None:
        self._todo.put((work, report))
        if self._threads < self._width:
            self._threads += 1
            threading.Thread(target=self._serve, name=self._name, daemon=True).start()

    def attempt(self, work: Callable[[], Any], seconds: float) -> WorkResult | None:
        """Waits for the work, and returns None if time runs out. The work itself then goes on."""
        done: queue.SimpleQueue[WorkResult] = queue.SimpleQueue()
        self.submit(work, done.put)
        with suppress(queue.Empty):
            return done.get(timeout=seconds)
        return None

    def close(self) -> None:
        """Lets the threads end after the work that they were given, without waiting for them."""
        for _ in range(self._threads):
            self._todo.put(None)

    def _serve(self) -> None:
        for work, report in iter(self._todo.get, None):
            try:
                report((work(), None))
            except BaseException as error:
                report((None, error))


def map_unordered(work: Callable[[T], R], items: Iterable[T], width: int) -> Generator[R]:
    """Yields the results of `work` as they finish, with at most `width` items under way.

    When items are so quick that threads only contend for the interpreter, they run one by one, for
    as long as that proves faster: a third of the time, for an agent that answers at once. Closing
    the generator abandons running work; its caller ends the processes being waited on.
    """
    pending = iter(items)
    if width <= 1:
        yield from map(work, pending)
        return
    done: queue.SimpleQueue[WorkResult] = queue.SimpleQueue()
    pace, running = _Pace(_WINDOW_SECONDS), 0

    def take(seconds: float | None = None) -> Any:
        nonlocal running
        result, error = done.get(timeout=seconds)
        running -= 1
        if error:
            raise error
        return result

    with closing(Executor(width)) as executor:
        while True:
            for item in islice(pending, width - running):
                running += 1
                executor.submit(partial(work, item), done.put)
            if not running:
                return
            yield take()
            rate = pace.tick()
            if rate is not None and rate > _QUICK_PER_SECOND:
                with suppress(queue.Empty):  # one of the running items is slow
                    while running:
                        yield take(_WINDOW_SECONDS)
                if not running:
                    yield from _one_by_one(work, pending, rate)
                pace = _Pace(pace.window * 2)


def _one_by_one(work: Callable[[T], R], pending: Iterator[T], rate_to_beat: float) -> Iterator[R]:
    pace, slow_windows = _Pace(_WINDOW_SECONDS), 0
    for item in pending:
        yield work(item)
        if (rate := pace.tick()) is not None:
            slow_windows = slow_windows + 1 if rate < rate_to_beat else 0
            if slow_windows == _PATIENCE or rate < rate_to_beat / 4:
                return


class _Pace:
    def __init__(self, window: float) -> None:
        self.window, self._since, self._count = window, time.monotonic(), 0

    def tick(self) -> float | None:
        """Counts one item. At the end of each window, it returns the items done in a second."""
        self._count += 1
        now = time.monotonic()
        if now - self._since < self.window:
            return None
        rate = self._count / (now - self._since)
        self._since, self._count = now, 0
        return rate
