"""A worker's side of preloading: notes what an agent imports, and imports that ahead of it.

It may be the agent's own Python, so it needs only Python 3.8.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from evalkit.adapters.python.forking import can_fork, held
from evalkit.system.channel import Message

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


class ImportRecorder:
    """An import finder that only notes what is imported. `home` holds all a fault can change."""

    def __init__(self, home: str) -> None:
        self._home, self._env = home, dict(os.environ)
        self._asked: dict[str, dict[str, str | None]] = {}
        self._patterns = _compiled_patterns()
        self._loaded: dict[str, str | None] | None = None
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """Notes an import that the project's code makes, but none that a package makes."""
        frame: Any = sys._getframe(1)
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else "<"
        if name not in self._asked and (file.startswith("<") or _is_within(file, self._home)):
            changes = _changes(self._env)
            # No start could tell that a fault had changed what a turn puts in the environment.
            if self._loaded in (None, changes):
                self._asked[name] = changes

    def note_loaded(self) -> None:
        self._loaded, self._patterns = _changes(self._env), _compiled_patterns() - self._patterns

    def plan(self) -> Message:
        places = {name: _place(sys.modules[name]) for name in self._asked if name in sys.modules}
        steps = [
            {"module": name, "place": place, "env": self._asked[name]}
            for name, place in places.items()
            if place and not _is_within(place, self._home) and not name.startswith("evalkit.")
        ]
        return {
            "steps": steps,
            "env": self._loaded,
            "patterns": sorted(self._patterns),
            "has_packages": any(_is_package(str(step["place"])) for step in steps),
        }


class Preloaded:
    """Imports a plan's modules, each in the environment that the agent had made by then.

    `unshareable` names one that loads the project's code, or holds what forks cannot share.
    """

    def __init__(self, plan: Message, home: str) -> None:
        self._plan, self._home, self._env = plan, home, dict(os.environ)
        self._read: set[str] = set()
        self._has_listed = False
        self._touched: set[str] | None = set()
        self._written: dict[str, str | None] = {}
        if plan["has_packages"]:
            sys.addaudithook(self._note_file)
        self.unshareable = self._import()
        touched, self._touched = self._touched, None
        self._files = {path: _content(path) for path in touched or ()}
        # Compiling an agent's patterns is often most of its import, and gives no state away.
        for pattern, flags in plan["patterns"]:
            re.compile(pattern, flags)
        for entry in [entry for entry in sys.path_importer_cache if entry.startswith(home)]:
            del sys.path_importer_cache[entry]

    def start(self, load: Callable[[], None], ports: list[Any] | None) -> bool:
        """Loads the agent in a fork, and says whether its packages are as this start needs them.

        `ports` are the tap's host, the port that the packages saw, and this start's port.
        """
        env, first = dict(os.environ), self._env
        if ports:
            old, new = (f"//{ports[0]}:{port}/" for port in ports[1:])
            first = {name: value.replace(old, new) for name, value in first.items()}
        differing = _changes(first)
        if differing and (self._has_listed or not self._read.isdisjoint(differing)):
            return False
        if any(_content(path) != content for path, content in self._files.items()):
            return False
        _apply(self._written)
        if ports and any(first.get(name) != self._env.get(name) for name in self._read):
            from evalkit.adapters.python import forking

            forking.move_to_port(*ports)
        if not self._plan["has_packages"]:
            load()
            return True
        try:
            load()
        except Exception:
            if _changes(env).items() <= self._plan["env"].items():
                raise
            return False
        return bool(_changes(env) == self._plan["env"])

    def _import(self) -> str | None:
        held_before = held()
        for step in self._plan["steps"]:
            name, known = step["module"], set(sys.modules)
            if name in known:
                continue
            _apply(step["env"])
            before = dict(os.environ)
            with suppress(Exception), self._noting_variables():
                importlib.import_module(name)
            self._written.update(_changes(before))
            places = [_place(sys.modules[each]) for each in set(sys.modules) - known]
            if (
                _place(sys.modules.get(name)) not in ("", step["place"])
                or any(_is_within(place, self._home) for place in places)
                or not can_fork(held_before)
            ):
                return str(name)
        return None

    @contextmanager
    def _noting_variables(self) -> Iterator[None]:
        kind: Any = type(os.environ)
        get, names = kind.__getitem__, kind.__iter__

        def noted_get(environ: Any, name: Any) -> Any:
            self._read.add(os.fsdecode(name))
            return get(environ, name)

        def noted_names(environ: Any) -> Any:
            self._has_listed = True
            return names(environ)

        kind.__getitem__, kind.__iter__ = noted_get, noted_names
        try:
            yield
        finally:
            kind.__getitem__, kind.__iter__ = get, names

    def _note_file(self, event: str, args: Any) -> None:
        if self._touched is None or event not in ("open", "os.mkdir") or isinstance(args[0], int):
            return
        if _is_within(path := os.path.abspath(os.fsdecode(args[0])), self._home):
            self._touched.add(path)


def _changes(earlier: Mapping[str, str]) -> dict[str, str | None]:
    now = dict(os.environ)
    return {name: now.get(name) for name in {*now, *earlier} if now.get(name) != earlier.get(name)}


def _apply(changes: Mapping[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _place(module: object) -> str:
    """Returns a module's file without waking a lazy module, or "" for one that is built in."""
    with suppress(Exception):
        about = object.__getattribute__(module, "__dict__")
        return str(about.get("__file__") or next(iter(about["__path__"])))
    return ""


def _is_within(path: str, home: str) -> bool:
    """Says whether a path really lies in the copy, and not behind one of its links."""
    return path.startswith(home) and os.path.realpath(path).startswith(home)


def _is_package(place: str) -> bool:
    return "-packages" in place or not place.startswith(_STANDARD_LIBRARY)


def _content(path: str) -> int | bool:
    if not os.path.isfile(path):
        return os.path.exists(path)
    with open(path, "rb") as file:
        return zlib.crc32(file.read()) + 2


def _compiled_patterns() -> set[tuple[str, int]]:
    keys = list(getattr(re, "_cache", ()))
    return {key[1:] for key in keys if key[0] is str and not re.search("[\ud800-\udfff]", key[1])}
