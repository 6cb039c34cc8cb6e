"""Makes Python import the scratch copy, even if the project is installed or on PYTHONPATH."""

import os
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path

from evalkit.proof.sandbox.scratch import Scratch


def python_environment(
    origin: Path, scratch: Scratch, files: Iterable[str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """`files` are those that may be edited. PYTHONPATH comes before any installed package."""
    listed = [entry for entry in inherited.get("PYTHONPATH", "").split(os.pathsep) if entry]
    moved, copy = [str(scratch.moved(entry)) for entry in listed], scratch.root
    # A linked file may be imported by either of its names.
    paths = (each for name in files for each in (origin / name, os.path.realpath(origin / name)))
    names = dict.fromkeys(os.path.relpath(path, origin) for path in paths)
    tops = dict.fromkeys(top for name in names for top in _import_roots(copy, name))
    # What the usual roots share with an installed package is the project itself, installed.
    usual = (copy / "src", copy)
    installed = [entry for entry in sys.path if entry.endswith("-packages")]
    guessed = [
        str(top)
        for top in (*tops, *usual)
        if _shadows_nothing(top, [] if top in usual else installed)
    ]
    return {
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([*moved, *guessed])),
        # Otherwise the order of a set would look like a change in behaviour.
        "PYTHONHASHSEED": inherited.get("PYTHONHASHSEED") or "0",
        # Bytecode stays in the copy, where it is discarded with its source.
        "PYTHONPYCACHEPREFIX": "",
        "PYTHONDONTWRITEBYTECODE": "",
    }


def _import_roots(copy: Path, name: str) -> list[Path]:
    """The folders from which the file's package could be imported, the innermost first."""
    folders = [*reversed(Path(name).parents)]
    # Of the folders above the project, only the one that holds both it and the file.
    first = Path(name).parts.count("..") or 1
    inward = (Path(os.path.normpath(copy / folder)) for folder in folders[first:])
    return [*takewhile(lambda folder: not _is_package(folder), inward)][::-1]


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").exists()


def _shadows_nothing(folder: Path, installed: list[str]) -> bool:
    return folder.is_dir() and not any(
        entry.stem in sys.stdlib_module_names or PathFinder.find_spec(entry.stem, installed)
        for entry in folder.iterdir()
        if entry.suffix == ".py" or _is_package(entry)
    )
