"""Remembers what a folder holds, and finds what has changed since, without listing it again."""

import os
import stat
from pathlib import Path

from evalkit.suite.files import TOOL_FOLDERS

Stamp = tuple[int, ...]
# Any change moves a folder's time away from this, even within one tick of the clock.
_LONG_AGO = (10**9, 10**9)


class Snapshot:
    """Tools' caches are no part of it. `folders` has each folder before those within it."""

    def __init__(self, top: Path) -> None:
        self.files: dict[str, Stamp] = {}
        self.links: dict[str, str] = {}
        self.folders: dict[str, Stamp] = {}
        self._children: dict[str, set[str]] = {}
        self.note(str(top))

    def note(self, path: str) -> None:
        """Takes it as it is now, with all that it holds."""
        about = os.lstat(path)
        self.links.pop(path, None)
        if stat.S_ISLNK(about.st_mode):
            self.links[path] = os.readlink(path)
        elif stat.S_ISDIR(about.st_mode):
            self.settle(path)
            self._children[path] = _listed(path)
            for child in self._children[path]:
                self.note(child)
        else:
            self.files[path] = stamp_of(path)

    def settle(self, folder: str) -> None:
        """For a folder whose entries are as noted again."""
        os.utime(folder, _LONG_AGO)
        self.folders[folder] = stamp_of(folder)

    def changes(self) -> tuple[list[str], list[str]]:
        """What is new, gone or different, outermost first; and the folders that were touched.

        Nothing is named inside a folder that is itself gone or replaced.
        """
        changed: set[str] = set()
        lost: set[str] = set()
        touched = []
        for folder, stamp in self.folders.items():
            if lost and os.path.dirname(folder) in lost:
                lost.add(folder)
            elif (now := stamp_of(folder))[:2] != stamp[:2]:
                lost.add(folder)
                changed.add(folder)
            elif now != stamp:
                touched.append(folder)
                known, found = self._children[folder], _listed(folder)
                changed |= known ^ found
                changed.update(
                    name for name in found if name in self.links and self._leads_elsewhere(name)
                )
        changed.update(
            file
            for file, stamp in self.files.items()
            if stamp_of(file) != stamp and os.path.dirname(file) not in lost
        )
        return sorted(changed), touched

    def children_of(self, folder: str) -> set[str]:
        return self._children[folder]

    def _leads_elsewhere(self, link: str) -> bool:
        try:
            return os.readlink(link) != self.links[link]
        except OSError:
            return True


def stamp_of(path: str) -> Stamp:
    """Its identity and mode, then its size and time. Empty if it is gone."""
    try:
        about = os.lstat(path)
    except OSError:
        return ()
    return about.st_ino, about.st_mode, about.st_size, about.st_mtime_ns


def _listed(folder: str) -> set[str]:
    return {f"{folder}/{name}" for name in os.listdir(folder) if name not in TOOL_FOLDERS}
