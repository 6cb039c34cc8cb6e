"""Makes Python import this checkout's code, where its environment points at another checkout.

An editable install names one folder for good, so a second worktree would test the first.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from os.path import dirname, exists, join, realpath, relpath

from evalkit.adapters.python.bytecode import is_installed

TYPE_CHECKING = False  # a `command` in Python imports this file at each start, and `typing` is slow
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


class Checkout:
    """An import finder that corrects the others. Folders that the agent or `path` put on
    `sys.path` after `enter` were chosen on purpose, and are left alone.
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
        """For a process that was running before: its imports cannot be taken back."""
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
        """After a plain `pip install .`, later edits in `src` never reach the agent."""
        if os.sep not in inside or "-packages" not in installed:
            return
        own = join(self._root, "src", inside)
        if own.endswith(".py") and exists(own) and _text(own) != _text(installed):
            raise ImportError(
                f"{name} would be loaded from {installed}, which differs from {own}; "
                'install the project with `pip install -e`, or set path = ["src"]'
            )

    def _twin(self, folder: str) -> tuple[str, bool] | None:
        """If the folder is in another checkout: its place in this one, and whether git vouches
        for that. Without git, the sign is evalkit's configuration in the same place.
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
    """What worktrees and clones of one repository share: its git folder, or its origin."""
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
