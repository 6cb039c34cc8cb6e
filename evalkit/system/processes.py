"""Starts child processes, each in a process group of its own, and talks to them through pipes."""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, Self, TypeVar

import msgspec
from msgspec import Struct

from evalkit.core import secrets
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.core.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.core.wording import show
from evalkit.system import cleanup
from evalkit.system.sandbox import Sandbox, start

_CHUNK = 256 * 1024
_LOG_BYTES = 64 * 1024
_PULSE_MS = 250
_PROTOCOL_BYTES = 1024

_BOOT = (
    "import sys; sys.path.append(sys.argv.pop()); from {} import main; main(int(sys.argv.pop()))"
)
# The child sees evalkit itself, but not the packages beside it. Any Python can read this.
_GUEST_BOOT = """
import sys
if sys.version_info < (3, 8):
    sys.exit("evalkit needs Python 3.8 or later here, and this is " + sys.version.split()[0])
sys.path[:] = [sys.argv.pop()] + [entry for entry in sys.path if entry]
import evalkit
del sys.path[0]
from {} import main
main(int(sys.argv.pop()))
"""

_TAIL_LINES = 15
_TAIL_CHARACTERS = 2000


class Ended(AgentError):
    """The process closed its output, or exited."""


def cannot_run(command: Sequence[str], error: OSError | ValueError) -> str:
    return f"cannot run {show(command[0])}: {getattr(error, 'strerror', None) or error}"


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._end = seconds, time.monotonic() + seconds

    def remaining(self) -> float:
        left = self._end - time.monotonic()
        if left <= 0:
            raise AgentTimeout(f"timed out after {round(self.seconds, 2):g} s")
        return left


class Child:
    """A child process and the pipes to it. One thread talks to it, and any thread may `kill` it."""

    process: "subprocess.Popen[bytes]"
    """Not set for a process that another child forked."""
    most_output: float = MAX_REPLY_BYTES + _PROTOCOL_BYTES

    def __init__(
        self, pid: int, write_fd: int, read_fd: int, log_fd: int, *, is_swept: bool = True
    ) -> None:
        self.pid, self.write_fd, self._is_swept = pid, write_fd, is_swept
        self._read_fd, self._log_fd = read_fd, log_fd
        self._fds = {write_fd, read_fd, log_fd}
        self.output = bytearray()
        self._log = bytearray()
        self._outgoing = memoryview(b"")
        self._at_end = False
        self._status: int | None = None
        self._reaped = False
        self._lock = threading.Lock()
        self._poll = select.poll()
        for fd in self._fds:
            os.set_blocking(fd, False)
        self._poll.register(read_fd, select.POLLIN)
        self._poll.register(log_fd, select.POLLIN)
        if is_swept:
            cleanup.watch_group(pid)

    def send_json(self, message: object, deadline: Deadline) -> None:
        self.send(msgspec.json.encode(message) + b"\n", deadline)

    def send(self, data: bytes, deadline: Deadline) -> None:
        """Writes to the child, and reads meanwhile so that neither side can block the other."""
        self._outgoing = memoryview(data)
        self._write()
        if not self._outgoing:
            return
        shared = self.write_fd == self._read_fd
        self._poll.register(self.write_fd, select.POLLOUT | (select.POLLIN if shared else 0))
        try:
            while self._outgoing and not self._at_end:
                self._wait(deadline)
                self._check_size()
        finally:
            if not shared:
                self._poll.unregister(self.write_fd)
            elif not self._at_end:
                self._poll.register(self._read_fd, select.POLLIN)

    def close_input(self) -> None:
        with self._lock:
            if self.write_fd in self._fds:
                self._fds.remove(self.write_fd)
                os.close(self.write_fd)

    def read_line(self, deadline: Deadline) -> bytes:
        searched = 0
        while (end := self.output.find(b"\n", searched)) < 0:
            searched = len(self.output)
            if self._at_end and not self.output.strip():
                raise Ended("the process ended")
            if self._at_end:
                self.output += b"\n"
            else:
                self._wait(deadline)
                self._check_size()
        line = bytes(self.output[:end])
        del self.output[: end + 1]
        return line

    def read_all(self, deadline: Deadline, *, keep_tail: bool = False) -> None:
        """Reads the child's output to its end. Past the limit it raises, or keeps only the tail."""
        while not self._at_end:
            self._wait(deadline)
            if keep_tail:
                del self.output[:-MAX_REPLY_BYTES]
            self._check_size()

    def drain(self) -> None:
        """Reads whatever the child has already written."""
        for fd, _ in self._poll.poll(0):
            self._read(fd)

    def log_tail(self, lines: int = 8) -> str:
        text = secrets.hide(self._log.decode(errors="replace")).strip()
        return "\n".join(text.splitlines()[-lines:])[-1500:]

    def forget_log(self) -> None:
        self._log.clear()

    def has_exited(self) -> bool:
        return False

    def await_exit(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.returncode is not None

    def kill(self) -> None:
        with self._lock, suppress(ProcessLookupError, PermissionError):
            if not self._reaped:
                os.killpg(self.pid, signal.SIGKILL)

    def reap(self) -> int | None:
        """Kills the whole process group, and returns the exit status if it can be known."""
        self.kill()
        with self._lock:
            if not self._reaped:
                self._status, self._reaped = self._collect(), True
                if self._is_swept:
                    cleanup.forget_group(self.pid)
        return self._status

    def stop(self) -> int | None:
        """Reaps the process and closes its pipes.

        Only the thread that talks to it may call this.
        """
        status = self.reap()
        if self._fds:
            self.drain()
        while self._fds:
            os.close(self._fds.pop())
        return status

    def explain_end(self) -> str:
        """Stops the process, and says how it ended and what it last printed."""
        status = self.stop()
        how = "ended" if status is None else f"exited with status {status}"
        if status is not None and status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return how + self.last_words()

    def last_words(self) -> str:
        tail = self.log_tail()
        return f"; it last printed:\n{tail}" if tail else ""

    def _collect(self) -> int | None:
        return self.process.wait()

    def _wait(self, deadline: Deadline) -> None:
        events = self._poll.poll(min(_PULSE_MS, deadline.remaining() * 1000))
        # A grandchild may hold the pipe open after the child itself has gone.
        if not events and self.has_exited() and not self._poll.poll(0):
            self._at_end = True
        for fd, event in events:
            if fd == self.write_fd and self._outgoing:
                self._write()
            if event != select.POLLOUT and fd in (self._read_fd, self._log_fd):
                self._read(fd)

    def _write(self) -> None:
        try:
            self._outgoing = self._outgoing[os.write(self.write_fd, self._outgoing) :]
        except BlockingIOError:
            return
        except ConnectionError:
            self._outgoing = memoryview(b"")

    def _read(self, fd: int) -> None:
        try:
            chunk = os.read(fd, _CHUNK)
        except BlockingIOError:
            return
        except ConnectionError:
            chunk = b""
        if not chunk:
            self._poll.unregister(fd)
            self._at_end = self._at_end or fd == self._read_fd
        elif fd == self._read_fd:
            self.output += chunk
        else:
            self._log += chunk
            del self._log[:-_LOG_BYTES]

    def _check_size(self) -> None:
        if len(self.output) > self.most_output:
            raise AgentError(TOO_LARGE)


class Program(Child):
    """A program that is talked to through its standard streams."""

    def __init__(
        self,
        command: Sequence[str],
        folder: Path,
        env: dict[str, str],
        sandbox: Sandbox | None = None,
        *,
        one_stream: bool = False,
    ) -> None:
        (self._their_input, write_fd), (read_fd, their_output) = os.pipe(), os.pipe()
        log_fd, their_log = os.pipe()
        try:
            self.process = start(
                command,
                sandbox,
                cwd=folder,
                env=cleanup.environment({"PWD": str(folder), **env}),
                stdin=self._their_input,
                stdout=their_output,
                stderr=their_output if one_stream else their_log,
                start_new_session=True,
            )
        except BaseException:
            for fd in (self._their_input, write_fd, read_fd, log_fd):
                os.close(fd)
            raise
        finally:
            os.close(their_output)
            os.close(their_log)
        super().__init__(self.process.pid, write_fd, read_fd, log_fd)
        self._fds.add(self._their_input)
        self.replies = 0

    def left_input_unread(self) -> bool:
        poll = select.poll()
        poll.register(self._their_input, select.POLLIN)
        return any(event & select.POLLIN for _, event in poll.poll(0))

    def has_exited(self) -> bool:
        return self.process.poll() is not None

    def run_to_end(self, deadline: Deadline, *, keep_tail: bool = False) -> int | None:
        """Closes the program's input, reads all its output, and returns its exit status."""
        self.close_input()
        self.read_all(deadline, keep_tail=keep_tail)
        while not self.await_exit(deadline.remaining()):
            pass
        return self.stop()


class OwnProcess(Child):
    """A child process that runs a module of evalkit's own, and talks through a `Channel`."""

    @classmethod
    def start(
        cls,
        module: str,
        env: dict[str, str],
        *,
        detached: bool = False,
        python: str | None = None,
        sandbox: Sandbox | None = None,
    ) -> Self:
        """Calls the module's `main` with the channel's descriptor. A given `python` keeps its own
        `sys.path`; otherwise evalkit's folder comes last there. A detached process prints where
        this one does, and the sweeper leaves it alone: it must end by itself when its input does.
        """
        (ours, theirs), (log_fd, their_log) = socket.socketpair(), os.pipe()
        command = [python, "-u", "-c"] if python else [sys.executable, "-P", "-u", "-c"]
        boot = (_GUEST_BOOT if python else _BOOT).format(module)
        with ours, theirs, open(their_log, "wb") as log:
            try:
                process = start(
                    [*command, boot, str(theirs.fileno()), str(Path(__file__).parents[2])],
                    sandbox,
                    env=os.environ | env if detached else cleanup.environment(env),
                    stdin=subprocess.PIPE if detached else subprocess.DEVNULL,
                    stdout=None if detached else log,
                    stderr=None if detached else log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            except OSError:
                os.close(log_fd)
                raise
            fd = ours.detach()
        started = cls(process.pid, fd, fd, log_fd, is_swept=not detached)
        started.process = process
        return started


C = TypeVar("C", bound=Child)


class Pool(Generic[C]):
    """Lends child processes to conversations, one at a time each.

    It starts a process whenever none is idle, so it grows to the concurrency and no further.
    """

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


class CommandResult(Struct, frozen=True):
    """How a command ended. `status` is None if it did not start or end; `ending` says which."""

    status: int | None
    ending: str
    output: str = ""
    timed_out: bool = False
    refused: tuple[str, ...] = ()
    """What a sandbox refused it, each with the line that would allow it."""

    @property
    def succeeded(self) -> bool:
        return self.status == 0

    def describe(self) -> str:
        lines = secrets.hide(self.output).strip().splitlines()
        tail = "\n".join(lines[-_TAIL_LINES:])[-_TAIL_CHARACTERS:]
        return f"{self.ending}:\n{tail}" if tail else self.ending


def run_command(
    command: Sequence[str],
    folder: Path,
    env: dict[str, str],
    seconds: float,
    sandbox: Sandbox | None = None,
) -> CommandResult:
    """Runs one of the project's commands, such as its build, to its end or its time limit."""
    try:
        program = Program(command, folder, env, sandbox, one_stream=True)
    except (OSError, ValueError) as error:
        return CommandResult(None, cannot_run(command, error))
    try:
        status = program.run_to_end(Deadline(seconds), keep_tail=True)
    except AgentTimeout as error:
        return CommandResult(
            None, str(error), program.output.decode(errors="replace"), timed_out=True
        )
    finally:
        program.stop()
    return CommandResult(
        status, f"exited with status {status}", program.output.decode(errors="replace")
    )
