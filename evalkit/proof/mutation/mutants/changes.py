"""Asks git which lines differ between a ref and the working tree."""

import os
import re
from pathlib import Path

from evalkit.model.errors import Refused
from evalkit.model.wording import show
from evalkit.system import git

_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")
_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class Changes:
    def __init__(self, root: Path, ref: str) -> None:
        self._ref = ref
        self._top = root  # until git has named the real one
        top = self._git("rev-parse", "--show-toplevel").removesuffix(b"\n")
        self._top = Path(os.fsdecode(top)).resolve()
        self._commit = self._resolve(ref)
        self._tracked = self._paths("ls-files", "-z")
        self._differing = self._paths(*_DIFF, "--name-only", "-z", self._commit, "--")

    def include(self, file: Path) -> bool:
        real = file.resolve()
        return real in self._differing or real not in self._tracked

    def lines_of(self, file: Path) -> set[int] | None:
        """The changed lines, numbered as they are now. None means all: git does not track it."""
        real = file.resolve()
        if real not in self._tracked:
            return None
        options = ("--text", "--unified=0", "--inter-hunk-context=0")
        patch = self._git(*_DIFF, *options, self._commit, "--", str(real.relative_to(self._top)))
        lines: set[int] = set()
        for hunk in _HUNK.finditer(patch):
            first, count = int(hunk[1]), int(hunk[2] or 1)
            # A pure deletion has no lines of its own: it lies between `first` and the next.
            lines.update(range(first, first + (count or 2)))
        return lines

    def _resolve(self, ref: str) -> str:
        unknown = "git knows no such commit. Name a branch, tag or commit that has been fetched"
        if ref.startswith("-") or "\0" in ref:
            raise self._refusal(unknown)
        verify = ("rev-parse", "--verify", "--quiet")
        # Two steps, since a ref such as `:/message` would swallow the suffix.
        found = self._git(*verify, ref, failure=unknown).decode().strip()
        if not found.isalnum():
            raise self._refusal(unknown)
        return self._git(*verify, found + "^{commit}", failure=unknown).decode().strip()

    def _paths(self, *arguments: str) -> set[Path]:
        names = self._git(*arguments).split(b"\0")
        return {self._top / os.fsdecode(name) for name in names if name}

    def _git(self, *arguments: str, failure: str = "") -> bytes:
        try:
            return git.run(self._top, "--literal-pathspecs", *arguments)
        except git.NoAnswer as error:
            raise self._refusal(str(error)) from None
        except git.SaidNo as no:
            raise self._refusal(failure or f"needs a git repository, and git said: {no}") from None

    def _refusal(self, message: str) -> Refused:
        return Refused(f"--since {show(self._ref)}: {message}")
