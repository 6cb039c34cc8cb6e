"""Maps a function over items on a few threads, yielding results as they finish."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_DONE: Any = object()


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


def map_unordered(work: Callable[[T], R], items: Iterable[T], width: int) -> Generator[R]:
    """Each thread waits until its result is taken, so only `width` results are ever in flight.

    Closing the generator abandons running work: its caller ends the processes being waited on.
    """
    if width <= 1:
        yield from map(work, items)
        return
    pending = iter(items)
    taking = threading.Lock()
    finished: queue.SimpleQueue[tuple[Any, threading.Lock]] = queue.SimpleQueue()
    stopped = False
    permits = [threading.Lock() for _ in range(width)]

    def serve(permit: threading.Lock) -> None:
        try:
            while permit.acquire() and not stopped:
                with taking:
                    item = next(pending, _DONE)
                if item is _DONE:
                    break
                finished.put((work(item), permit))
        except BaseException as error:
            finished.put((_Raised(error), permit))
        else:
            finished.put((_DONE, permit))

    try:
        for permit in permits:
            threading.Thread(target=serve, args=(permit,), daemon=True).start()
        running = width
        while running:
            result, permit = finished.get()
            if result is _DONE:
                running -= 1
            elif isinstance(result, _Raised):
                raise result.error
            else:
                yield result
                permit.release()
    finally:
        stopped = True
        for permit in permits:
            if permit.locked():
                permit.release()
