"""Lists the files under a root, and finds those that a cited path may mean."""

import os
import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from evalkit.core.wording import nearest
from evalkit.suite.files import unignored_files
from evalkit.system import git

_SET_APART = re.compile(
    r"(?i)[._]*(?:(?:[\w.-]+[-_.])?(?:templates?|fixtures?|generated|vendor(?:ed)?)"
    r"|test[-_]?data|snapshots|skeletons?|(?:third|3rd)[-_]?party|node_modules|bower_components"
    r"|site-packages|(?:auto|code)?gen-\w+|(?:auto)?gen|dist|build|\{\{.*\}\})_*"
)
# `./a.ts`, an import's `@/a.ts`, a mention's `@a.ts`, and `src/.../a.ts`, whose start is left out.
_LEAD = re.compile(r"\A(?:(?:.*/)?(?:\.\.\.|…)/|(?:\./)+|@/?)")

_DEEPEST = 200


class Endings:
    """Finds the files that a partial path may be the end of.

    It needs only their names, so it serves any commit.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = {}
        for name in names:
            self._by_name.setdefault(name.rpartition("/")[2].casefold(), []).append(name)
        self._by_ending: dict[str, dict[str, list[str]]] = {}

    def named(self, file_name: str) -> list[str]:
        """Returns the files of this name, in any folder and any letter case."""
        return self._by_name.get(file_name.casefold(), [])

    def ending_in(self, path: str) -> list[str]:
        """Returns the files whose paths end so. `pay.py` is not the end of `repay.py`."""
        file_name = path.rpartition("/")[2].casefold()
        if file_name not in self._by_ending:
            endings = self._by_ending[file_name] = {}
            for name in self.named(file_name):
                parts = name.split("/")
                for at in range(len(parts)):
                    endings.setdefault("/".join(parts[at:]), []).append(name)
        return self._by_ending[file_name].get(path, [])

    def meant_by(self, path: str, doc: str) -> list[str]:
        """Returns the files that a reader of `doc` might open for this path."""
        lead = _LEAD.match(path)
        names = self.ending_in(posixpath.normpath(path))
        if lead and not names:
            start = re.sub(r"(?:\.\.\.|…|\.|@)/?\Z", "", lead[0]).removeprefix("./")
            ending = self.ending_in(posixpath.normpath(path[lead.end() :]))
            names = [name for name in ending if f"/{start}" in f"/{name}"]
        return [name for name in names if len(names) == 1 or not folder_set_apart(name, path, doc)]

    def fitting(self, path: str, doc: str) -> list[str]:
        """Returns every file that ends in a path, as written or from the document's folder."""
        ends = readings(path, doc) + readings(_LEAD.sub("", path), "")
        return [name for end in ends for name in self.ending_in(end)]

    def has_folder(self, folder_name: str) -> bool:
        """Says whether a folder of this name holds files, wherever it is."""
        return folder_name in self._by_folder

    def misspelt_as(self, name: str) -> str | None:
        """Returns a file of nearly this name, in a folder that ends alike."""
        folder, _, file_name = name.rpartition("/")
        files = self._by_folder.get(folder.rpartition("/")[2], {})
        guess = nearest(posixpath.splitext(file_name)[0], files, least=80)
        return nearest(name, files[guess], least=0) if guess else None

    @cached_property
    def _by_folder(self) -> dict[str, dict[str, list[str]]]:
        found: dict[str, dict[str, list[str]]] = {}
        for names in self._by_name.values():
            for name in names:
                *_, folder, file_name = f"/{name}".split("/")
                found.setdefault(folder, {}).setdefault(
                    posixpath.splitext(file_name)[0], []
                ).append(name)
        return found


def folder_set_apart(name: str, path: str, doc: str) -> str:
    """Returns the folder of copies that holds `name`, unless the citation names it.

    A document inside such a folder may cite its neighbours.
    """
    folders, written = name.split("/")[:-1], path.split("/")[:-1]
    for at, folder in enumerate(folders):
        if _SET_APART.fullmatch(folder) and folder not in written:
            above = "/".join(folders[: at + 1]) + "/"
            if not doc.startswith(above):
                return above
    return ""


class FileTree:
    """The files under a root, named by POSIX paths from it.

    Letter case matters, on every file system.
    """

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
        """Returns the submodules that are not checked out. An export has only `.gitmodules`."""
        entries = git.entries(self.root, "ls-files", "-z", "--stage")
        folders = [each.partition("\t")[2] for each in entries if each.startswith(git.SUBMODULE)]
        if self.kind(".gitmodules") == "file":
            words = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"\.path$")
            folders += [each.partition("\n")[2] for each in git.entries(self.root, *words)]
        return [name for name in folders if self.kind(name) == "missing" or self._is_empty(name)]

    def _is_empty(self, name: str) -> bool:
        try:
            return self.kind(name) == "folder" and self._listing(name) <= {".git"}
        except PermissionError:
            return False

    def named(self, file_name: str) -> list[str]:
        """Returns the files of this name, in any folder and any letter case."""
        return self.endings.named(file_name)

    def readings(self, path: str, doc: str, *, is_link: bool = False) -> list[str]:
        """Returns the names that a path in a document may stand for, from this root."""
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
        """Returns "file", "folder", "outside", "missing", "odd" (such as a pipe) or "closed"."""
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
        may_lead_out = above != "folder" or os.path.islink(path)
        if may_lead_out and not Path(os.path.realpath(path)).is_relative_to(self.root):
            return "outside"
        return "file" if os.path.isfile(path) else "folder" if os.path.isdir(path) else "odd"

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


def readings(path: str, doc: str, *, is_link: bool = False) -> list[str]:
    """Returns the names that a path in a document may stand for, the preferred one first."""
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(doc), path))
    if is_link:
        return [posixpath.normpath(path.lstrip("/")) if path.startswith("/") else beside]
    return list(dict.fromkeys([posixpath.normpath(path), beside]))


def leaves_root(name: str) -> bool:
    return name.startswith("/") or name.split("/")[0] == ".."
