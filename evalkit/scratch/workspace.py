"""Copies a case's fixture for each trial, and finds what the agent changed in the copy."""

import difflib
import os
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from evalkit.assertions.kinds.workspace import is_covered
from evalkit.core.errors import Refused

MAX_FILES, MAX_BYTES = 20_000, 200 * 2**20
MAX_TEXT = 2**20
"""The size of the largest file whose text is observed, and of the longest diff."""

_NAME, _EMAIL, _DATE = "evalkit", "evalkit@example.invalid", "2000-01-01T00:00:00Z"
_LINK, _PROGRAM, _PLAIN = 0o120000, 0o755, 0o644


class _File(NamedTuple):
    mode: int
    content: bytes


class Fixture:
    """A fixture's files, and a repository of them in `home`, where no agent may write.

    Git runs only there, so nothing that an agent puts in its own `.git` is ever run or believed.
    """

    def __init__(self, source: Path, home: Path, only: Sequence[str] | None = None) -> None:
        self._home = home
        self.files = {name: _read(source, name, each) for name, each in _listed(source, only)}
        _write(home, self.files)
        identity = f"[user]\n\tname = {_NAME}\n\temail = {_EMAIL}\n[commit]\n\tgpgsign = false\n"
        self._git("init", "-q", "--template=", "--initial-branch=main")
        with (home / ".git/config").open("a") as config:
            config.write(identity)
        # One pack is much quicker to copy than an object for each file.
        self._git("-c", "core.bigFileThreshold=1", "add", "-A")
        self._git("-c", "gc.auto=0", "commit", "-q", "--allow-empty", "-m", "Start")
        self._git("repack", "-adq", "--window=0")

    def copy_to(self, folder: Path) -> None:
        _write(folder, self.files)
        shutil.copytree(self._home / ".git", folder / ".git")

    def changes_in(self, folder: Path, named: Sequence[str] = ()) -> dict[str, _File | None]:
        """Returns the files that differ from the start, by sorted path. A deleted one is None.

        Ignored files are left out, unless the ignored path is among the globs in `named`.
        """
        found = dict(_walk(folder))
        # Python writes bytecode when it imports a file, which is no change by the agent.
        names = {name for name in found if not Path(name).match("__pycache__/*.pyc")}
        names.update(self.files)
        kept = {
            name
            for name in found.keys() & self.files.keys()
            if found[name].st_size == len(self.files[name].content)
            and _read(folder, name, found[name]) == self.files[name]
        }
        names -= kept
        # Asking about a path inside each glob makes a rule such as `build/` apply too.
        inside = {f"{os.path.normpath(glob)}/x": glob for glob in named}
        ignored = [inside[path] for path in inside.keys() - self._not_ignored(set(inside))]
        wanted = {n for n in names if is_covered(n, named if n in self.files else ignored)}
        return {
            name: _read(folder, name, found[name], MAX_TEXT + 1) if name in found else None
            for name in sorted(self._not_ignored(names) | wanted)
        }

    def diff(self, changes: dict[str, _File | None]) -> str:
        lines: list[str] = []
        for name, new in changes.items():
            old = self.files.get(name)
            before, after = (text_of(each) if each else "" for each in (old, new))
            names = f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null"
            if before is None or after is None or before == after:
                lines += [f"--- {names[0]}\n+++ {names[1]}\n(no difference in text to show)\n"]
            else:
                sides = before.splitlines(keepends=True), after.splitlines(keepends=True)
                lines += difflib.unified_diff(*sides, *names)
        return "".join(line if line.endswith("\n") else f"{line}\n" for line in lines)

    def copy_restored(self, folder: Path, target: Path, globs: Sequence[str]) -> None:
        """Copies an agent's folder, with the paths that the globs cover as they were at first."""
        restored = {name: each for name, each in self.files.items() if is_covered(name, globs)}
        _write(target, restored)
        shutil.copytree(self._home / ".git", target / ".git")
        for name, _ in _walk(folder):
            # Bytecode could stand in for a restored file, and a link could replace its folder.
            if not (is_covered(name, [*globs, "__pycache__"]) or os.path.lexists(target / name)):
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(folder / name, target / name, follow_symlinks=False)

    def _not_ignored(self, names: set[str]) -> set[str]:
        if not names:
            return names
        asked = b"\0".join(os.fsencode(f"./{name}") for name in names)
        said = self._git("check-ignore", "-z", "--stdin", "--no-index", input=asked)
        return names - {name.removeprefix("./") for name in os.fsdecode(said).split("\0")}

    def _git(self, *words: str, input: bytes = b"") -> bytes:
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        env |= {"GIT_AUTHOR_DATE": _DATE, "GIT_COMMITTER_DATE": _DATE}
        done = subprocess.run(
            ["git", *words], cwd=self._home, env=env, input=input, capture_output=True, check=False
        )
        if done.returncode and not input:
            raise OSError(f"git failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout


def text_of(file: _File) -> str | None:
    """Returns a file's text, or None if it is binary or too large."""
    is_text = len(file.content) <= MAX_TEXT and b"\0" not in file.content
    return file.content.decode(errors="replace") if is_text else None


def _listed(source: Path, only: Sequence[str] | None) -> Iterable[tuple[str, os.stat_result]]:
    """Lists a fixture's files, and stops as soon as they are over the limit."""
    found, size = [], 0
    for name, about in _walk(source, is_fixture=True):
        if only is not None and not any(Path(name).is_relative_to(each) for each in only):
            continue
        found.append((name, about))
        size += about.st_size
        if len(found) > MAX_FILES or size > MAX_BYTES:
            limit = f"{MAX_FILES:,} files or {MAX_BYTES // 2**20} MB"
            raise Refused(f"the workspace {source} is over the limit of {limit}; make it smaller")
    return found


def _walk(top: Path, *, is_fixture: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """Yields files and links. A fixture's link to something outside it counts as that thing."""
    waiting = [""] if top.is_dir() and (is_fixture or not top.is_symlink()) else []
    while waiting:
        prefix = waiting.pop()
        for entry in list(os.scandir(top / prefix)):
            name = prefix + entry.name
            if entry.name == ".git" and (is_fixture or not prefix):
                continue
            leaves = is_fixture and entry.is_symlink() and _leads_out(name, os.readlink(entry))
            about = entry.stat(follow_symlinks=leaves)
            if stat.S_ISDIR(about.st_mode):
                waiting.append(f"{name}/")
            elif stat.S_ISREG(about.st_mode) or stat.S_ISLNK(about.st_mode):
                yield name, about


def _leads_out(name: str, target: str) -> bool:
    return os.path.normpath(os.path.join(os.path.dirname(name), target)).startswith(("/", "../"))


def _read(top: Path, name: str, about: os.stat_result, most: int = -1) -> _File:
    if stat.S_ISLNK(about.st_mode):
        return _File(_LINK, os.fsencode(os.readlink(top / name)))
    with open(f"{top}/{name}", "rb") as file:
        return _File(_PROGRAM if about.st_mode & stat.S_IXUSR else _PLAIN, file.read(most))


def _write(top: Path, files: dict[str, _File]) -> None:
    for folder in {"", *map(os.path.dirname, files)}:
        os.makedirs(top / folder, exist_ok=True)
    for name, (mode, content) in files.items():
        if mode == _LINK:
            os.symlink(os.fsdecode(content), top / name)
        else:
            with open(os.open(f"{top}/{name}", os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(content)
