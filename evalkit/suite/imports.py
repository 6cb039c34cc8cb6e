"""Finds the project's files that an agent loads, by following its imports and paths."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from evalkit.core.errors import Refused
from evalkit.suite.files import expand, is_foreign, unignored_files
from evalkit.syntax.code.lexing import PYTHON_SUFFIXES, SCRIPT_SUFFIXES
from evalkit.syntax.code.references import UNKNOWN, References, references, what_runs
from evalkit.syntax.text_files import read_text

PROMPT_SUFFIXES = (".md", ".txt", ".prompt", ".prompty", ".jinja", ".jinja2", ".j2", ".tmpl")
CODE_SUFFIXES = (*PYTHON_SUFFIXES, *SCRIPT_SUFFIXES, ".rb", ".php", ".sh")

_MOST_FILES = 2000
_MOST_BYTES = 2**20
_ASIDE = re.compile(r"(?:^|/)(?:(?:tests?|__tests__|docs?|examples?)/|test_)|[._](?:test|spec)\.")
_MANUAL = re.compile(
    r"(?:^|/)(?:docs?/.*\.(?:mdx?|rst|txt)$|README|CHANGELOG|LICENSE|CONTRIBUTING|requirements)"
)
_PATH_IN_DATA = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.\w+")
_SCRIPT_ENDINGS = ("", *SCRIPT_SUFFIXES, ".json", ".rb", *(f"/index{s}" for s in SCRIPT_SUFFIXES))


class AgentFiles:
    """Follows the agent of one adapter's table. No file under `apart` is entered."""

    def __init__(self, root: Path, adapter: Mapping[str, Any], apart: Iterable[Path] = ()) -> None:
        self._root, self._apart = root, list(apart)
        self._folders = [root / name for name in (*_texts(adapter.get("path")), ".", "src")]
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._is_foreign = cache(is_foreign)
        for name in unignored_files(root) if root.is_dir() else ():
            self._by_name[name.rpartition("/")[2]].append(name)
        self._texts: dict[Path, str] = {}
        self._references: dict[Path, References] = {}
        self._words: set[str] = set()
        words = [*_texts(adapter.get("run")), *_texts(adapter.get("start"))]
        named = [*words, *_texts(adapter.get("system")), *_texts(adapter.get("tools"))]
        self._programs = [root / word for word in named if os.path.isfile(root / word)]
        modules = [word for word in words if ":" in word] + _texts(adapter.get("target"))
        for flag, word in pairwise(words):
            if flag == "-m":
                self._programs += list(self._module(f"{word}.__main__", root))[-1:]
                modules.append(word)
        self._folders += [program.parent for program in self._programs]
        imported = (file for name in modules for file in self._module(name.split(":")[0], root))
        self.entries = [*self._programs, *imported]

    def loaded(self, starts: Sequence[Path]) -> dict[Path, str]:
        """Returns each file reached from `starts`, with the part of its text that runs."""
        waiting, seen = set(starts), set()
        while waiting:
            for file in sorted(waiting):
                self._read(file)
            seen |= waiting
            # A later file may supply the word that completes an earlier one's path.
            reached = {each for file in self._references for each in self._reached(file)}
            waiting = {Path(os.path.normpath(file)) for file in reached} - seen
        # What the agent writes, such as a log or a cache, holds the inputs for a good reason.
        written = {
            each
            for file, found in self._references.items()
            for path in found.written
            for each in self._named(path, file)
            if each.suffix not in CODE_SUFFIXES
        }
        return {file: text for file, text in sorted(self._texts.items()) if file not in written}

    def _read(self, file: Path) -> None:
        file = Path(os.path.normpath(file))
        if not self._is_own(file) or len(self._texts) >= _MOST_FILES:
            return
        with suppress(Refused, OSError):
            if file.stat().st_size > _MOST_BYTES:
                return
            text, is_main = read_text(file, file.name), file in self._programs
            if file.suffix in CODE_SUFFIXES:
                found = references(file.name, text, is_main)
                text = what_runs(file.name, text, is_main)
                if file.suffix == ".sh":
                    found.paths |= set(_PATH_IN_DATA.findall(text))
            else:
                paths = _PATH_IN_DATA.findall(text) if file.suffix not in (".md", ".txt") else []
                found = References(paths={path for path in paths if path.endswith(PROMPT_SUFFIXES)})
            self._texts[file], self._references[file] = text, found
            self._words |= found.words

    def _is_own(self, file: Path) -> bool:
        if not file.is_relative_to(self._root) or not os.path.isfile(file):
            return False
        inside, real = file.relative_to(self._root), file.resolve()
        if _MANUAL.search(inside.as_posix()) and file.suffix not in CODE_SUFFIXES:
            return False
        return not (
            any(file.is_relative_to(each) or real.is_relative_to(each) for each in self._apart)
            or any(self._is_foreign(self._root / folder) for folder in inside.parents[:-1])
        )

    def _reached(self, file: Path) -> Iterator[Path]:
        found = self._references[file]
        for name in found.imports:
            is_python = file.suffix in PYTHON_SUFFIXES
            yield from self._module(name, file.parent) if is_python else self._script(name, file)
        found.imports = set()
        for path in found.paths:
            yield from self._named(path, file)
        found.paths = {path for path in found.paths if UNKNOWN in path.rpartition("/")[2]}

    def _module(self, name: str, here: Path) -> Iterator[Path]:
        """Yields the files of a module and of the packages around it.

        Its last part may be only a name in a module.
        """
        parts = [part for part in name.split(".") if part]
        if level := len(name) - len(name.lstrip(".")):
            folders = [Path(os.path.normpath(here.joinpath(*[".."] * (level - 1))))]
            yield folders[0] / "__init__.py"
        elif parts[:1] == ["*"] and parts[1:]:  # as in f"{__package__}.{name}"
            folders, parts = [here], parts[1:]
        elif parts and re.fullmatch(r"\w+", parts[0]):
            beside = [] if (here / "__init__.py").exists() else [here]
            folders = [*self._folders, *beside, *self._added_folders(parts[0])]
        else:
            return
        for folder in folders:
            stems = ["/".join(parts[: end + 1]) for end in range(len(parts))]
            patterns = [stem + end for stem in stems for end in ("/__init__.py", ".py")]
            if files := [file for pattern in patterns for file in _matches(folder, pattern)]:
                yield from files
                return

    def _added_folders(self, top: str) -> Iterator[Path]:
        """Yields the folders of a module that is installed from the project, or put on sys.path."""
        for name in self._ending_in(f"{top}.py") + self._ending_in(f"{top}/__init__.py"):
            folder = (self._root / name.removesuffix("/__init__.py")).parent
            is_named = any(word.rstrip("/").split("/")[-1] == folder.name for word in self._words)
            is_installed = folder.name == "src" or (folder / "pyproject.toml").exists()
            if (is_named or is_installed) and not (folder / "__init__.py").exists():
                yield folder

    def _script(self, name: str, file: Path) -> list[Path]:
        if name.startswith(("@/", "~/", "#")):
            folders, name = self._folders, name.lstrip("@~#/")
        elif name.startswith(".") or file.suffix not in SCRIPT_SUFFIXES:
            folders = [file.parent]
        else:
            return []
        # TypeScript imports a module by the name that it will have once it is compiled.
        patterns = [*(name + end for end in _SCRIPT_ENDINGS), re.sub(r"js(x?)$", r"ts\1", name)]
        found = (_matches(folder, pattern) for folder in folders for pattern in patterns)
        return next(filter(None, found), [])

    def _named(self, path: str, file: Path) -> list[Path]:
        parts = [part for part in path.split("/") if part not in ("", ".")]
        while parts[1:] and parts[0] in (UNKNOWN, ".."):
            del parts[0]
        path = "/".join(parts)
        pattern = re.sub(f"{UNKNOWN}+", "*", path)
        if "://" in path or not re.search(r"\w", pattern):
            return []
        folders = [folder for folder in file.parents if folder.is_relative_to(self._root)]
        if "*" not in pattern:
            names = self._ending_in(path, with_aside=True)
            near = [at / path for at in folders if any(at / path == self._root / n for n in names)]
            far = self._ending_in(path) if "." in path else []
            return (near[:1] if "." in path or "/" in path else []) or [self._root / n for n in far]
        if not re.search(r"\w/|\.\w+$", pattern):
            return []
        has_folder = bool(re.match(r"[^*]+/", pattern))
        found = (_matches(at, pattern) for at in (folders if has_folder else folders[:1]))
        files = next(filter(None, found), [])
        if UNKNOWN in parts[-1]:
            ending = parts[-1].rpartition(UNKNOWN)[2]
            spelt = [each for each in files if {each.stem, each.name} & self._words]
            if not has_folder and re.fullmatch(r"\.\w+", ending):
                names = [n for word in self._words for n in self._ending_in(word + ending)]
                spelt += [self._root / name for name in names]
            files = spelt or (files if has_folder else [])
        names = [os.path.relpath(each, self._root) for each in files]
        return [self._root / name for name in names if name in self._ending_in(name)]

    def _ending_in(self, path: str, with_aside: bool = False) -> list[str]:
        """Returns the unignored files whose paths end so.

        Tests and examples count only if asked for.
        """
        names = self._by_name.get(path.rpartition("/")[2], ())
        return [
            name
            for name in names
            if f"/{name}".endswith(f"/{path}") and (with_aside or not _ASIDE.search(name))
        ]


def _matches(folder: Path, pattern: str) -> list[Path]:
    if "*" not in pattern:
        return [folder / pattern] if os.path.isfile(folder / pattern) else []
    with suppress(OSError, ValueError):
        return [file for file in expand(folder, pattern) if "**" in pattern or file.match(pattern)]
    return []


def _texts(setting: Any) -> list[str]:
    values = setting if isinstance(setting, list) else [setting]
    return [value for value in values if isinstance(value, str)]


def module_file(module: str, folders: Iterable[Path]) -> Path | None:
    """Returns the file of a Python module, from the first of the folders that has it."""
    stem = module.replace(".", "/")
    files = (folder / f"{stem}{end}" for folder in folders for end in (".py", "/__init__.py"))
    return next((file for file in files if os.path.isfile(file)), None)
