"""The files under a root, as citations name them."""

import os
import posixpath
from functools import cached_property
from pathlib import Path

from evalkit.evidence.endings import Endings
from evalkit.suite.files import unignored_files
from evalkit.system import git

_DEEPEST = 200


class Tree:
    """Names are POSIX paths from the root. Letter case matters, on every file system."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[str, frozenset[str]] = {}
        self._kinds: dict[str, str] = {}

    @cached_property
    def files(self) -> list[str]:
        return unignored_files(self.root)

    @cached_property
    def endings(self) -> Endings:
        return Endings(self.files)

    @cached_property
    def absent_submodules(self) -> list[str]:
        """The folders of those that are not checked out. An export has only `.gitmodules`."""
        entries = (git.ask(self.root, "ls-files", "-z", "--stage") or "").split("\0")
        folders = [each.partition("\t")[2] for each in entries if each.startswith(git.SUBMODULE)]
        if self.kind(".gitmodules") == "file":
            words = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$")
            entries = (git.ask(self.root, *words) or "").split("\0")[:-1]
            folders += [each.partition("\n")[2] for each in entries]
        return [name for name in folders if self.kind(name) == "missing" or self._is_empty(name)]

    def _is_empty(self, name: str) -> bool:
        try:
            return self.kind(name) == "folder" and self._listing(name) <= {".git"}
        except PermissionError:
            return False

    def named(self, file_name: str) -> list[str]:
        """The files of this name, in any folder and any letter case."""
        return self.endings.named(file_name)

    def readings(self, path: str, doc: str, *, is_link: bool = False) -> list[str]:
        """Also for a root below the repository's top, and for a document outside the root."""
        names = readings(path, doc, is_link=is_link)
        if is_link and path.startswith("/"):
            return list(dict.fromkeys([*names, names[0].removeprefix(self._prefix)]))
        if doc.startswith("/") and not path.startswith("/"):
            return [name.removeprefix(f"{self.root}/") for name in names]
        return names

    def is_file(self, path: str, doc: str) -> bool:
        return any(self.kind(name) == "file" for name in self.readings(path, doc))

    def is_folder(self, path: str, doc: str) -> bool:
        return any(self.kind(name) == "folder" for name in self.readings(path, doc))

    def kind(self, name: str) -> str:
        """One of "file", "folder", "outside", "missing", "odd" (such as a pipe) and "closed"."""
        if name not in self._kinds:
            self._kinds[name] = self._kind(name)
        return self._kinds[name]

    def _kind(self, name: str) -> str:
        if leaves_root(name):
            return "outside"
        if name.count("/") > _DEEPEST:
            return "missing"
        folder, _, last = name.rpartition("/")
        if name == ".":
            return "folder"
        above = self.kind(folder) if folder else "folder"
        if above in ("missing", "closed"):
            return above
        try:
            if last not in self._listing(folder):
                return "missing"
        except PermissionError:
            return "closed"
        # Following links is slow, and most names have none.
        path = f"{self.root}/{name}"
        if above == "folder" and not os.path.islink(path):
            return _kind_on_disk(path)
        real = os.path.realpath(self.root / name)
        if not Path(real).is_relative_to(self.root):
            return "outside"
        return _kind_on_disk(real)

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(self.root / folder))
            except PermissionError:
                raise
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

    @cached_property
    def _prefix(self) -> str:
        return git.ask(self.root, "rev-parse", "--show-prefix") or ""


def _kind_on_disk(path: str) -> str:
    return "file" if os.path.isfile(path) else "folder" if os.path.isdir(path) else "odd"


def readings(path: str, doc: str, *, is_link: bool = False) -> list[str]:
    """The names that a path in a document may stand for, the preferred one first."""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(doc), path))
    if is_link:
        return [posixpath.normpath(path.lstrip("/")) if path.startswith("/") else beside]
    return list(dict.fromkeys([posixpath.normpath(path), beside]))


def leaves_root(name: str) -> bool:
    return name.startswith("/") or name.split("/")[0] == ".."
