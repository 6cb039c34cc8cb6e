"""Whether a process holds anything that its forks would share, or lose."""

from __future__ import annotations

import gc
import os
import threading
from contextlib import suppress


def held() -> set[object]:
    """Open descriptors, which sockets, files and event loops all have, and shared memory."""
    found: set[object] = set()
    for name in os.listdir("/proc/self/fd" if os.path.isdir("/proc/self/fd") else "/dev/fd"):
        with suppress(OSError):  # the listing's own descriptor is closed by now
            found.add((name, os.fstat(int(name)).st_ino))
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        found.update(line for line in maps if b" rw-s " in line)
    return found


def can_fork(held_before: set[object]) -> bool:
    """A fork keeps one thread only, so the others' work would silently stop. And it shares each
    connection and each place in a file, so replies would cross between cases.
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
