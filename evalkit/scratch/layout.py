"""Lays a project out again under a temporary folder, copying what may change and linking the rest.

Each file keeps its whole path below that folder, so `..` leads where it does in the original.
"""

import glob
import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalkit.suite.config import Project
from evalkit.suite.files import (
    MANY_FILES,
    TOOL_FOLDERS,
    PathPatterns,
    entries_under,
    holds_code,
    ignored_in,
    is_code,
    is_dependency_folder,
    is_installed,
    named_places,
    walk,
    workspace_links,
)

_MB = 1024 * 1024
_ALL_FILES, _ALL_BYTES = 2 * MANY_FILES, 64 * _MB
_FOLDER_BYTES = 32 * _MB
_ASSET_BYTES = 8 * _MB
# An agent is likely to write to these, and a link cannot be written through.
_DATABASES, _DATABASE_BYTES = (".db", ".sqlite", ".sqlite3", ".duckdb"), 256 * _MB
_OUTPUTS = ("dist", "build", "out", "target", "bin", "obj")

# What may be copied beyond the project and the folders that take faults.
_SPARE_FILES = 1000
_SPARE_BYTES = 20 * 1024 * 1024
_MANY_NEIGHBOURS = 300


class IgnoredData:
    """Decides which of the files that git ignores are copied.

    The rest are linked, and can still be read.

    `copy` lays out a link or a folder of dependencies. `children` lists a folder, less what is left
    out.
    """

    def __init__(
        self,
        home: Path,
        copy: Callable[[Path], None],
        children: Callable[[Path], list[str]],
        *,
        has_build: bool,
    ) -> None:
        self._home, self._copy, self._children = home, copy, children
        self._outputs = _OUTPUTS if has_build else ()
        self._files_left, self._bytes_left = _ALL_FILES, _ALL_BYTES

    def lay_out(self, paths: Iterable[str]) -> None:
        """Copies or links each path.

        The smallest come first, since that is where an agent keeps its state.
        """
        for path in sorted(paths, key=_weight):
            self._lay(path, min(MANY_FILES, self._files_left), _FOLDER_BYTES)

    def _lay(self, path: str, files: int, size: int, *, is_built: bool = False) -> None:
        """Copies a path if it fits within `files` and `size`, or if a build may write over it.

        Otherwise it is linked.
        """
        with suppress(FileNotFoundError):
            if os.path.islink(path):
                self._copy(Path(path))
            elif os.path.isdir(path):
                self._lay_folder(Path(path), files, size, is_built=is_built)
            elif os.path.isfile(path):
                self._lay_file(path, size, is_built=is_built)

    def _lay_folder(self, folder: Path, files: int, size: int, *, is_built: bool) -> None:
        if is_dependency_folder(folder):
            return self._copy(folder)
        if not os.access(folder, os.R_OK | os.X_OK):
            return self._link(str(folder))
        is_built = is_built or folder.name in self._outputs or holds_code(folder)
        with os.scandir(folder) as entries:
            if not is_built and any(islice(entries, files, None)):
                return self._link(str(folder))
        count, weight = _weight(str(folder), files)
        children = self._children(folder)
        if count > files or weight > size:
            size //= max(1, len(children))
        if count > files:
            files //= max(1, sum(map(os.path.isdir, children)))
        os.mkdir(f"{self._home}{folder}")
        for child in children:
            self._lay(child, files, size, is_built=is_built)
        return None

    def _lay_file(self, file: str, share: int, *, is_built: bool) -> None:
        size = os.path.getsize(file)
        is_needed = (
            is_code(file)
            or (is_built and size <= _ASSET_BYTES)
            or (file.removesuffix("-wal").endswith(_DATABASES) and size <= _DATABASE_BYTES)
        )
        fits = self._files_left > 0 and size <= min(share, self._bytes_left)
        if not (is_needed or fits) or not os.access(file, os.R_OK):
            return self._link(file)
        if not is_needed:
            self._files_left, self._bytes_left = self._files_left - 1, self._bytes_left - size
        shutil.copy2(file, f"{self._home}{file}")
        return None

    def _link(self, original: str) -> None:
        os.symlink(original, f"{self._home}{original}")


def _weight(path: str, most: int = MANY_FILES) -> tuple[int, int]:
    """Returns a path's number of entries and bytes, counting no further than one past `most`."""
    try:
        if not os.path.isdir(path) or os.path.islink(path):
            return 0, os.lstat(path).st_size
        entries = [*islice(entries_under(path), most + 1)]
        if len(entries) > most:
            return len(entries), 0
        return len(entries), sum(each.stat(follow_symlinks=False).st_size for each in entries)
    except OSError:
        return most + 1, 0


class Mirror:
    """Lays out the project, and what it needs from around it, under `home`.

    `checkouts` are the folders whose originals have a `.git`.
    """

    def __init__(self, project: Project, home: Path) -> None:
        self._project, self.home, root = project, home, project.root
        self._left_out = (str(project.reports / "runs"), str(home))
        self._excluded = PathPatterns(root, project.config.exclude)
        self._top = next((f for f in (root, *root.parents) if os.path.exists(f / ".git")), root)
        self._mentioned = set(re.findall(r"\.\./([\w.-]*\w)", project.file.text))
        self._files_left, self._bytes_left = _SPARE_FILES, _SPARE_BYTES
        self._opened: list[Path] = []
        self._linked_to: list[Path] = []
        self._links: set[Path] = set()
        self._needed: set[str] = set()
        self._whole: list[Path] = []
        self._ignored: set[str] = set()
        self._deferred: list[str] = []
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
        while self._deferred or self._linked_to or self._opened:
            if self._deferred:
                self._lay_data()
            elif self._linked_to:
                self._bring(self._linked_to.pop(), is_needed=False)
            else:
                self._fill(self._opened.pop())

    def _reach(self, path: Path) -> Path | None:
        """Copies the links on the way to a path. Returns the real path, unless a dependency."""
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
                self._link_original(real)

    def _open(self, folder: Path) -> None:
        """Makes a folder a real one in the copy. Its other entries are filled in last."""
        for each in (*reversed(folder.parents), folder):
            if not self._is_there(each):
                self._make_room(each).mkdir()
                self._opened.append(each)

    def _fill(self, folder: Path) -> None:
        """Copies or links the neighbours of what was copied."""
        in_repository = folder.is_relative_to(self._top)
        is_near = in_repository or folder == self._project.root.parent
        with suppress(PermissionError):
            children = self._children(folder)
            is_crowded = len(children) > _MANY_NEIGHBOURS and not in_repository
            for child in children:
                is_named = child.name in self._mentioned or child.name.startswith(".env")
                if self._is_there(child) or child in self._links:
                    continue
                if child.name == "node_modules":
                    self._link_dependencies(child)
                elif is_named or not is_crowded:
                    is_ours = is_named or in_repository or (is_near and os.path.isfile(child))
                    (self._copy if is_ours and self._fits(child) else self._link_original)(child)

    def _fits(self, path: Path) -> bool:
        """Takes room for a path in the copy, and says whether there was enough."""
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
        waiting, self._deferred = self._deferred, []
        self.data.lay_out(each for each in waiting if not os.path.lexists(f"{self.home}{each}"))

    def _copy(self, source: Path) -> None:
        root, is_there = self._project.root, self._is_there(source)
        if is_there and os.path.realpath(self.place_of(source)) == str(source):
            return  # it is linked data, and whatever was laid in it would land in the original
        if source.is_dir() and not source.is_symlink():
            if is_dependency_folder(source) and not root.is_relative_to(source):
                self._link_dependencies(source)
            elif not source.is_relative_to(root) and not os.access(source, os.R_OK | os.X_OK):
                self._link_original(source)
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
                self._deferred.append(name)
            else:
                with suppress(FileNotFoundError):  # such as another command's draft
                    self._copy(Path(name))

    def _link_dependencies(self, folder: Path) -> None:
        """Links a folder of dependencies. A monorepo's own packages in it lead to the copy."""
        own = workspace_links(folder) if folder.name == "node_modules" else []
        for holder in sorted({each for link in own for each in (folder, link.parent)}):
            self._make_room(holder).mkdir(exist_ok=True)
            for child in holder.iterdir():
                (self._copy if child in own else self._link_original)(child)
        self._link_original(folder)

    def _children(self, folder: Path) -> list[Path]:
        return [*map(Path, self._names(folder))]

    def _names(self, folder: Path) -> list[str]:
        """Lists a folder as text paths, which is far quicker than Path objects."""
        names, prefix = sorted(os.listdir(folder)), os.path.join(folder, "")
        if ".git" in names:
            self.checkouts.add(folder)
        paths = (prefix + name for name in names if name not in TOOL_FOLDERS)
        return [
            path
            for path in paths
            if path not in self._left_out and (path in self._needed or path not in self._excluded)
        ]

    def _link_original(self, original: Path) -> None:
        """Links to the original. The link is replaced if something inside it has to be copied."""
        if not os.path.lexists(self.place_of(original)):
            self.place_of(original).symlink_to(original)
            self._links.add(original)

    def _is_there(self, original: Path) -> bool:
        return (
            os.path.lexists(self.place_of(original))
            and original not in self._links
            and self._links.isdisjoint(original.parents)
        )

    def _make_room(self, original: Path) -> Path:
        if original in self._links:
            self._links.remove(original)
            self.place_of(original).unlink()
        return self.place_of(original)
