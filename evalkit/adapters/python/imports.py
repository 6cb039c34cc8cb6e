"""Makes the agent's Python import this checkout's code, as it is at this moment.

An editable install names one folder for good, so a second worktree would test the first. And Python
trusts bytecode whose source has the same size and the same whole second, so after a quick edit,
such as `<` to `>`, the old code would run and pass.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import MAGIC_NUMBER, spec_from_file_location
from os.path import dirname, exists, join, realpath, relpath

TYPE_CHECKING = False  # a `command` in Python imports this file at each start, and `typing` is slow


if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_CHECKED = b"\3\0\0\0"  # the flags of bytecode that Python checks against its source's hash
_read = SourceFileLoader.get_data


def is_installed(file: str) -> bool:
    """Says whether a file is Python's own or a package's, which nobody edits between runs."""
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
    """Clears one `__pycache__` of what may be stale, for a Python that cannot check it."""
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


class CheckoutFinder:
    """An import finder that redirects imports from another checkout to this one.

    Folders that the agent or `path` put on `sys.path` after `enter` were chosen on purpose, and are
    left alone.
    """

    def __init__(self, root: str) -> None:
        self._root = realpath(root)
        self._top = _git_top(self._root)
        self._names = _repository_names(self._top) if self._top else set()
        self._inherited: set[str] = set()
        self._twins: dict[str, tuple[str, bool] | None] = {}
        self._finding: set[str] = set()

    def enter(self) -> None:
        entries = []
        for entry in sys.path:
            twin = self._twin(realpath(entry))
            entries += [twin[0], entry] if twin and exists(twin[0]) else [entry]
        sys.path[:] = entries
        self._inherited = set(entries)
        sys.meta_path.insert(0, self)

    def leave(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def refuse_what_is_loaded(self) -> None:
        """Refuses modules that were already imported from another checkout."""
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if not isinstance(file, str) or is_installed(file):
                continue
            twin = self._twin(dirname(realpath(file)))
            if twin and twin[1] and name.partition(".")[0] not in ("__main__", "evalkit"):
                raise ImportError(
                    f"{name} was loaded from another checkout, {file}; install this one, "
                    "or put its code on PYTHONPATH"
                )

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self._finding:  # another finder that asks all the others, as this one does
            return None
        self._finding.add(name)
        try:
            for finder in list(sys.meta_path):
                find = getattr(finder, "find_spec", None)
                if find and (spec := find(name, path, target)):
                    return self._corrected(spec)
            return None
        finally:
            self._finding.discard(name)

    def _corrected(self, spec: ModuleSpec) -> ModuleSpec | None:
        if not spec.has_location or not spec.origin or spec.name.startswith("evalkit."):
            return spec
        entry = spec.origin
        for _ in range(spec.name.count(".") + 1 + (spec.submodule_search_locations is not None)):
            entry = dirname(entry)
        if is_installed(spec.origin):
            self._refuse_outdated_copy(spec.name, spec.origin, spec.origin[len(entry) + 1 :])
            return spec
        if entry in sys.path and entry not in self._inherited:
            return spec
        folder, file = os.path.split(realpath(spec.origin))
        if not (twin := self._twin(folder)):
            return spec
        if exists(own := join(twin[0], file)):
            return spec_from_file_location(spec.name, own)
        if not twin[1]:
            return spec
        raise ModuleNotFoundError(
            f"{spec.name} would be loaded from another checkout, {spec.origin}, as this one has "
            f"no {own}; add or build it here",
            name=spec.name,
        )

    def _refuse_outdated_copy(self, name: str, installed: str, inside: str) -> None:
        """Refuses an installed copy of `src` that lacks the latest edits."""
        if os.sep not in inside or "-packages" not in installed:
            return
        own = join(self._root, "src", inside)
        if own.endswith(".py") and exists(own) and _text(own) != _text(installed):
            raise ImportError(
                f"{name} would be loaded from {installed}, which differs from {own}; "
                'install the project with `pip install -e`, or set path = ["src"]'
            )

    def _twin(self, folder: str) -> tuple[str, bool] | None:
        """For a folder in another checkout, returns its place in this one and whether git agrees.

        Without git, the sign of another checkout is evalkit's configuration in the same place.
        """
        if folder not in self._twins:
            self._twins[folder] = self._find_twin(folder)
        return self._twins[folder]

    def _find_twin(self, folder: str) -> tuple[str, bool] | None:
        if is_installed(folder + os.sep):
            return None
        for other in _upward(folder):
            if other in (self._top, self._root) or exists(join(other, "pyvenv.cfg")):
                return None
            if self._top and self._names & _repository_names(other):
                return realpath(join(self._top, relpath(folder, other))), True
        if self._top and _git_top(folder) == self._top:
            return None
        for other in _upward(folder):
            for ours in _upward(self._root):
                if ours == other:
                    break
                if _is_project(join(other, relpath(self._root, ours))):
                    return realpath(join(ours, relpath(folder, other))), False
                if ours == self._top:
                    break
        return None


def _upward(folder: str) -> Iterator[str]:
    while folder != dirname(folder):
        yield folder
        folder = dirname(folder)


def _git_top(folder: str) -> str | None:
    return next((each for each in _upward(folder) if exists(join(each, ".git"))), None)


def _repository_names(top: str) -> set[str]:
    """Returns what worktrees and clones of one repository share: its git folder and origin."""
    git = join(top, ".git")
    if not exists(git):
        return set()
    if pointer := _text(git).partition("gitdir:")[2].strip():
        git = join(top, pointer)
    git = realpath(join(git, _text(join(git, "commondir")).strip()))
    origin = _text(join(git, "config")).partition('[remote "origin"]')[2].partition("\n[")[0]
    url = origin.partition("url = ")[2].partition("\n")[0]
    return {git, url, join(url, ".git")} if url else {git}


def _is_project(folder: str) -> bool:
    return exists(join(folder, "evalkit.toml")) or "[tool.evalkit" in _text(
        join(folder, "pyproject.toml")
    )


def _text(file: str) -> str:
    try:
        with open(file, encoding="utf-8", errors="surrogateescape") as stream:
            return stream.read()
    except OSError:
        return ""
