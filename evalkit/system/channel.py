"""How evalkit's own code, in a child process, talks to its parent (own_process.py).

Each message is one line of JSON on a socket. The child sends nothing until it has a request. It
may then make calls, each of which the parent answers before the next.
"""

import socket
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import msgspec

Message = dict[str, Any]


class Channel:
    """`leave` is called once the parent has gone. `fds` collects the descriptors that it sent."""

    def __init__(self, fd: int, leave: Callable[[], NoReturn]) -> None:
        self.socket, self._leave = socket.socket(fileno=fd), leave
        self.socket.set_inheritable(False)
        self.fds: list[int] = []
        self._sending, self._calling = threading.Lock(), threading.Lock()

    def send(self, json: bytes) -> None:
        try:
            with self._sending:
                self.socket.sendall(json + b"\n")
        except OSError:
            self._leave()

    def receive(self) -> Any:
        chunks = [b""]
        while not chunks[-1].endswith(b"\n"):
            try:
                chunk, fds, _, _ = socket.recv_fds(self.socket, 65536, 2)
            except OSError:
                self._leave()
            chunks.append(chunk or self._leave())
            self.fds += fds
        return msgspec.json.decode(b"".join(chunks))

    def call(self, json: bytes) -> Any:
        with self._calling:
            self.send(json)
            return self.receive()
