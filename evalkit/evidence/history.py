"""Reads files as they were at a commit, through one git process for a whole repository."""

import os
from functools import cached_property
from pathlib import Path

from evalkit.evidence.source import MAX_BYTES
from evalkit.system import git


class NoHistory(Exception):
    """Git could not be asked."""


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
        self._reader: git.ObjectReader | None = None
        self._commits: dict[str, bool] = {}

    def has_commit(self, commit: str) -> bool:
        if commit not in self._commits:
            self._commits[commit] = self._ask(f"{commit}^{{commit}}")[0] == "commit"
        return self._commits[commit]

    def read(self, commit: str, name: str) -> tuple[str, bytes]:
        """What is there, such as "blob", "missing" or "unfetched", and its content."""
        if "\n" in name or "\0" in name:
            return "missing", b""
        kind, content = self._ask(self._object(commit, name))
        return "unfetched" if kind == "missing" and self._lists(commit, name) else kind, content

    def _object(self, commit: str, name: str) -> str:
        return f"{commit}:{'' if self.is_bare else './'}{name}"

    def _lists(self, commit: str, name: str) -> bool:
        """A partial clone or a submodule has a name whose content is elsewhere."""
        folder, _, file_name = name.rpartition("/")
        kind, entries = self._ask(self._object(commit, folder))
        return kind == "tree" and b" %b\0" % os.fsencode(file_name) in entries

    @property
    def is_shallow(self) -> bool:
        return bool(self.boundary)

    @cached_property
    def boundary(self) -> frozenset[str]:
        """The commits of a shallow clone whose parents it lacks."""
        file = git.ask(self.folder, "rev-parse", "--git-path", "shallow")
        try:
            return frozenset((self.folder / file).read_text().split() if file else ())
        except OSError:
            return frozenset()

    @cached_property
    def prefix(self) -> str:
        """The folder's path from the repository's top."""
        return git.ask(self.folder, "rev-parse", "--show-prefix") or ""

    def close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _ask(self, name: str) -> tuple[str, bytes]:
        try:
            self._reader = self._reader or git.ObjectReader(self.folder)
        except git.GitUnavailable:
            cause = "cannot be read: git is not installed" if self.folder.is_dir() else "is missing"
            raise NoHistory(cause) from None
        if found := self._reader.read(name, MAX_BYTES + 1):
            return found
        # Some versions of git exit when asked for what a partial clone has not fetched.
        self.close()
        if not self._is_repository:
            raise NoHistory("is not a git repository that can be read")
        return "unfetched", b""

    @cached_property
    def _is_repository(self) -> bool:
        try:
            return bool(git.run(self.folder, "rev-parse", "--git-dir"))
        except git.UnsafeRepository as refusal:
            raise NoHistory(f"cannot be read ({refusal})") from None
        except (git.GitUnavailable, git.GitFailed):
            return False
