"""The child's end of the socket on which evalkit's own child processes talk to their parent.

Each message is one line of JSON on a socket. The child sends nothing until it has a request. It may
then make calls, each of which the parent answers before the next.
"""

from __future__ import annotations

import socket
import threading
from array import array
from collections.abc import Callable
from json import loads
from typing import Any, Dict, NoReturn

Message = Dict[str, Any]
_ROOM_FOR_FDS = socket.CMSG_SPACE(2 * array("i").itemsize)


class Channel:
    """Sends and receives messages. `leave` is called once the parent has gone.

    `fds` collects the file descriptors that the parent has sent.
    """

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
        return loads(b"".join(chunks))

    def call(self, json: bytes) -> Any:
        with self._calling:
            self.send(json)
            return self.receive()
