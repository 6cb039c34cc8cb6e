"""Tells whether a worker can safely be forked or reused, and gives a fork its own port on the tap.

It may run in the agent's own Python, so it needs only Python 3.8.
"""

from __future__ import annotations

import gc
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

from evalkit.adapters.python.imports import is_installed
from evalkit.adapters.python.target import PACKAGE, pending_tasks


def held() -> set[object]:
    """Returns the process's open descriptors and shared memory, which its forks would share."""
    found: set[object] = set()
    for name in os.listdir("/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"):
        with suppress(OSError):  # the listing's own descriptor is closed by now
            found.add((name, os.fstat(int(name)).st_ino))
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        found.update(line for line in maps if b" rw-s " in line)
    return found


def can_fork(held_before: set[object]) -> bool:
    """Says whether a fork would be safe: it has one thread, and shares no new connection or file.

    The work of other threads would silently stop, and replies would cross between cases.
    """
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return False
    if held() - held_before:
        gc.collect()  # a file that nothing refers to does not count
        if held() - held_before:
            return False
    if native_threads() > 1:
        # Some libraries, such as NumPy's BLAS, stop their threads when a fork comes.
        if (pid := os.fork()) == 0:
            os._exit(0)
        os.waitpid(pid, 0)
    return native_threads() == 1


def native_threads() -> int:
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 1


def move_to_port(host: str, inherited: int, own: int) -> None:
    """Gives a fork its own port on the tap, although its import may have kept the old one.

    The tap could find the process behind each connection instead, and does for sockets that are not
    Python's, but that takes many times as long as the rest of a request.
    """
    for name, value in list(os.environ.items()):
        if f"//{host}:{inherited}/" in value:
            os.environ[name] = value.replace(f"//{host}:{inherited}/", f"//{host}:{own}/")
    connect = socket.socket.connect

    def connect_to_own(self: socket.socket, address: Any) -> None:
        connect(self, (host, own) if address == (host, inherited) else address)

    socket.socket.connect = connect_to_own  # type: ignore[method-assign, assignment]


def background_work() -> set[object]:
    """Returns the threads, timers and tasks that have the project's own code to run."""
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
        if not (is_installed(file) or file.startswith(("<", PACKAGE))):
            return True
        frame = frame.f_back
    return False
