"""Finds a project's files: those that settings name, that git ignores, or outside its root."""

import fnmatch
import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalkit.core.errors import Refused
from evalkit.core.formats import digest
from evalkit.core.wording import show
from evalkit.suite.config import Project
from evalkit.system import git

TOOL_FOLDERS = frozenset(
    {".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"}
)

MANY_FILES = 1000
_SAMPLE = 200
_CODE = re.compile(r"\.(?:pyw?|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|c|cc|cpp|sh)")

_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH")


def is_dependency_folder(folder: Path) -> bool:
    return folder.name == "node_modules" or any(
        os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta")
    )


def walk(
    folder: Path,
    *,
    is_wary: bool = False,
    with_linked_folders: bool = False,
    skipping: Callable[[Path], bool] = lambda folder: False,
) -> Iterator[Path]:
    """Yields every file under a folder, in a stable order, but for dependencies and caches.

    With `is_wary` it enters no link and passes over what it may not read, as git does.
    """
    visited = set()
    on_error = None if is_wary else _raise
    for parent, folders, names in os.walk(folder, followlinks=not is_wary, onerror=on_error):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        here = Path(parent)
        folders[:] = sorted(
            name for name in folders if not (is_foreign(here / name) or skipping(here / name))
        )
        if with_linked_folders:
            names += [name for name in folders if (here / name).is_symlink()]
        yield from (here / name for name in sorted(names))


def unignored_files(root: Path, *, with_linked_folders: bool = False) -> list[str]:
    """Returns the names of the files that git does not ignore, or all outside a repository.

    To git, a link to a folder is always a file.
    """
    listed = git.entries(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if not listed:
        files = walk(root, is_wary=True, with_linked_folders=with_linked_folders)
        return [file.relative_to(root).as_posix() for file in files]
    names = []
    for name in sorted(set(listed)):
        path = os.path.join(root, name)
        if os.path.isdir(path) and not os.path.islink(path):  # a repository of its own
            inner = unignored_files(Path(path)) if os.path.exists(f"{path}/.git") else []
            names += [f"{name.rstrip('/')}/{each}" for each in inner]
        elif os.path.lexists(path):
            names.append(name)
    return names


def expand(root: Path, pattern: str) -> list[Path]:
    """Returns the files that one file, folder or glob stands for."""
    if os.path.exists(root / pattern):
        matches = [root / pattern]
    else:
        named = set(Path(pattern).parts)
        matches = [
            root / match
            for match in sorted(glob.glob(pattern, root_dir=root, recursive=True))
            if not any(
                is_foreign(root / folder) and folder.name not in named
                for folder in (Path(match), *Path(match).parents[:-1])
            )
        ]
    files = (file for match in matches for file in (walk(match) if match.is_dir() else [match]))
    return list(dict.fromkeys(Path(os.path.normpath(file)) for file in files if file.is_file()))


def source_files(project: Project) -> list[Path]:
    """Returns the agent's code and prompts. Cases, probes and reports are never among them."""
    config = project.config
    ours = [project.root / folder for folder in (config.cases, config.probes, config.reports)]
    matches = {pattern: expand(project.root, pattern) for pattern in config.sources}
    if empty := [pattern for pattern, files in matches.items() if not files]:
        raise Refused(
            project.file.problem(("sources",), f"sources: {show(pattern)} matches no file")
            for pattern in empty
        )
    found = {file for files in matches.values() for file in files}
    return sorted(file for file in found if not any(map(file.is_relative_to, ours)))


def relative_name(project: Project, path: Path) -> str:
    """Returns a path from the root, through `..` if need be, so that all checkouts agree."""
    return os.path.relpath(path, project.root)


def files_digest(project: Project, files: Iterable[Path]) -> str:
    return digest([(project.name_of(file), file_digest(file)) for file in files])


def file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_foreign(folder: Path) -> bool:
    return folder.name in TOOL_FOLDERS or is_dependency_folder(folder)


def _raise(error: OSError) -> None:
    raise error


class PathPatterns:
    """Matches paths as .gitignore does: a pattern without a slash matches at any depth."""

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
    """Returns the outermost paths that git ignores.

    A folder with many ignored files, and no tracked code, counts as one ignored path.
    """
    flags = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    names = {name.rstrip("/") for name in git.entries(folder, "ls-files", *flags)} - {"."}
    for parent, size in Counter(name.rpartition("/")[0] for name in names).items():
        if parent and size > MANY_FILES and parent not in names:
            rest = (
                each for each in _listed(folder / parent) if f"{parent}/{each.name}" not in names
            )
            if all(each.is_file() and not is_code(each.name) for each in rest):
                names.add(parent)
    return {f"{folder}/{name}" for name in names if name.rpartition("/")[0] not in names}


def entries_under(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Yields a folder's entries, the nearest first, and reads only as far as is asked."""
    waiting = [folder]
    for each in waiting:
        for entry in _listed(each):
            yield entry
            if entry.is_dir(follow_symlinks=False):
                waiting.append(entry.path)


def holds_code(folder: Path | str) -> bool:
    """Says, from a sample, whether a folder is code. One script beside a data set is not enough."""
    sample = islice(entries_under(folder), _SAMPLE)
    files = [entry.name for entry in sample if not entry.is_dir(follow_symlinks=False)]
    return sum(map(is_code, files)) * 10 > len(files)


def own_files(project: Project) -> Iterator[Path]:
    """Yields the files under the root, but for excluded ones and large folders of ignored data."""
    ignored, excluded = ignored_in(project.root), PathPatterns(project.root, project.config.exclude)

    def is_data(folder: Path) -> bool:
        return folder in excluded or (
            str(folder) in ignored
            and any(islice(entries_under(folder), MANY_FILES, None))
            and not holds_code(folder)
        )

    return walk(project.root, is_wary=True, skipping=is_data)


def _listed(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry for entry in entries if entry.name not in TOOL_FOLDERS)


def named_places(project: Project) -> list[Path]:
    """Returns the files and folders that `sources` and the adapters name, wherever they lie."""
    root, names = project.root, list(project.config.sources)
    for table in project.config.adapters.values():
        names += _setting_texts(table.get("path"), table.get("system"), table.get("tools"))
        env = table["env"] if isinstance(table.get("env"), dict) else {}
        names += os.pathsep.join(_setting_texts(*map(env.get, _SEARCH_PATHS))).split(os.pathsep)
        # A program named by its absolute path is installed, and no part of the project.
        words = _setting_texts(table.get("run"), table.get("start"))
        names += [word for word in words if word.startswith("..") and os.path.isfile(root / word)]
    places: list[Path] = []
    for name in filter(None, names):
        places += [root / name] if os.path.exists(root / name) else expand(root, name)
    return [*dict.fromkeys(Path(os.path.normpath(place)) for place in places)]


def outside_files(project: Project) -> set[Path]:
    """Returns the real paths of the files outside the root that settings or links lead to."""
    root = project.root
    waiting = [*named_places(project), *_links(root, _names(root))]
    for folder in (root, *root.parents) if (root / "package.json").exists() else [root]:
        waiting += workspace_links(folder / "node_modules")
    # A link to Python code counts even if git ignores it; one to data does not.
    waiting += [each for each in root.iterdir() if each.is_symlink() and any(each.glob("*.py"))]
    seen = {root, project.reports.resolve()}
    found: set[Path] = set()
    while waiting:
        real = Path(os.path.realpath(waiting.pop()))
        if real in seen or real.is_relative_to(root) or is_installed(real, root):
            continue
        seen.add(real)
        if os.path.isdir(real):
            names = _names(real)
            found.update(real / name for name in names)
            found.update(file for file in walk(real, is_wary=True) if file.suffix == ".py")
            waiting += _links(real, names)
        elif os.path.isfile(real):
            found.add(real)
    ours = (root, project.reports.resolve())
    return {file for file in found if not any(map(file.is_relative_to, ours))}


def is_installed(path: Path, root: Path) -> bool:
    """Says whether a path lies in a folder of dependencies, or a cache, that the root is not in."""
    return any(is_foreign(each) for each in (path, *path.parents) if not root.is_relative_to(each))


def workspace_links(modules: Path) -> list[Path]:
    """Returns the packages in a `node_modules` that are links to a monorepo's own code."""
    return [
        package
        for package in (*modules.glob("[!.@]*"), *modules.glob("@*/*"))
        if package.is_symlink() and "node_modules" not in Path(os.path.realpath(package)).parts
    ]


def _names(folder: Path) -> list[str]:
    names = unignored_files(folder, with_linked_folders=True)
    return [name for name in names if TOOL_FOLDERS.isdisjoint(name.split("/"))]


def _links(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if os.path.islink(os.path.join(folder, name))]


def _setting_texts(*values: object) -> Iterator[str]:
    """Yields the texts among settings, whose types have not been checked yet."""
    for value in values:
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) and "\0" not in each:
                yield os.path.expandvars(each)


def code_files(project: Project) -> Iterator[Path]:
    """Yields every file of code that the agent might load, inside the root or outside it."""
    files = (*own_files(project), *sorted(outside_files(project)))
    return (file for file in files if is_code(file) and file.is_file())
