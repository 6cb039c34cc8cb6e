"""Decides how much of what git ignores is copied. The rest is linked, and can still be read."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalkit.suite.files import MANY_FILES, entries_under, holds_code, is_code, is_dependency_folder

_MB = 1024 * 1024
_ALL_FILES, _ALL_BYTES = 2 * MANY_FILES, 64 * _MB
_FOLDER_BYTES = 32 * _MB
_ASSET_BYTES = 8 * _MB
# Native code writes these, where no guard can step in.
_DATABASES, _DATABASE_BYTES = (".db", ".sqlite", ".sqlite3", ".duckdb"), 256 * _MB
_OUTPUTS = ("dist", "build", "out", "target", "bin", "obj")


class IgnoredData:
    """`copy` lays out a link or dependencies. `children` lists a folder, less what is left out."""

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
        self.linked: list[str] = []

    def lay_out(self, paths: Iterable[str]) -> None:
        """The smallest first, since that is where an agent keeps its state."""
        for path in sorted(paths, key=_weight):
            self._lay(path, min(MANY_FILES, self._files_left), _FOLDER_BYTES)

    def _lay(self, path: str, files: int, size: int, *, is_built: bool = False) -> None:
        """`files` and `size` are its share. What a build may write over needs none."""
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
        self.linked.append(original)


def _weight(path: str, most: int = MANY_FILES) -> tuple[int, int]:
    """Its entries and bytes, counted no further than one past `most`."""
    try:
        if not os.path.isdir(path) or os.path.islink(path):
            return 0, os.lstat(path).st_size
        entries = [*islice(entries_under(path), most + 1)]
        if len(entries) > most:
            return len(entries), 0
        return len(entries), sum(each.stat(follow_symlinks=False).st_size for each in entries)
    except OSError:
        return most + 1, 0
