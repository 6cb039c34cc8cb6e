"""A worker's side of the tap. It may be the agent's own Python, so it needs only Python 3.8."""

from __future__ import annotations

import os
import socket
import sys
import threading
from typing import Any

from evalkit.adapters.python.bytecode import is_installed
from evalkit.adapters.python.target import pending_tasks

_EVALKIT = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep


def move(host: str, inherited: int, own: int) -> None:
    """Give a fork its own port. The import may have kept the old one, in a client or anywhere.

    The tap could find the process behind each connection instead, and does for sockets that
    are not Python's, but that takes many times as long as the rest of a request.
    """
    for name, value in list(os.environ.items()):
        if f"//{host}:{inherited}/" in value:
            os.environ[name] = value.replace(f"//{host}:{inherited}/", f"//{host}:{own}/")
    connect = socket.socket.connect

    def connect_to_own(self: socket.socket, address: Any) -> None:
        connect(self, (host, own) if address == (host, inherited) else address)

    socket.socket.connect = connect_to_own  # type: ignore[method-assign, assignment]


def background_work() -> set[object]:
    """The threads, timers and tasks that have the project's own code to run."""
    frames = sys._current_frames()
    found: set[object] = {
        thread
        for thread in threading.enumerate()
        if thread is not threading.current_thread()
        and (isinstance(thread, threading.Timer) or _is_at_work(frames.get(thread.ident or 0)))
    }
    return found | {
        task for task in pending_tasks() if _is_at_work(getattr(task.get_coro(), "cr_frame", None))
    }


def _is_at_work(frame: Any) -> bool:
    while frame:
        file = frame.f_code.co_filename
        if not (is_installed(file) or file.startswith(("<", _EVALKIT))):
            return True
        frame = frame.f_back
    return False
