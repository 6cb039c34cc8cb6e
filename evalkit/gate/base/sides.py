"""The project as it was at the base commit and as it is today, and how a loosening is described."""

import os
import shutil
from collections.abc import Collection
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from evalkit.checks.base import CustomCheck
from evalkit.core.cases import Case, Invariant, Suite
from evalkit.core.errors import Refused
from evalkit.core.formats import digest
from evalkit.core.limits import MAX_FILE_BYTES
from evalkit.core.results import WAIVERS_FILE
from evalkit.core.wording import show
from evalkit.proof.probes.files import Probe
from evalkit.suite.config import Project, find_project
from evalkit.suite.files import expand, relative_name
from evalkit.system import cleanup, git

Standing = Literal["broken", "unchecked", "unguarded", "loosened"]
"""What became of the old promise, worst first. A mere setting is `loosened`."""

_SETTINGS = ("evalkit.toml", "pyproject.toml")
_LINK, _PROGRAM = "120000", "100755"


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


class _StoredFile(Struct, frozen=True):
    """A file at a commit of the repository, or of one of its submodules."""

    checkout: Path
    commit: str
    name: str
    mode: str
    blob: str


class Revision:
    """The files at a commit, laid over today's so that nothing unchanged is copied.

    `changed` holds the files that differ from the commit, from the repository's top. `unread`
    gives the commit of each changed submodule that this clone cannot look into.
    """

    def __init__(self, project: Project, commit: str) -> None:
        self._project, self.commit = project, commit
        self.top = Path(
            self._git(project.root, "rev-parse", "--show-toplevel")[0].strip()
        ).resolve()
        self._folders: list[Path] = []
        self._stored: dict[str, _StoredFile] = {}
        self.unread: dict[str, str] = {}
        self.changed = self._compare(self.top, commit, "")

    def _compare(self, checkout: Path, commit: str, prefix: str) -> set[str]:
        words = ("-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=dirty", commit, "--")
        edited = self._git(checkout, "diff", "--name-only", *words)
        new = self._git(checkout, "ls-files", "-z", "--others", "--exclude-standard")
        # Git can be told to overlook edits to a file.
        hidden = [row[2:] for row in self._git(checkout, "ls-files", "-z", "-v") if row[0] != "H"]
        changed = {prefix + name.rstrip("/") for name in (*edited, *new, *hidden)}
        for entry in self._git(checkout, "ls-tree", "-r", "-z", commit):
            about, _, name = entry.partition("\t")
            mode, _, blob = about.split()
            path, inner = prefix + name, checkout / name
            if mode != git.SUBMODULE:
                self._stored[path] = _StoredFile(checkout, commit, name, mode, blob)
            elif (inner / ".git").exists() and git.ask(inner, "cat-file", "-t", blob):
                changed = changed - {path} | self._compare(inner, blob, f"{path}/")
            elif path in changed:
                self.unread[path] = blob
        return changed

    def close(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)
            cleanup.forget_folder(folder)

    def project(self) -> tuple[Project, Path] | None:
        """Returns the project as it was, with the top of that checkout, if it was set up then."""
        # Waivers that another command writes meanwhile must not look as if the base had them.
        waivers = os.path.relpath(self._project.reports.resolve() / WAIVERS_FILE, self.top)
        view = self.view(self.changed | (set() if waivers.startswith("../") else {waivers}))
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
        stored = {name: self._stored[name] for name in reverted if name in self._stored}
        with ExitStack() as stack:
            readers = {
                checkout: stack.enter_context(closing(git.ObjectReader(checkout)))
                for checkout in {file.checkout for file in stored.values()}
            }
            for name, file in stored.items():
                self._restore(view / name, file, readers[file.checkout])
        return view

    @cached_property
    def _unfiltered(self) -> set[Path]:
        """Returns the files that git is known to store as they are, unlike those in LFS."""
        words = ("ls-files", "-z", ":(attr:!filter)")
        found = set()
        for checkout, commit in {(file.checkout, file.commit) for file in self._stored.values()}:
            plain = self._git(checkout, "-c", f"attr.tree={commit}", *words)
            found |= {checkout / name for name in plain}
        return found

    def _restore(self, path: Path, file: _StoredFile, objects: git.ObjectReader) -> None:
        kind, content = objects.read(file.blob, MAX_FILE_BYTES + 1) or ("missing", b"")
        if kind != "blob":
            advice = "a partial clone lacks it, so clone without --filter"
            raise Refused(f"git cannot read {path.name} at {self.commit[:12]}; {advice}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.mode == _LINK:
            path.symlink_to(os.fsdecode(content))
        else:
            if file.checkout / file.name not in self._unfiltered:
                words = ("cat-file", "--filters", f"--path={file.name}", file.blob)
                content = self._output(file.checkout, "-c", f"attr.tree={file.commit}", *words)
            path.write_bytes(content)
            path.chmod(0o755 if file.mode == _PROGRAM else 0o644)

    def _git(self, folder: Path, *words: str) -> list[str]:
        return [name for name in os.fsdecode(self._output(folder, *words)).split("\0") if name]

    @staticmethod
    def _output(folder: Path, *words: str) -> bytes:
        try:
            return git.run(folder, *words)
        except (git.GitUnavailable, git.GitFailed) as error:
            raise Refused(f"git could not compare with the base: {error}") from None
