"""Scratch copies for faults that are tried side by side, one copy for each thread."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, closing, suppress
from typing import TypeVar

import psutil

from evalkit.adapters.base import Variant
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.session import ProofSession
from evalkit.system.cleanup import COPY_VARIABLE
from evalkit.system.threads import map_unordered

T = TypeVar("T")
R = TypeVar("R")
_POLL_SECONDS = 0.05
_POLLS = 200


class _Stopped(Exception):
    pass


class _Copy(Sandbox):
    is_stopped = False

    def planted(self, patch: Patch) -> AbstractContextManager[Variant]:  # type: ignore[override]
        if self.is_stopped:
            raise _Stopped
        return super().planted(patch)


class Copies:
    """As many as the cores, the concurrency and the `faults` allow."""

    def __init__(self, session: ProofSession, faults: int) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.width = max(1, min(session.job.concurrency, cores or 1, faults))
        self._session = session
        self._all: list[_Copy] = []
        self._idle: queue.SimpleQueue[_Copy] = queue.SimpleQueue()
        self._busy = 0
        self._changed = threading.Condition()

    def map(self, work: Callable[[Sandbox, T], R], items: Iterable[T]) -> Generator[R]:
        """Results come as they finish."""
        session = self._session
        while len(self._all) < self.width:
            self._all.append(_Copy(session.project, session.job, session.editable, session.budget))
            self._idle.put(self._all[-1])

        def in_a_copy(item: T) -> R:
            copy = self._idle.get()
            with self._changed:
                self._busy += 1
            try:
                return work(copy, item)
            finally:
                self._idle.put(copy)
                with self._changed:
                    self._busy -= 1
                    self._changed.notify()

        with closing(map_unordered(in_a_copy, items, self.width)) as results:
            yield from results

    def narrow_unless(self, is_green: Callable[[Sandbox], bool]) -> None:
        """Tests that share a port or a file outside the project must run one at a time."""
        if self.width > 1 and not all([*self.map(lambda c, _: is_green(c), range(self.width))]):
            self.width = 1

    def close(self) -> None:
        """After Ctrl-C, threads still wait for commands, and would write into a removed copy."""
        for copy in self._all:
            copy.is_stopped = True
        with self._changed:
            for _ in range(_POLLS):
                if not self._busy:
                    break
                self._end_commands()
                self._changed.wait(_POLL_SECONDS)
        for copy in self._all:
            copy.close()

    def _end_commands(self) -> None:
        homes = {copy.env[COPY_VARIABLE] for copy in self._all}
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if child.environ().get(COPY_VARIABLE) in homes:
                    child.kill()
