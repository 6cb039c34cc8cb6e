"""What the agent loads from outside the project's root: through its settings, or through links."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS, expand, is_foreign, unignored_files, walk

_SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH")


def named_places(project: Project) -> list[Path]:
    """The files and folders that `sources` and the adapters name, inside the root or not."""
    root, names = project.root, list(project.config.sources)
    for table in project.config.adapters.values():
        names += _texts(table.get("path"), table.get("system"), table.get("tools"))
        env = table["env"] if isinstance(table.get("env"), dict) else {}
        names += os.pathsep.join(_texts(*map(env.get, _SEARCH_PATHS))).split(os.pathsep)
        # A program named by its absolute path is installed, and no part of the project.
        words = _texts(table.get("run"), table.get("start"))
        names += [word for word in words if word.startswith("..") and os.path.isfile(root / word)]
    places: list[Path] = []
    for name in filter(None, names):
        places += [root / name] if os.path.exists(root / name) else expand(root, name)
    return [*dict.fromkeys(Path(os.path.normpath(place)) for place in places)]


def outside_files(project: Project) -> set[Path]:
    """The files in named places and behind links, by their real paths. Dependencies are not."""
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
    """Whether it is, or lies in, a folder of dependencies or a cache that the root is not in."""
    return any(is_foreign(each) for each in (path, *path.parents) if not root.is_relative_to(each))


def workspace_links(modules: Path) -> list[Path]:
    """The packages in a `node_modules` that are links to a monorepo's own code."""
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


def _texts(*values: object) -> Iterator[str]:
    """The adapters' tables have not been checked yet, so a value may be of any type."""
    for value in values:
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) and "\0" not in each:
                yield os.path.expandvars(each)
