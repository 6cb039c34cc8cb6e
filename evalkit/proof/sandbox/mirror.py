"""Lays the project out again under a temporary folder, and decides what is copied or linked.

Each file keeps its whole path below that folder, so `..` leads where it does in the original.
"""

import glob
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evalkit.proof.sandbox.data import IgnoredData
from evalkit.suite.config import Project
from evalkit.suite.files import (
    TOOL_FOLDERS,
    PathPatterns,
    ignored_in,
    is_dependency_folder,
    is_installed,
    named_places,
    walk,
    workspace_links,
)

# What may be copied beyond the project and the folders that take faults.
_SPARE_FILES = 1000
_SPARE_BYTES = 20 * 1024 * 1024
_CROWD = 300


class Mirror:
    """`checkouts` are the folders in it whose originals have a `.git`."""

    def __init__(self, project: Project, home: Path) -> None:
        self._project, self.home, root = project, home, project.root
        self._left_out = (str(project.reports / "runs"), str(home))
        self._excluded = PathPatterns(root, project.config.exclude)
        self._top = next((f for f in (root, *root.parents) if os.path.exists(f / ".git")), root)
        self._mentioned = set(re.findall(r"\.\./([\w.-]*\w)", project.file.text))
        self._files_left, self._bytes_left = _SPARE_FILES, _SPARE_BYTES
        self._opened: list[Path] = []
        self._linked_to: list[Path] = []
        self._stand_ins: set[Path] = set()
        self._needed: set[str] = set()
        self._whole: list[Path] = []
        self._ignored: set[str] = set()
        self._put_off: list[str] = []
        self.checkouts: set[Path] = set()
        self.data = IgnoredData(home, self._copy, self._names, has_build=bool(project.config.build))

    def place_of(self, original: Path) -> Path:
        return self.home / original.relative_to("/")

    def original_of(self, place: Path) -> Path:
        return "/" / place.relative_to(self.home)

    def lay_out(self, editable: Iterable[str]) -> None:
        root = self._project.root
        asked = (
            name
            for pattern in self._project.config.always_copy
            for name in (pattern, *glob.glob(pattern, root_dir=root, recursive=True))
        )
        wanted = [Path(os.path.normpath(root / name)) for name in (*editable, *asked)]
        reals = {Path(os.path.realpath(path)) for path in wanted}
        self._whole = [path for path in reals if os.path.isdir(path)]
        self._needed = {str(each) for path in (*wanted, *reals) for each in (path, *path.parents)}
        self._open(root.parent)
        self._copy_code(root)
        files = [*map(self._reach, wanted)]
        outside = [file for file in files if file and not file.is_relative_to(root)]
        holders = {holder for file in outside for holder in (file, *file.parents)}
        named = map(self._reach, named_places(self._project))
        for path in (*filter(None, named), *self._linked_to, *outside):
            self._bring(path, is_needed=path in holders and not root.is_relative_to(path))
        while self._put_off or self._linked_to or self._opened:
            if self._put_off:
                self._lay_data()
            elif self._linked_to:
                self._bring(self._linked_to.pop(), is_needed=False)
            else:
                self._fill(self._opened.pop())

    def _reach(self, path: Path) -> Path | None:
        """Lays the links on the way to it, and gives its real path unless it is a dependency."""
        real = Path("/")
        for part in path.parts[1:]:
            real /= part
            if os.path.islink(real):
                if not self._is_there(real) and not is_installed(real, self._project.root):
                    self._open(real.parent)
                    self._copy(real)
                real = Path(os.path.realpath(real))
        return None if is_installed(real, self._project.root) else real

    def _bring(self, real: Path, *, is_needed: bool) -> None:
        if os.path.exists(real) and not real.is_relative_to(self._project.root):
            self._open(real.parent)
            if is_needed and real.is_dir():
                self._copy_code(real)
            elif real.is_file() or (not self._is_there(real) and self._fits(real)):
                self._copy(real)
            else:
                self._stand_in(real)

    def _open(self, folder: Path) -> None:
        """Makes it a real folder. What else it holds is filled in last."""
        for each in (*reversed(folder.parents), folder):
            if not self._is_there(each):
                self._make_room(each).mkdir()
                self._opened.append(each)

    def _fill(self, folder: Path) -> None:
        """The neighbours of what was copied. Where they are copied too, a write does no harm."""
        in_repository = folder.is_relative_to(self._top)
        is_near = in_repository or folder == self._project.root.parent
        with suppress(PermissionError):
            children = self._children(folder)
            is_crowded = len(children) > _CROWD and not in_repository
            for child in children:
                is_named = child.name in self._mentioned or child.name.startswith(".env")
                if self._is_there(child) or child in self._stand_ins:
                    continue
                if child.name == "node_modules":
                    self._link_dependencies(child)
                elif is_named or not is_crowded:
                    is_ours = is_named or in_repository or (is_near and os.path.isfile(child))
                    (self._copy if is_ours and self._fits(child) else self._stand_in)(child)

    def _fits(self, path: Path) -> bool:
        """Whether it can be read and there is room to spare, which it then takes."""
        files, size = self._files_left, self._bytes_left
        try:
            for file in walk(path, is_wary=True) if path.is_dir() else [path]:
                files, size = files - 1, size - file.lstat().st_size
                is_plain = file.is_symlink() or (file.is_file() and os.access(file, os.R_OK))
                if files < 0 or size < 0 or not is_plain:
                    return False
        except OSError:
            return False
        self._files_left, self._bytes_left = files, size
        return True

    def _copy_code(self, folder: Path) -> None:
        self._ignored |= ignored_in(folder)
        self._copy(folder)
        self._lay_data()

    def _lay_data(self) -> None:
        waiting, self._put_off = self._put_off, []
        self.data.lay_out(each for each in waiting if not os.path.lexists(f"{self.home}{each}"))

    def _copy(self, source: Path) -> None:
        root, is_there = self._project.root, self._is_there(source)
        if is_there and os.path.realpath(self.place_of(source)) == str(source):
            return  # it is linked data, and whatever was laid in it would land in the original
        if source.is_dir() and not source.is_symlink():
            if is_dependency_folder(source) and not root.is_relative_to(source):
                self._link_dependencies(source)
            elif not source.is_relative_to(root) and not os.access(source, os.R_OK | os.X_OK):
                self._stand_in(source)
            else:
                self._make_room(source).mkdir(exist_ok=True)
                self._copy_children(source)
        elif source.is_symlink() and not is_there:
            real = Path(os.path.realpath(source))
            is_ours = not is_installed(real, root) and not real.is_relative_to("/dev")
            self._make_room(source).symlink_to(self.place_of(real) if is_ours else real)
            if is_ours:
                self._linked_to.append(real)
        elif source.is_file() and not is_there:
            shutil.copy2(source, self._make_room(source))

    def _copy_children(self, folder: Path) -> None:
        names = self._names(folder)
        is_whole = any(map(folder.is_relative_to, self._whole))
        if folder in self.checkouts and folder != self._project.root:
            self._ignored |= ignored_in(folder)
        if str(folder) in self._ignored:  # it holds something that is needed
            self._ignored.update(names)
        for name in names:
            if name in self._ignored and name not in self._needed and not is_whole:
                self._put_off.append(name)
            else:
                with suppress(FileNotFoundError):  # such as another command's draft
                    self._copy(Path(name))

    def _link_dependencies(self, folder: Path) -> None:
        """A monorepo's own packages among them lead to the copy."""
        own = workspace_links(folder) if folder.name == "node_modules" else []
        for holder in sorted({each for link in own for each in (folder, link.parent)}):
            self._make_room(holder).mkdir(exist_ok=True)
            for child in holder.iterdir():
                (self._copy if child in own else self._stand_in)(child)
        self._stand_in(folder)

    def _children(self, folder: Path) -> list[Path]:
        return [*map(Path, self._names(folder))]

    def _names(self, folder: Path) -> list[str]:
        """As text, which for a crowded folder is many times quicker."""
        names, prefix = sorted(os.listdir(folder)), os.path.join(folder, "")
        if ".git" in names:
            self.checkouts.add(folder)
        paths = (prefix + name for name in names if name not in TOOL_FOLDERS)
        return [
            path
            for path in paths
            if path not in self._left_out and (path in self._needed or path not in self._excluded)
        ]

    def _stand_in(self, original: Path) -> None:
        """A link to the original, which gives way if something in it has to be copied."""
        if not os.path.lexists(self.place_of(original)):
            self.place_of(original).symlink_to(original)
            self._stand_ins.add(original)

    def _is_there(self, original: Path) -> bool:
        return (
            os.path.lexists(self.place_of(original))
            and original not in self._stand_ins
            and self._stand_ins.isdisjoint(original.parents)
        )

    def _make_room(self, original: Path) -> Path:
        if original in self._stand_ins:
            self._stand_ins.remove(original)
            self.place_of(original).unlink()
        return self.place_of(original)
