"""Does one batch of a cluster's work in a process of its own.

A worker outlives many runs, and its threads cannot be stopped. A process can be, in the middle
of a call; and it leaves no agent, module or secret behind for the next run.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, TypeVar

from evalkit.adapters.base import Budget

T = TypeVar("T")
R = TypeVar("R")
Work = Callable[[Iterator[tuple[int, T]], Budget], Generator[tuple[int, R]]]
"""An item counts as begun once it is taken from the iterator."""

BEGIN, SPEND, RESULT, _FAILURE, _NOTHING = range(5)
_GRACE_SECONDS = 10
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from evalkit.cluster.batch import main; main(int(sys.argv[2]))"
)


class BatchProcess:
    """The worker's end. BEGIN and SPEND ask for leave, and wait for an answer."""

    def __init__(self, parcel: bytes) -> None:
        self.has_ended = False
        self._line, theirs = Pipe()
        with theirs:
            package = Path(__file__).parents[2]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, package, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.answer(parcel)

    def hear(self, seconds: float) -> tuple[int, int, bytes | None]:
        try:
            kind, at, content = self._line.recv() if self._line.poll(seconds) else _SILENCE
        except (EOFError, OSError):
            self.has_ended = True
            return _SILENCE
        if kind == _FAILURE:
            raise pickle.loads(content or b"")
        return kind, at, content

    def answer(self, answer: bool | bytes) -> None:
        with suppress(OSError):  # `hear` finds that it has died
            self._line.send(answer)

    def close(self) -> None:
        with self._process as process, self._line:
            try:
                process.communicate(timeout=_GRACE_SECONDS)  # closes its input, which stops it
            except subprocess.TimeoutExpired:
                process.kill()


_SILENCE = (_NOTHING, 0, None)


class _Worker:
    """The worker, as the process's threads see it."""

    def __init__(self, line: "Connection[Any, Any]") -> None:
        self._line, self._lock = line, threading.Lock()

    def tell(self, kind: int, at: int, content: object) -> None:
        with self._lock:
            self._line.send((kind, at, pickle.dumps(content)))

    def allows(self, kind: int, at: int = 0) -> bool:
        with self._lock:
            self._line.send((kind, at, None))
            return bool(self._line.recv())


class _SharedBudget(Budget):
    def __init__(self, worker: _Worker) -> None:
        super().__init__()
        self._worker = worker

    def spend(self) -> None:
        if not self._worker.allows(SPEND):
            self.limit = 0
        super().spend()


def main(descriptor: int) -> None:
    line: Connection[Any, Any] = Connection(descriptor)
    worker = _Worker(line)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError, OSError):
        threading.Thread(target=_stop_with_the_worker, daemon=True).start()
        try:
            _do(worker, *pickle.loads(line.recv()))
        except Exception as error:
            worker.tell(_FAILURE, 0, error)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)


def _do(worker: _Worker, work: Work[T, R], items: list[tuple[int, T]], is_metered: bool) -> None:
    budget = _SharedBudget(worker) if is_metered else Budget()

    def begun() -> Iterator[tuple[int, T]]:
        for at, item in items:
            if budget.exhausted or not worker.allows(BEGIN, at):
                return
            yield at, item

    with closing(work(begun(), budget)) as results:
        for at, result in results:
            worker.tell(RESULT, at, result)


def _stop_with_the_worker() -> None:
    """Its input ends when the worker stops it, or dies. It then ends as after Ctrl-C."""
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
