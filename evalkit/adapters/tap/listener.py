"""Takes the connections of one line, on the loopback address."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from evalkit.adapters.tap.caller import Caller
from evalkit.adapters.tap.routes import HOST

_RETRY_SECONDS = 0.05


class Listener:
    """`serve` answers one request."""

    host = HOST

    def __init__(self, serve: Callable[["Listener", Caller], None]) -> None:
        self.serve = serve
        self.conversation: str | None = None
        self.is_starting: Callable[[], bool] = lambda: False
        self._forks: dict[int, Listener] = {}
        self._listener = socket.create_server((HOST, 0), backlog=socket.SOMAXCONN)
        self.port: int = self._listener.getsockname()[1]
        self._callers: set[Caller] = set()
        self.is_closed = False
        threading.Thread(target=self._accept, name="tap", daemon=True).start()

    def add_fork(self, pid: int, line: "Listener") -> None:
        for ended in [each for each, known in list(self._forks.items()) if known.is_closed]:
            self._forks.pop(ended, None)
        self._forks[pid] = line

    def close(self) -> None:
        self.is_closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # on Linux, closing wakes no thread
        self._listener.close()
        for caller in list(self._callers):
            caller.hang_up()

    def _accept(self) -> None:
        while not self.is_closed:
            try:
                connection, _ = self._listener.accept()
            except OSError:  # closed, or out of descriptors for now
                time.sleep(_RETRY_SECONDS)
            else:
                threading.Thread(target=self._attend, args=[connection], daemon=True).start()

    def _attend(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            caller = Caller(connection)
            self._callers.add(caller)
            try:
                line = self._fork_behind(connection) or self
                self.serve(line, caller)
                while caller.stays():
                    self.serve(line, caller)
            finally:
                self._callers.discard(caller)

    def _fork_behind(self, connection: socket.socket) -> "Listener | None":
        """For sockets that are not Python's, which python/tapped.py cannot redirect."""
        if not self._forks:
            return None
        import psutil

        ends = (connection.getpeername()[1], self.port)
        for pid, line in list(self._forks.items()):
            with suppress(psutil.Error):
                fork = psutil.Process(pid)
                for process in (fork, *fork.children(recursive=True)):
                    with suppress(psutil.Error):
                        held = process.net_connections("tcp")
                        if any(
                            each.raddr and (each.laddr[1], each.raddr[1]) == ends for each in held
                        ):
                            return line
        return None
