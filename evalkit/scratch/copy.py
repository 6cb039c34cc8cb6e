"""A throw-away copy of the project, which is put back as it was after each use."""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from itertools import takewhile
from pathlib import Path

from evalkit.core.errors import Refused
from evalkit.scratch.layout import Mirror
from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS
from evalkit.system import cleanup, git

Stamp = tuple[int, ...]
# Any change moves a folder's time away from this, even within one tick of the clock.
_LONG_AGO = (10**9, 10**9)

_OF_A_REPOSITORY = ("packed-refs", "shallow", "refs", "reftable", "info")
_OF_A_CHECKOUT = ("HEAD", "index", "sharedindex.*")
# The sections of git's settings that name a remote, or a file that may.
_REMOTES = re.compile(rb"(?ims)^[ \t]*\[(?:remote|branch|include).*?(?=^[ \t]*\[|\Z)")


class Snapshot:
    """Remembers what a folder holds, and finds what has changed without listing it all again."""

    def __init__(self, top: Path) -> None:
        self.files: dict[str, Stamp] = {}
        self.links: dict[str, str] = {}
        self.folders: dict[str, Stamp] = {}
        self._children: dict[str, set[str]] = {}
        self.note(str(top))

    def note(self, path: str) -> None:
        """Remembers a path as it is now, with all that it holds."""
        about = os.lstat(path)
        self.links.pop(path, None)
        if stat.S_ISLNK(about.st_mode):
            self.links[path] = os.readlink(path)
        elif stat.S_ISDIR(about.st_mode):
            self.settle(path)
            self._children[path] = _listed(path)
            for child in self._children[path]:
                self.note(child)
        else:
            self.files[path] = stamp_of(path)

    def settle(self, folder: str) -> None:
        """Marks a folder as unchanged, once its entries are as remembered."""
        os.utime(folder, _LONG_AGO)
        self.folders[folder] = stamp_of(folder)

    def changes(self) -> tuple[list[str], list[str]]:
        """Returns the paths that are new, gone or different, outermost first, and the folders that
        were touched.

        Nothing is named inside a folder that is itself gone or replaced.
        """
        changed: set[str] = set()
        lost: set[str] = set()
        touched = []
        for folder, stamp in self.folders.items():
            if lost and os.path.dirname(folder) in lost:
                lost.add(folder)
            elif (now := stamp_of(folder))[:2] != stamp[:2]:
                lost.add(folder)
                changed.add(folder)
            elif now != stamp:
                touched.append(folder)
                known, found = self._children[folder], _listed(folder)
                changed |= known ^ found
                changed.update(
                    name for name in found if name in self.links and self._leads_elsewhere(name)
                )
        changed.update(
            file
            for file, stamp in self.files.items()
            if stamp_of(file) != stamp and os.path.dirname(file) not in lost
        )
        return sorted(changed), touched

    def children_of(self, folder: str) -> set[str]:
        return self._children[folder]

    def _leads_elsewhere(self, link: str) -> bool:
        try:
            return os.readlink(link) != self.links[link]
        except OSError:
            return True


def stamp_of(path: str) -> Stamp:
    """Returns a file's inode, mode, size and time, or nothing if it is gone."""
    try:
        about = os.lstat(path)
    except OSError:
        return ()
    return about.st_ino, about.st_mode, about.st_size, about.st_mtime_ns


def _listed(folder: str) -> set[str]:
    return {f"{folder}/{name}" for name in os.listdir(folder) if name not in TOOL_FOLDERS}


class Scratch:
    """A copy of the project. `home` stands for `/`, and `root` is the project's place in it.

    `editable` names the files in which faults may be planted.
    """

    def __init__(self, project: Project, editable: Iterable[str] = ()) -> None:
        self._origin = project.root
        self.home = cleanup.new_folder()
        self._mirror = Mirror(project, self.home)
        self.root = self._mirror.place_of(project.root)
        try:
            self._mirror.lay_out(editable)
            self._repositories = [
                _Repository(self._mirror.place_of(folder) / ".git", *found)
                for folder in self._mirror.checkouts
                if (found := git.folders_of(folder))
            ]
            self._pristine = Snapshot(self.home)
        except BaseException:
            self.close()
            raise
        self._module_links = [Path(name) for name in self._pristine.links if name.endswith(".py")]

    def close(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        cleanup.forget_folder(self.home)

    def moved(self, name: str) -> Path:
        """Returns where a path, absolute or from the root, is in the copy.

        If it was not copied, returns the original.
        """
        real = Path(os.path.realpath(self._origin / name))
        place = self._mirror.place_of(real)
        is_copied = real.is_relative_to(self._origin) or os.path.realpath(place) == str(place)
        return place if is_copied and (place.exists() or not real.exists()) else real

    @contextmanager
    def patched(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Gives some files new contents.

        Afterwards it undoes that, and whatever a build or the agent wrote.
        """
        try:
            for name, content in files.items():
                path = self.moved(name)
                if str(path) not in self._pristine.files:
                    message = "this is a dependency or a cache: it is not copied"
                    raise Refused.at(name, None, f"{message}, so no fault can be planted in it")
                mode = path.stat().st_mode
                self._remove(path)
                path.write_bytes(content)
                path.chmod(mode)
            yield
        finally:
            self._restore()
            for repository in self._repositories:
                repository.restore()

    def _restore(self) -> None:
        changed, touched = self._pristine.changes()
        for name in changed:
            self._remove(Path(name))
            self._lay_again(name)
        for folder in {*touched, *map(os.path.dirname, changed)} & self._pristine.folders.keys():
            self._pristine.settle(folder)

    def _lay_again(self, name: str) -> None:
        pristine = self._pristine
        if name in pristine.links:
            os.symlink(pristine.links[name], name)
        elif name in pristine.folders:
            os.mkdir(name)
            for child in pristine.children_of(name):
                self._lay_again(child)
            pristine.settle(name)
        elif name in pristine.files:
            with suppress(FileNotFoundError):
                shutil.copy2(self._mirror.original_of(Path(name)), name)
            pristine.files[name] = stamp_of(name)

    def _remove(self, path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
            path.chmod(0o700)
            shutil.rmtree(path, ignore_errors=True)
            return
        path.unlink(missing_ok=True)
        # Python trusts bytecode whose source has the same size and second, as a mutant's may.
        for module in (path, *self._module_links):
            cache = module.with_name("__pycache__")
            if module.suffix == ".py" and cache.is_dir():
                for name in os.listdir(cache):
                    if name.startswith(f"{module.stem}."):
                        (cache / name).unlink(missing_ok=True)


class _Repository:
    """A repository of the copy's own, with no remotes. It only reads the original's objects."""

    def __init__(self, folder: Path, own: Path, shared: Path) -> None:
        self._folder, self._own, self._shared = folder, own, shared
        self._lay_out()

    def restore(self) -> None:
        if self._pristine.changes()[0]:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._lay_out()

    def _lay_out(self) -> None:
        folder = self._folder
        (folder / "objects/info").mkdir(parents=True)
        objects = os.fsencode(self._shared / "objects")
        (folder / "objects/info/alternates").write_bytes(objects + b"\n")
        for source, patterns in ((self._shared, _OF_A_REPOSITORY), (self._own, _OF_A_CHECKOUT)):
            for path in (path for pattern in patterns for path in source.glob(pattern)):
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, folder / path.name)
        # A submodule's settings name its checkout, and those of a worktree's owner may be bare.
        own = b"\n[core]\n\tbare = false\n\tworktree = ..\n"
        original = self._shared / "config"
        settings = original.read_bytes() if original.is_file() else b""
        (folder / "config").write_bytes(_REMOTES.sub(b"", settings) + own)
        self._pristine = Snapshot(folder)


def copy_environment(
    origin: Path, scratch: Scratch, files: Iterable[str], inherited: Mapping[str, str]
) -> dict[str, str]:
    """Returns the variables that keep git and Python's imports inside the copy.

    That holds even if the project is installed. `files` are those that may be edited.
    """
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
        cleanup.COPY_VARIABLE: str(scratch.home),
        "GIT_CEILING_DIRECTORIES": str(scratch.home.parent),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys([*moved, *guessed])),
        # Otherwise the order of a set would look like a change in behaviour.
        "PYTHONHASHSEED": inherited.get("PYTHONHASHSEED") or "0",
        # Bytecode stays in the copy, where it is discarded with its source.
        "PYTHONPYCACHEPREFIX": "",
        "PYTHONDONTWRITEBYTECODE": "",
    }


def _import_roots(copy: Path, name: str) -> list[Path]:
    """Returns the folders from which a file's package could be imported, the innermost first."""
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
