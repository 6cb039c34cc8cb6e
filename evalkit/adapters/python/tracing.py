"""A worker's side of `mutate --quick`: notes which of the project's lines run.

It may be the agent's own Python, so it needs only Python 3.8.
"""

from __future__ import annotations

import _thread
import json
import os
import sys
import threading
from functools import lru_cache
from typing import Any

from evalkit.adapters.python.forking import can_fork, held, native_threads

_ELSEWHERE = ("subprocess.", "os.fork", "os.exec", "os.posix_spawn", "os.spawn", "os.system")
_UNTRACED = (*_ELSEWHERE, "sys.settrace")
_real = lru_cache(maxsize=None)(os.path.realpath)


class Tracer:
    """Appends a record to `file` for each request. `home` holds the project."""

    def __init__(self, file: str, home: str) -> None:
        self._file, self._home = file, home
        self._lines: set[tuple[str, int]] = set()
        self._is_partial = self._is_entangled = self._is_listening = False
        self._is_import, self._held = True, held()
        # Not every Python announces a new thread.
        start = _thread.start_new_thread
        _thread.start_new_thread = lambda *args: self._in_thread() or start(*args)
        threading.settrace(self._in_thread)
        sys.settrace(self._called)
        sys.addaudithook(self._heard)
        self._is_listening = True

    def pause(self) -> None:
        """Stops listening until the next report, so that evalkit's own fork is not noted."""
        self._is_listening = False

    def forked(self) -> None:
        self._held, self._is_listening = held(), True

    def report(self, operation: str) -> None:
        self._is_listening = False
        if operation != "fork":
            # multiprocessing starts its processes unannounced.
            is_partial = self._is_partial or "multiprocessing.util" in sys.modules
            self._is_entangled = self._is_entangled or not can_fork(self._held)
            record = {
                "is_import": self._is_import,
                "lines": [(_real(file), line) for file, line in list(self._lines)],
                "is_partial": is_partial or native_threads() > 1,
                "is_entangled": self._is_entangled,
            }
            with open(self._file, "a") as stream:
                stream.write(json.dumps(record) + "\n")
        self._lines.clear()
        self._is_import, self._is_listening = False, True

    def _in_thread(self, *_: Any) -> Any:
        self._is_partial = True

    def _called(self, frame: Any, event: str, argument: Any) -> Any:
        file = frame.f_code.co_filename
        return self._stepped if file.startswith(self._home) or not os.path.isabs(file) else None

    def _stepped(self, frame: Any, event: str, argument: Any) -> Any:
        if frame.f_lineno and not frame.f_code.co_filename.startswith("<"):
            self._lines.add((frame.f_code.co_filename, frame.f_lineno))
        return self._stepped

    def _heard(self, event: str, args: Any) -> None:
        if not self._is_listening:
            return
        if event.startswith(_UNTRACED):
            self._is_partial = True
        elif event == "open" and not isinstance(args[0], int):
            if sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                return
            path = os.path.abspath(os.fsdecode(args[0]))
            is_own = path.startswith(self._home)
            self._is_partial |= is_own and path.endswith(".py")  # code that is read as text
            self._is_entangled |= self._is_import and not is_own and not path.startswith("/proc/")
        elif event.startswith(("socket.", "sqlite3.")):
            self._is_entangled |= self._is_import
