"""Lends child processes to conversations, one at a time each."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from evalkit.model.errors import AgentError
from evalkit.system.child import Child

C = TypeVar("C", bound=Child)


class Pool(Generic[C]):
    """It starts a process whenever none is idle, so it grows to the concurrency and no more."""

    def __init__(self, start: Callable[[], C]) -> None:
        self._start = start
        self.idle: list[C] = []
        self._all: set[C] = set()
        self._closed = False
        self._lock = threading.Lock()

    def take(self) -> C:
        with self._lock:
            if self.idle:
                return self.idle.pop()
        if not self._closed:
            child = self._start()
            with self._lock:
                if not self._closed:
                    self._all.add(child)
                    return child
            child.stop()
        raise AgentError("the run was stopped")

    def give_back(self, child: C) -> None:
        with self._lock:
            if not self._closed:
                self.idle.append(child)
                return
        child.stop()

    def discard(self, child: C) -> None:
        child.stop()
        with self._lock:
            self._all.discard(child)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            everyone, idle, self.idle = list(self._all), self.idle, []
        for child in everyone:
            child.kill()
        for child in everyone:
            child.reap()
        for child in idle:
            child.stop()
