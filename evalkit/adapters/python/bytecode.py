"""Keeps Python from running an agent's code as it was a moment ago.

Python trusts bytecode whose source has the same size and the same whole second. So after a quick
edit, such as `<` to `>` by a script or a coding agent, the old code would run and pass.
"""

from __future__ import annotations

import os
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_CHECKED = b"\3\0\0\0"  # the flags of bytecode that Python checks against its source's hash
_read = SourceFileLoader.get_data


def is_installed(file: str) -> bool:
    """Python's own files and third-party packages, which nobody edits between two runs."""
    return file.startswith(_STANDARD_LIBRARY) or any(
        f"{os.sep}{folder}{os.sep}" in file for folder in ("site-packages", "dist-packages")
    )


def check_by_content() -> None:
    SourceFileLoader.get_data = _read_checked  # type: ignore[method-assign, assignment]


def check_as_usual() -> None:
    SourceFileLoader.get_data = _read  # type: ignore[method-assign]


def _read_checked(self: SourceFileLoader, path: str) -> bytes:
    if not str(path).endswith(".pyc") or is_installed(str(self.path)):
        return _read(self, path)
    stored = _read(self, path) if os.path.isfile(path) else b""
    if stored.startswith(MAGIC_NUMBER + _CHECKED):
        return stored
    # A hash that fits no source: Python compiles, and stores bytecode of this kind in its place.
    return MAGIC_NUMBER + _CHECKED + bytes(8)


def remove_doubtful(cache: str) -> None:
    """Clear one `__pycache__` of what may be stale, for a Python that cannot be told to check."""
    for entry in os.scandir(cache):
        source = os.path.join(os.path.dirname(cache), entry.name.partition(".")[0] + ".py")
        try:
            with open(entry.path, "rb") as file:
                flags = file.read(8)[4:]
            # Unlike the time of modification, no tool can set this one back.
            changed = max(os.stat(source).st_ctime_ns, os.lstat(source).st_ctime_ns)
            if flags != _CHECKED and (any(flags) or changed >= entry.stat().st_mtime_ns):
                os.unlink(entry.path)
        except OSError:
            continue
