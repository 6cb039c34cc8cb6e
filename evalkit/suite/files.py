"""Expands the files, folders and globs that settings name."""

import glob
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from evalkit.model.digest import digest
from evalkit.model.errors import Refused
from evalkit.model.wording import show
from evalkit.suite.config import Project
from evalkit.system import git

TOOL_FOLDERS = frozenset(
    {".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"}
)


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
    """Every file under a folder, in a stable order, less dependencies and tools' caches.

    A wary walk, like git's, enters no link and passes over what it may not read.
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
    """The names of all files that git does not ignore; outside a repository, those of `walk`.

    To git, a link to a folder is always a file.
    """
    listed = git.ask(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if not listed:
        files = walk(root, is_wary=True, with_linked_folders=with_linked_folders)
        return [file.relative_to(root).as_posix() for file in files]
    names = []
    for name in sorted(set(listed.split("\0")[:-1])):
        path = os.path.join(root, name)
        if os.path.isdir(path) and not os.path.islink(path):  # a repository of its own
            inner = unignored_files(Path(path)) if os.path.exists(f"{path}/.git") else []
            names += [f"{name.rstrip('/')}/{each}" for each in inner]
        elif os.path.lexists(path):
            names.append(name)
    return names


def expand(root: Path, pattern: str) -> list[Path]:
    """The files that one file, folder or glob stands for."""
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
    """The production code and prompts. Cases, probes and reports are never part of them."""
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
    """From the root, through `..` if need be, so that it is the same in every checkout."""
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
