"""The project as it was at the base commit and as it is today, and how a loosening is described."""

import os
import shutil
from collections.abc import Collection
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from evalkit.checks.base import CustomCheck
from evalkit.core.cases import Case, Invariant, Suite
from evalkit.core.errors import Refused
from evalkit.core.formats import digest
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.core.wording import show
from evalkit.proof.probes.files import Probe
from evalkit.suite.config import Project, find_project
from evalkit.suite.files import expand, relative_name
from evalkit.system import cleanup, git

Standing = Literal["broken", "unchecked", "unguarded", "loosened"]
"""What became of the old promise, worst first. A mere setting is `loosened`."""

_SETTINGS = ("evalkit.toml", "pyproject.toml")
_LINK, _PROGRAM, _SUBMODULE = "120000", "100755", "160000"


class Loosening(Struct, frozen=True):
    """One way in which the suite is looser than at the base.

    `facts` say what it was and what it is, and a waiver is bound to exactly these. The base's
    `cases`, `invariant` or `check` can be run to see whether the old promise still holds; a check
    runs with the files in `reverted` put back. A `sealed` loosening gives counts only.
    """

    id: str
    says: str
    facts: Any
    file: str | None = None
    line: int | None = None
    cases: tuple[Case, ...] = ()
    invariant: Invariant | None = None
    check: CustomCheck | None = None
    reverted: tuple[str, ...] = ()
    sealed: bool = False

    @property
    def change(self) -> str:
        return digest([self.id, self.facts], 32)


class Side:
    """The project at the base, or today. `top` is the top of its checkout."""

    def __init__(
        self,
        project: Project,
        top: Path,
        suite: Suite,
        probes: list[Probe],
        checks: list[CustomCheck],
    ) -> None:
        self.project, self.top, self.config = project, top, project.config
        self.suite, self.probes, self.checks = suite, probes, checks

    def matching(self, patterns: Any) -> set[str]:
        root = self.project.root
        return {relative_name(self.project, f) for each in patterns for f in expand(root, each)}

    def content(self, name: str) -> bytes | None:
        """Returns a file's bytes with git's line endings, which a checkout may have changed."""
        path = self.project.root / name
        return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None

    @cached_property
    def sources(self) -> set[str]:
        return self.matching(self.config.sources)


class Sides(Struct, frozen=True):
    """The two sides. `changed` names the files that differ, from the project's root."""

    old: Side
    new: Side
    changed: list[str]

    def left_out(self, before: set[str], after: set[str]) -> list[str]:
        """Returns the files that were among `before`, and are still here but not among `after`."""
        gone = {name for name in before - after if self.new.content(name) is None}
        names, contents = {Path(name).name for name in gone}, set(map(self.old.content, gone))
        moved = [
            name
            for name in (self.changed if gone else ())
            if name not in after and self.old.content(name) is None
            if (content := self.new.content(name))
            if content in contents or Path(name).name in names - {Path(n).name for n in after}
        ]
        return sorted([*(before - after - gone), *moved])


def was_and_is(old: Any, new: Any) -> str:
    before, after = ("not set" if value is None else show(value, 80) for value in (old, new))
    return f"was {before}, and is {after}"


class Revision:
    """The files at a commit, laid over today's so that nothing unchanged is copied.

    `changed` holds the files that differ from the commit, from the repository's top.
    """

    def __init__(self, project: Project, commit: str) -> None:
        self._project, self.commit = project, commit
        self.top = Path(
            self._git(project.root, "rev-parse", "--show-toplevel")[0].strip()
        ).resolve()
        self._folders: list[Path] = []
        words = ("-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=dirty", commit, "--")
        edited = self._git(self.top, "diff", "--name-only", *words)
        new = self._git(self.top, "ls-files", "-z", "--others", "--exclude-standard")
        # Git can be told to overlook edits to a file.
        hidden = [
            line[2:] for line in self._git(self.top, "ls-files", "-z", "-v") if line[0] != "H"
        ]
        self.changed = {name.rstrip("/") for name in (*edited, *new, *hidden)}

    def close(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)
            cleanup.forget_folder(folder)

    def project(self) -> tuple[Project, Path] | None:
        """Returns the project as it was, with the top of that checkout, if it was set up then."""
        view = self.view(self.changed)
        place = self._project.root.relative_to(self.top)
        # Moving the project must not make it look new.
        gone = [Path(n) for n in sorted(self.changed) if Path(n).name in _SETTINGS]
        moved = [path.parent for path in gone if not (self.top / path).exists()]
        for folder in (place, *moved, *place.parents):
            found = find_project(view / folder) if (view / folder).is_dir() else None
            if found and found.root == view / folder:
                return found, view
        return None

    def view(self, reverted: Collection[str]) -> Path:
        """Makes a checkout in which these files are as they were, and the rest link to today's."""
        view = cleanup.new_folder()
        self._folders.append(view)
        own = self._project.root.relative_to(self.top)
        names = set(map(Path, reverted))
        opened = {own, *own.parents, *(folder for name in names for folder in name.parents)} - names
        for folder in sorted(opened):
            (view / folder).mkdir(parents=True, exist_ok=True)
            if (self.top / folder).is_dir():
                for path in (folder / name for name in os.listdir(self.top / folder)):
                    if path not in opened and path not in names and path != Path(".git"):
                        (view / path).symlink_to(self.top / path)
        with closing(git.ObjectReader(self.top)) as objects:
            for entry in self._git(self.top, "ls-tree", "-r", "-z", self.commit) if names else ():
                about, _, name = entry.partition("\t")
                if name in reverted:
                    mode, _, blob = about.split()
                    self._restore(view / name, mode, blob, objects)
        return view

    def _restore(self, path: Path, mode: str, blob: str, objects: git.ObjectReader) -> None:
        if mode == _SUBMODULE:
            return
        kind, content = objects.read(blob, MAX_FILE_BYTES + 1) or ("missing", b"")
        if kind != "blob":
            advice = "a partial clone lacks it, so clone without --filter"
            raise Refused(f"git cannot read {path.name} at {self.commit[:12]}; {advice}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == _LINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if mode == _PROGRAM else 0o644)

    @staticmethod
    def _git(folder: Path, *words: str) -> list[str]:
        try:
            return [name for name in os.fsdecode(git.run(folder, *words)).split("\0") if name]
        except (git.GitUnavailable, git.GitFailed) as error:
            raise Refused(f"git could not compare with the base: {error}") from None
