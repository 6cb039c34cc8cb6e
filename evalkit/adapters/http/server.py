"""The server that `start` runs: started on a free port, watched, restarted and stopped."""

import math
import os
import signal
import socket
import threading
import time
from contextlib import suppress

from evalkit.adapters.base import CannotStart, Context, Conversation
from evalkit.adapters.environment import AgentProgram, remove_doubtful_bytecode
from evalkit.adapters.http.requests import PORT, HttpSettings
from evalkit.adapters.retries import STOPPED
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.system.processes import CommandResult, Deadline, cannot_run

_POLL_SECONDS = 0.02
_GRACE_SECONDS = 1.0
_DYING_SECONDS = 0.1
_FAILED_RESTARTS = 2
_TAIL_BYTES = 64 * 1024


class ServerProcess:
    """One run of the server's program, from its start until it ends or is stopped."""

    def __init__(self, settings: HttpSettings, context: Context) -> None:
        with socket.create_server(("127.0.0.1", 0)) as vacancy:
            self.port: int = vacancy.getsockname()[1]
        command = [part.replace(PORT, str(self.port)) for part in settings.start or ()]
        own = {name: text.replace(PORT, str(self.port)) for name, text in settings.env.items()}
        env = {"PYTHONUNBUFFERED": "1", **own}
        try:
            self._program = AgentProgram(command, context, env, one_stream=True)
        except (OSError, ValueError) as error:
            raise AgentError(cannot_run(command, error)) from None
        self._stalled_at = math.inf
        self._is_stuck = False
        self._is_tapped = context.tap is not None
        # Unread, its log would fill the pipe and block it.
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    @property
    def is_usable(self) -> bool:
        return not self._is_stuck and not self._program.has_exited()

    def await_listening(self, host: str, deadline: Deadline, closed: threading.Event) -> None:
        while not self._program.has_exited():
            try:
                socket.create_connection((host, self.port), deadline.remaining()).close()
                return
            except AgentTimeout:
                silence = f"nothing listened on {host}:{self.port} within {deadline.seconds:g} s"
                raise AgentTimeout(self._with_output(silence)) from None
            except OSError:
                if closed.wait(_POLL_SECONDS):
                    raise AgentError(STOPPED) from None
        raise AgentError(f"before it listened, {self.condition()}")

    def hold(self, conversation: Conversation) -> None:
        self._program.hold(conversation)

    def note_answer(self) -> None:
        self._stalled_at = math.inf

    def note_stall(self, asked_at: float) -> None:
        """Notes a time-out. The server is stuck if it is silent on a later request too.

        Under a tap one time-out is enough, since that turn's requests would pass for the next
        one's.
        """
        self._is_stuck = self._is_stuck or self._is_tapped or asked_at >= self._stalled_at
        self._stalled_at = min(self._stalled_at, time.monotonic())

    def condition(self) -> str:
        """Says how the server ended, if it did, and what it last printed."""
        if not self._program.await_exit(_DYING_SECONDS):
            return self._with_output("the server is still running")
        self._reader.join(_GRACE_SECONDS)
        return self._with_output(f"the server exited with status {self._program.process.poll()}")

    def stop(self) -> None:
        if not self._program.has_exited():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._program.pid, signal.SIGTERM)
            self._program.await_exit(_GRACE_SECONDS)
        self._program.reap()
        self._reader.join(_GRACE_SECONDS)
        if not self._reader.is_alive():
            self._program.stop()

    def _read_output(self) -> None:
        self._program.read_all(Deadline(math.inf), keep_tail=True)

    def _with_output(self, state: str) -> str:
        output = self._program.output[-_TAIL_BYTES:].decode(errors="replace")
        heading = f"{state}; it last printed" if output.strip() else state
        return CommandResult(None, heading, output).describe()


class Server:
    def __init__(self, settings: HttpSettings, context: Context, host: str) -> None:
        self._settings, self._context, self._host = settings, context, host
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._failures: list[str] = []
        remove_doubtful_bytecode(context)
        try:
            self._process = self._start()
        except AgentError as error:
            raise CannotStart(str(error)) from None

    def running(self) -> ServerProcess:
        with self._lock:
            if self._closed.is_set():
                raise AgentError(STOPPED)
            while not self._process.is_usable:
                if len(self._failures) >= _FAILED_RESTARTS:
                    raise AgentError(f"the server could not be restarted: {self._failures[-1]}")
                self._process.stop()
                try:
                    self._process = self._start()
                except AgentError as error:
                    self._failures.append(str(error))
                else:
                    self._failures.clear()
                    break
            return self._process

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            self._process.stop()

    def _start(self) -> ServerProcess:
        process = ServerProcess(self._settings, self._context)
        try:
            process.await_listening(self._host, Deadline(self._context.start_timeout), self._closed)
        except BaseException:
            process.stop()
            raise
        return process
