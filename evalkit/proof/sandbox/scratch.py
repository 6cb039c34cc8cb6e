"""A throw-away copy of the project, in which faults are planted."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit.model.errors import Refused
from evalkit.proof.sandbox.mirror import Mirror
from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS
from evalkit.system import cleanup, git

Stamp = tuple[int, ...] | str
"""A file's identity, size, time and mode, or where a link leads."""
_FOLDER: Stamp = ()
_OF_A_REPOSITORY = ("packed-refs", "shallow", "refs", "reftable", "info", "config")
_OF_A_CHECKOUT = ("HEAD", "index", "sharedindex.*")


class Scratch:
    """`home` stands for `/`. `editable` names the files in which faults may be planted."""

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
            self._pristine = dict(_stamps(self.home))
        except BaseException:
            self.close()
            raise
        self._module_links = [
            Path(name)
            for name, stamp in self._pristine.items()
            if isinstance(stamp, str) and name.endswith(".py")
        ]

    def close(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        cleanup.forget_folder(self.home)

    def moved(self, name: str) -> Path:
        """Where a path, absolute or from the root, is in the copy. If it is not, the original."""
        real = Path(os.path.realpath(self._origin / name))
        place = self._mirror.place_of(real)
        is_copied = real.is_relative_to(self._origin) or os.path.realpath(place) == str(place)
        return place if is_copied and (place.exists() or not real.exists()) else real

    @contextmanager
    def patched(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Afterwards the copy is pristine again, whatever a build or the agent wrote in it."""
        try:
            for name, content in files.items():
                path = self.moved(name)
                if str(path) not in self._pristine:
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
        now = dict(_stamps(self.home))
        if now == self._pristine:
            return
        # Backwards, and before any link is laid again, so that nothing is removed through one.
        for name, stamp in reversed(now.items()):
            if self._pristine.get(name) != stamp:
                self._remove(Path(name))
        for name, stamp in self._pristine.items():
            if now.get(name) == stamp or os.path.lexists(name):
                continue
            if isinstance(stamp, str):
                os.symlink(stamp, name)
            elif stamp == _FOLDER:
                os.mkdir(name)
            else:
                with suppress(FileNotFoundError):
                    shutil.copy2(self._mirror.original_of(Path(name)), name)
        self._pristine = dict(_stamps(self.home))

    def _remove(self, path: Path) -> None:
        if path.is_dir() and not path.is_symlink():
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
    """A repository of the copy's own, which reads the original's objects and never writes them."""

    def __init__(self, folder: Path, own: Path, shared: Path) -> None:
        self._folder, self._own, self._shared = folder, own, shared
        self._lay_out()

    def restore(self) -> None:
        if not self._folder.is_dir() or dict(_stamps(self._folder)) != self._pristine:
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
        with (folder / "config").open("a") as config:
            config.write("\n[core]\n\tbare = false\n\tworktree = ..\n")
        self._pristine = dict(_stamps(folder))


def _stamps(folder: Path | str) -> Iterator[tuple[str, Stamp]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in TOOL_FOLDERS:
                continue
            about = entry.stat(follow_symlinks=False)
            if stat.S_ISDIR(about.st_mode):
                yield entry.path, _FOLDER
                yield from _stamps(entry.path)
            elif stat.S_ISLNK(about.st_mode):
                yield entry.path, os.readlink(entry.path)
            else:
                yield entry.path, (about.st_ino, about.st_size, about.st_mtime_ns, about.st_mode)
