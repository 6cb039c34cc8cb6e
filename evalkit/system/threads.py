"""Maps a function over items on a few threads, yielding results as they finish."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import islice
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_STOP: Any = object()
_WINDOW_SECONDS = 0.04
_QUICK_PER_SECOND = 1000
_PATIENCE = 3


def map_unordered(work: Callable[[T], R], items: Iterable[T], width: int) -> Generator[R]:
    """At most `width` items are begun and not yet yielded.

    When items are so quick that threads only contend for the interpreter, they run one by one,
    for as long as that proves faster: a third of the time, for an agent that answers at once.
    Closing the generator abandons running work; its caller ends the processes being waited on.
    """
    pending = iter(items)
    if width <= 1:
        yield from map(work, pending)
        return
    crew = _Crew(work)
    pace = _Pace(_WINDOW_SECONDS)
    try:
        while True:
            for item in islice(pending, width - crew.busy):
                crew.give(item)
            if not crew.busy:
                return
            yield crew.take()
            rate = pace.tick()
            if rate is not None and rate > _QUICK_PER_SECOND:
                yield from crew.wind_down()
                if not crew.busy:
                    yield from _one_by_one(work, pending, rate)
                pace = _Pace(pace.window * 2)
    finally:
        crew.dismiss()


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
        """Count one item. At the end of each window, give its items a second."""
        self._count += 1
        now = time.monotonic()
        if now - self._since < self.window:
            return None
        rate = self._count / (now - self._since)
        self._since, self._count = now, 0
        return rate


class _Crew(Generic[T, R]):
    """Daemon threads: unlike an executor's, one that is stuck cannot hold up the exit."""

    def __init__(self, work: Callable[[T], R]) -> None:
        self._work = work
        self._todo: queue.SimpleQueue[T] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._threads = self.busy = 0

    def give(self, item: T) -> None:
        self.busy += 1
        self._todo.put(item)
        if self._threads < self.busy:
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()

    def take(self, timeout: float | None = None) -> R:
        result: R
        result, error = self._done.get(timeout=timeout)
        self.busy -= 1
        if error:
            raise error
        return result

    def wind_down(self) -> Iterator[R]:
        """The results of the running items, unless one of them is slow."""
        try:
            while self.busy:
                yield self.take(_WINDOW_SECONDS)
        except queue.Empty:
            return

    def dismiss(self) -> None:
        for _ in range(self._threads):
            self._todo.put(_STOP)

    def _serve(self) -> None:
        while (item := self._todo.get()) is not _STOP:
            try:
                self._done.put((self._work(item), None))
            except BaseException as error:
                self._done.put((None, error))
