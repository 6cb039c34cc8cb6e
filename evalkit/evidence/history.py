"""Reads files as they were at a commit, through one git process for a whole repository."""

import os
import subprocess
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from evalkit.evidence.source import MAX_BYTES
from evalkit.system import git

_CHUNK = 1024 * 1024


class NoHistory(Exception):
    """Git could not be asked."""


class History:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
        self._process: subprocess.Popen[bytes] | None = None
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
        folders = (self.folder, *self.folder.parents)
        nearest = next((each for each in folders if (each / ".git").exists()), self.folder)
        return (nearest / ".git/shallow").exists()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            with suppress(OSError):
                self._process.communicate()
            self._process = None

    def _ask(self, question: str) -> tuple[str, bytes]:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        limit = threading.Timer(git.SECONDS, process.kill)
        limit.start()
        try:
            with suppress(OSError):
                process.stdin.write(os.fsencode(question) + b"\n")
                process.stdin.flush()
            header = process.stdout.readline().decode(errors="replace").split()
            if not header:
                return self._after_an_exit(), b""
            if not header[-1].isdecimal():
                return header[-1], b""
            size = int(header[-1]) + 1
            content = process.stdout.read(min(size, MAX_BYTES + 2))
            left = size - len(content)
            while left and (skipped := process.stdout.read(min(left, _CHUNK))):
                left -= len(skipped)
            return header[-2], content[:-1]
        finally:
            limit.cancel()

    def _after_an_exit(self) -> str:
        """Some versions of git exit when asked for what a partial clone has not fetched."""
        self.close()
        if not self._is_repository:
            raise NoHistory("is not a git repository that can be read")
        return "unfetched"

    @cached_property
    def _is_repository(self) -> bool:
        return git.ask(self.folder, "rev-parse", "--git-dir") is not None

    def _start(self) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                ["git", "cat-file", "--batch", "--follow-symlinks"],
                cwd=self.folder,
                env=git.environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        except OSError:
            cause = "cannot be read: git is not installed" if self.folder.is_dir() else "is missing"
            raise NoHistory(cause) from None
