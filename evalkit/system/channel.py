"""How evalkit's own code, in a child process, talks to its parent (own_process.py).

Each message is one line of JSON on a socket. The child sends nothing until it has a request. It
may then make calls, each of which the parent answers before the next.
"""

from __future__ import annotations

import socket
import threading
from array import array
from collections.abc import Callable
from typing import Any, Dict, NoReturn

try:
    from msgspec.json import decode
except ImportError:  # in an agent's own environment
    from json import loads as decode  # type: ignore[no-redef]

Message = Dict[str, Any]
_ROOM_FOR_FDS = socket.CMSG_SPACE(2 * array("i").itemsize)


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
                chunk, attached, _, _ = self.socket.recvmsg(65536, _ROOM_FOR_FDS)
            except OSError:
                self._leave()
            chunks.append(chunk or self._leave())
            self.fds += [fd for _, _, fds in attached for fd in array("i", fds)]
        return decode(b"".join(chunks))

    def call(self, json: bytes) -> Any:
        with self._calling:
            self.send(json)
            return self.receive()
