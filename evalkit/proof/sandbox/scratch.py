"""A throw-away copy of the project, in which faults are planted.

`env` is what a process in the copy needs.
"""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit.adapters.python import copy_on_write
from evalkit.core.errors import Refused
from evalkit.proof.sandbox.mirror import Mirror
from evalkit.proof.sandbox.snapshot import Snapshot, stamp_of
from evalkit.suite.config import Project
from evalkit.system import cleanup, git

_MOST_WATCHED = 200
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
            self.env = self._guard_data()
            self._pristine = Snapshot(self.home)
        except BaseException:
            self.close()
            raise
        self._module_links = [Path(name) for name in self._pristine.links if name.endswith(".py")]
        self._originals = {name: stamp_of(name) for name in self._linked[:_MOST_WATCHED]}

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
            self._check_originals()
            for repository in self._repositories:
                repository.restore()

    def _guard_data(self) -> dict[str, str]:
        self._linked = self._mirror.data.linked
        if not self._linked:
            return {}
        listing = self.home / ".linked-data"
        listing.write_bytes(os.fsencode("\0".join(self._linked)))
        return {copy_on_write.VARIABLE: str(listing)}

    def _restore(self) -> None:
        changed, touched = self._pristine.changes()
        for name in changed:
            was_copied_up = self._leads_to_data(name) and not os.path.islink(name)
            was_copied_up &= os.path.exists(name)
            self._remove(Path(name))
            self._lay_again(name)
            if was_copied_up:  # it will be written again, so it stays a copy
                with suppress(OSError):
                    copy_on_write.copy_up(name)
                self._pristine.note(name)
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

    def _leads_to_data(self, name: str) -> bool:
        target = self._pristine.links.get(name)
        return target is not None and any(
            f"{target}/".startswith(f"{each}/") for each in self._linked
        )

    def _check_originals(self) -> None:
        """Only a warning, since another program of the user's may be the writer."""
        for name in [name for name, was in self._originals.items() if stamp_of(name) != was]:
            del self._originals[name]
            logging.getLogger("evalkit").warning(
                "%s changed, and is too large to have been copied. If the agent or the build "
                "writes to it, faults reach the original: list it in the setting always_copy.",
                os.path.relpath(name, self._origin),
            )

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
    """A repository of the copy's own, which reads the original's objects and never writes them."""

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
        with (folder / "config").open("a") as config:
            config.write("\n[core]\n\tbare = false\n\tworktree = ..\n")
        self._pristine = Snapshot(folder)
