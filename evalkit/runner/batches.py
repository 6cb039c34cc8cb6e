"""Does a batch of work in a process of its own, for this machine's cores or a cluster's worker.

A cluster's worker outlives many runs, and its threads cannot be stopped. A process can be, in the
middle of a call; and it leaves no agent, module or secret behind for the next run.
"""

import math
import os
import pickle
import signal
import threading
import time
from base64 import b64decode
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, Literal, NoReturn, Self, TypeVar, cast

import msgspec

from evalkit.adapters.base import Budget
from evalkit.core.errors import AgentTimeout
from evalkit.core.trials import Bill
from evalkit.system.channel import Channel
from evalkit.system.processes import Deadline, Ended, OwnProcess, Pool
from evalkit.system.threads import map_unordered

T = TypeVar("T")
R = TypeVar("R")
BatchWork = Callable[[Iterator[tuple[int, T]], Budget], Generator[tuple[int, R]]]
"""An item counts as begun once it is taken from the iterator."""
MessageKind = Literal["next", "spend", "pay", "result", "failure", "silence", "end"]
"""`next` is answered with an item's place, or None to end; `spend` with why no call may go."""
_GRACE_SECONDS = 10
_EXIT_SECONDS = 30
_LONGEST_ITEM_SECONDS = 24 * 3600


def pack(
    work: BatchWork[T, R], items: Iterable[tuple[int, T]], *, is_metered: bool = False
) -> bytes:
    return pickle.dumps((work, dict(items), is_metered))


class BatchProcess(OwnProcess):
    most_output = math.inf

    @classmethod
    def of(cls, batch: bytes, *, detached: bool = False) -> Self:
        process = cls.start(__name__, {}, detached=detached)
        process.answer([batch, detached])
        return process

    def hear(self, seconds: float = _LONGEST_ITEM_SECONDS) -> tuple[MessageKind, int, bytes]:
        """Returns the process's next message, or raises what its work raised."""
        try:
            line = self.read_line(Deadline(seconds))
            kind, at, content = msgspec.json.decode(line, type=tuple[MessageKind, int, bytes])
        except AgentTimeout:
            return "silence", 0, b""
        except (Ended, msgspec.DecodeError):  # it may die in the middle of a message
            return "end", 0, b""
        if kind == "failure":
            raise pickle.loads(content)
        return kind, at, content

    def answer(self, answer: object) -> None:
        self.send_json(answer, Deadline(_LONGEST_ITEM_SECONDS))

    def close(self) -> None:
        """Closes a detached process's input, at which it ends as it would after Ctrl-C."""
        assert self.process.stdin
        self.process.stdin.close()
        self.await_exit(_GRACE_SECONDS)
        self.stop()


def in_processes(work: BatchWork[T, R], items: Sequence[T], width: int) -> Generator[R]:
    """Does the items in processes on this machine. `work` must finish one before the next."""
    batch = pack(work, enumerate(items))

    def do(at: int) -> R:
        process = pool.take()
        process.hear()  # it asks for the next
        process.answer(at)
        kind, _, content = process.hear()
        if kind != "result":
            name = getattr(items[at], "id", at)
            raise OSError(f"the process that ran {name} {process.explain_end()}")
        pool.give_back(process)
        return cast(R, pickle.loads(content))

    with closing(Pool(lambda: BatchProcess.of(batch))) as pool:
        yield from map_unordered(do, range(len(items)), width)
        # Left to end by themselves, they clear their files before this command returns.
        for process in pool.idle:
            process.answer(None)
        for process in pool.idle:
            process.await_exit(_EXIT_SECONDS)


def main(channel_fd: int) -> None:
    channel = Channel(channel_fd, _leave)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt, EOFError):
        try:
            batch, is_detached = channel.receive()
            if is_detached:
                threading.Thread(target=_stop_when_input_ends, daemon=True).start()
            _do(channel, *pickle.loads(b64decode(batch)))
        except Exception as error:
            channel.send(_message("failure", 0, error))
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)


def _do(channel: Channel, work: BatchWork[T, R], items: dict[int, T], is_metered: bool) -> None:
    budget = _SharedBudget(channel) if is_metered else Budget()

    def begun() -> Iterator[tuple[int, T]]:
        while not budget.exhausted and (at := channel.call(_message("next"))) is not None:
            yield at, items[at]

    with closing(work(begun(), budget)) as results:
        for at, result in results:
            channel.send(_message("result", at, result))


class _SharedBudget(Budget):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel, self._stop = channel, ""

    @property
    def stop(self) -> str:
        return self._stop

    def spend(self) -> None:
        self._stop = self._stop or self._channel.call(_message("spend"))
        super().spend()

    def pay(self, bill: Bill) -> None:
        if bill.cost or bill.unpriced:
            self._channel.call(_message("pay", 0, bill))


def _message(kind: MessageKind, at: int = 0, content: Any = None) -> bytes:
    return msgspec.json.encode((kind, at, pickle.dumps(content)))


def _leave() -> NoReturn:
    raise EOFError


def _stop_when_input_ends() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
