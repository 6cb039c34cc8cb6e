"""A throw-away copy of the project, in which faults are planted."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from evalkit.model.errors import Refused
from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS, is_dependency_folder
from evalkit.system import cleanup

Stamp = tuple[int, int, int, int]
_FOLDER: Stamp = (0, 0, 0, 0)


class Scratch:
    """Dependency folders are linked. All else is copied, so nothing can write to the original."""

    def __init__(self, project: Project) -> None:
        self._origin = project.root
        self._runs = project.reports / "runs"
        self._home = cleanup.new_folder()
        self.root = self._home / (project.root.name or "project")
        self._module_links: set[Path] = set()
        try:
            self._copy(self._origin, self.root)
            self._borrow_git()
            self._link_neighbours(project.file.text)
            self._pristine = dict(self._stamps(str(self.root)))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        shutil.rmtree(self._home, ignore_errors=True)
        cleanup.forget_folder(self._home)

    @contextmanager
    def patched(self, files: Mapping[str, bytes]) -> Iterator[None]:
        """Afterwards the copy is pristine again, whatever a build or the agent wrote in it."""
        try:
            for name, content in files.items():
                path = (self.root / name).resolve()
                if str(path) not in self._pristine:
                    message = (
                        "this is a dependency, a cache or outside the project: it is not copied"
                    )
                    raise Refused.at(name, None, f"{message}, so no fault can be planted in it")
                mode = path.stat().st_mode
                self._remove(path)
                path.write_bytes(content)
                path.chmod(mode)
            yield
        finally:
            self._restore()

    def _restore(self) -> None:
        now = dict(self._stamps(str(self.root)))
        if now == self._pristine:
            return
        for name, stamp in now.items():
            if self._pristine.get(name) != stamp:
                self._remove(Path(name))
        for name, stamp in self._pristine.items():
            if now.get(name) != stamp and not os.path.lexists(name):
                self._copy(self._origin / Path(name).relative_to(self.root), Path(name))
        self._pristine = dict(self._stamps(str(self.root)))

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_symlink():
            real = Path(os.path.realpath(source))
            if real.is_relative_to(self._origin):
                target.symlink_to(self.root / real.relative_to(self._origin))
                if target.suffix == ".py":
                    self._module_links.add(target)
            elif real.is_file():
                shutil.copy2(real, target)
            else:
                target.symlink_to(real)
        elif source.is_file():
            shutil.copy2(source, target)
        elif source.is_dir() and source != self._origin and is_dependency_folder(source):
            target.symlink_to(source)
        elif source.is_dir():
            target.mkdir()
            for child in source.iterdir():
                if child.name not in TOOL_FOLDERS and child not in (self._runs, self._home):
                    with suppress(FileNotFoundError):  # such as another command's draft
                        self._copy(child, target / child.name)

    def _borrow_git(self) -> None:
        """A repository of its own, which reads the original's objects and never writes them."""
        source, target = self._origin / ".git", self.root / ".git"
        if not (source / "objects").is_dir():
            return
        (target / "objects/info").mkdir(parents=True)
        (target / "objects/info/alternates").write_bytes(os.fsencode(source / "objects") + b"\n")
        for name in (
            "HEAD",
            "index",
            "packed-refs",
            "shallow",
            "refs",
            "reftable",
            "info",
            "config",
        ):
            self._copy(source / name, target / name)

    def _link_neighbours(self, settings: str) -> None:
        """What the settings reach through `..`, and Node's packages from further up."""
        neighbours = [
            self._origin.parent / name for name in re.findall(r"\.\./([\w.-]+)", settings)
        ]
        neighbours += [folder / "node_modules" for folder in self._origin.parents]
        for neighbour in neighbours:
            link = self._home / neighbour.name
            if neighbour.exists() and not os.path.lexists(link):
                link.symlink_to(neighbour)

    def _stamps(self, folder: str) -> Iterator[tuple[str, Stamp]]:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name in TOOL_FOLDERS:
                    continue
                about = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(about.st_mode):
                    yield entry.path, _FOLDER
                    yield from self._stamps(entry.path)
                else:
                    yield (
                        entry.path,
                        (about.st_ino, about.st_size, about.st_mtime_ns, about.st_mode),
                    )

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
