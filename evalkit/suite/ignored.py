"""Tells a project's code from the data that lies beside it, without reading through the data."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS, walk
from evalkit.system import git

CROWD = 1000
_SAMPLE = 200
_CODE = re.compile(r"\.(?:pyw?|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|c|cc|cpp|sh)")


class Patterns:
    """As in a `.gitignore`, one without a slash matches a name at any depth."""

    def __init__(self, root: Path, patterns: Sequence[str]) -> None:
        self._root, expressions = root, []
        for pattern in patterns:
            bare = pattern.rstrip("/")
            path = os.path.normpath(re.sub(r"^/|^\*\*/|/\*\*?$", "", bare))
            anywhere = "/" not in bare or bare.startswith("**/")
            for form in {path, path.replace("/**/", "/")}:
                expressions.append(("(?:.*/)?" if anywhere else "") + fnmatch.translate(form))
        self._expression = re.compile("|".join(expressions)) if expressions else None

    def __contains__(self, path: Path | str) -> bool:
        return bool(self._expression and self._expression.match(os.path.relpath(path, self._root)))


def is_code(file: Path | str) -> bool:
    return bool(_CODE.fullmatch(os.path.splitext(file)[1]))


def ignored_in(folder: Path) -> set[str]:
    """The outermost paths that git ignores. A crowd beside a mere `.gitkeep` is its folder."""
    flags = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = {name.rstrip("/") for name in (git.ask(folder, "ls-files", *flags) or "").split("\0")}
    names -= {"", "."}
    for parent, size in Counter(name.rpartition("/")[0] for name in names).items():
        if parent and size > CROWD and parent not in names:
            rest = (
                each for each in _listed(folder / parent) if f"{parent}/{each.name}" not in names
            )
            if all(each.is_file() and not is_code(each.name) for each in rest):
                names.add(parent)
    return {f"{folder}/{name}" for name in names if name.rpartition("/")[0] not in names}


def entries_under(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """The nearest first, and read only as far as they are asked for."""
    waiting = [folder]
    for each in waiting:
        for entry in _listed(each):
            yield entry
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)


def holds_code(folder: Path | str) -> bool:
    """Going by a sample. A script beside a data set does not make it code."""
    sample = islice(entries_under(folder), _SAMPLE)
    files = [entry.name for entry in sample if not entry.is_dir(follow_symlinks=False)]
    return sum(map(is_code, files)) * 10 > len(files)


def own_files(project: Project) -> Iterator[Path]:
    """The files under the root, less what is excluded and large folders of ignored data."""
    ignored, excluded = ignored_in(project.root), Patterns(project.root, project.config.exclude)

    def is_data(folder: Path) -> bool:
        return folder in excluded or (
            str(folder) in ignored
            and any(islice(entries_under(folder), CROWD, None))
            and not holds_code(folder)
        )

    return walk(project.root, is_wary=True, skipping=is_data)


def _listed(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if entry.name not in TOOL_FOLDERS)
