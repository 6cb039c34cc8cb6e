"""In a scratch copy, turns a link to ignored data into a copy just before Python writes to it.

It runs in the agent's own Python, so it needs only Python 3.8.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from typing import Any

VARIABLE = "EVALKIT_LINKED_DATA"
"""Names a file, at the top of the copy, that lists the originals which are linked."""

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Python's audit events: those that change their first argument, and those that change the folder
# of the argument at this place.
_CHANGED = (
    *("open", "sqlite3.connect", "shutil.rmtree", "os.chdir", "os.rename"),
    *("os.truncate", "os.chmod", "os.chown", "os.utime", "os.link"),
)
_ENTERED = {
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir"), 0),
    **dict.fromkeys(("os.rename", "os.symlink", "os.link"), 1),
}
_EVENTS = frozenset((*_CHANGED, *_ENTERED))


def watch() -> None:
    if listing := os.environ.get(VARIABLE):
        sys.addaudithook(_Guard(listing).hear)


def copy_up(link: str) -> None:
    """A link to a file becomes its copy, and one to a folder becomes a folder of links."""
    import shutil

    original, draft = os.readlink(link), f"{link}.{os.getpid()}.draft"
    if os.path.isdir(original):
        names = os.listdir(original)
        os.mkdir(draft)
        for name in names:
            os.symlink(f"{original}/{name}", f"{draft}/{name}")
        os.unlink(link)
    else:
        shutil.copy2(original, draft)
    os.rename(draft, link)


class _Guard:
    def __init__(self, listing: str) -> None:
        self._listing, self._home = listing, os.path.dirname(listing) + os.sep
        with open(listing, "rb") as file:
            self._linked = set(os.fsdecode(file.read()).split("\0"))
        self._busy: set[int] = set()

    def hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS or (event == "open" and not args[2] & _WRITING):
            return
        if get_ident() in self._busy:
            return
        self._busy.add(get_ident())
        try:
            for path in _written(event, args):
                self._protect(path, only_enters=event == "os.chdir")
        finally:
            self._busy.discard(get_ident())

    def _protect(self, path: str, *, only_enters: bool) -> None:
        if not self._is_original(os.path.realpath(path)):
            return
        import fcntl

        with open(self._listing, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._copy_along(os.path.join(os.getcwd(), path))
        real = os.path.realpath(path)
        if self._is_original(real) and not only_enters:
            raise PermissionError(
                f"{real} is the original, which a fault must not change; "
                "list it in the setting always_copy, and reach it by a relative path"
            )

    def _copy_along(self, path: str) -> None:
        place = os.sep
        for part in path.split(os.sep):
            place = os.path.join(os.path.realpath(place), part)
            if place.startswith(self._home) and os.path.islink(place):
                target = os.path.join(os.path.dirname(place), os.readlink(place))
                if not self._is_original(target):
                    self._copy_along(target)
                elif os.path.exists(target):
                    copy_up(place)

    def _is_original(self, path: str) -> bool:
        while path and path not in self._linked:
            path = path.rpartition(os.sep)[0]
        return bool(path)


def _written(event: str, args: tuple[Any, ...]) -> list[str]:
    paths = []
    if event in _CHANGED and (path := _path(args[0])):
        if event == "sqlite3.connect":
            if path.startswith("file:"):
                from urllib.parse import unquote, urlsplit

                path = unquote(urlsplit(path).path)
            paths += [path + ending for ending in ("-wal", "-shm", "-journal")]
        paths.append(path)
    path = _path(args[_ENTERED[event]]) if event in _ENTERED else ""
    # To make sure of a folder that is there changes nothing.
    if path and not (event == "os.mkdir" and os.path.exists(path)):
        paths.append(os.path.dirname(path.rstrip(os.sep)) or os.curdir)
    return paths


def _path(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, (str, bytes, os.PathLike)) else ""
