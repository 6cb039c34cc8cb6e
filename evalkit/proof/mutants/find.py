"""Finds the mutants of a project's code and prompts, or of the lines changed since a git ref."""

import codecs
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.core.errors import Refusals, Refused
from evalkit.core.wording import show
from evalkit.holdout.seal import seal_of
from evalkit.proof.findings import Mutant
from evalkit.proof.mutants.edits import Edit, name_mutants
from evalkit.proof.mutants.javascript import SyntaxTree
from evalkit.proof.mutants.prompts import may_hold_prompts, prompt_edits
from evalkit.suite.config import Project
from evalkit.suite.files import is_code, relative_name, source_files
from evalkit.syntax.text_files import Lines
from evalkit.system import git

PYTHON_SUFFIXES = frozenset({".py", ".pyw"})


def find_mutants(project: Project, since: str | None = None) -> list[Mutant]:
    """Returns every mutant of the sources, in the order of files and positions.

    With `since`, only those that touch lines changed between that git ref and the working tree.
    """
    changes = None if since is None else ChangedLines(project.root, since)
    taken: set[str] = set()
    found: list[Mutant] = []
    with Refusals() as refusals:
        for file in source_files(project):
            if not (
                file.suffix in PYTHON_SUFFIXES or SyntaxTree.reads(file) or may_hold_prompts(file)
            ):
                continue
            if changes and not changes.include(file):
                continue
            with refusals.collect():
                name = relative_name(project, file)
                text = _read(file, name)
                # Named before they are filtered, so that `since` does not affect an id.
                mutants = name_mutants(name, text, _edits(file, name, text), taken)
                if changes and mutants:
                    mutants = _touching(mutants, text, changes.lines_of(file))
                sealed = seal_of(project).spans_in(text)
                found += (each for each in mutants if not _garbles(each, sealed))
    return found


def _garbles(mutant: Mutant, sealed: Sequence[tuple[int, int]]) -> bool:
    """Says whether a mutant changes a holdout input, which the seal would then miss."""
    start, end = mutant.start, mutant.start + len(mutant.original)
    if mutant.rule:
        start, end = min(start, mutant.rule_start), max(end, mutant.rule_start + len(mutant.rule))
    return any(first < end and start < last for first, last in sealed)


def _edits(file: Path, name: str, text: str) -> Iterable[Edit]:
    body = text.removeprefix("\ufeff")
    if not body.strip():
        return []
    if file.suffix in PYTHON_SUFFIXES:
        from evalkit.proof.mutants.python import python_edits  # libcst is slow to import

        edits = python_edits(name, body)
    else:
        edits = prompt_edits(file, body)
        if SyntaxTree.reads(file):
            edits = list(SyntaxTree(file, body).edits(edits))
    return (edit.moved(len(text) - len(body)) for edit in edits)


def untried_code(project: Project) -> list[str]:
    """Names the code that has no mutants: other languages, and statements that do not parse."""
    found = []
    for file in source_files(project):
        name = project.name_of(file)
        if file.suffix in PYTHON_SUFFIXES:
            continue
        if SyntaxTree.reads(file):
            lines = SyntaxTree(file, _read(file, name).removeprefix("\ufeff")).unread_lines()
            found += [f"{name}:{line}" for line in lines]
        elif is_code(file):
            found.append(name)
    return found


def _read(file: Path, name: str) -> str:
    """Returns a file's text, with its BOM and line endings, or "" for a binary file."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise Refused.at(name, None, f"cannot be read: {error.strerror}") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in data and not wide and file.suffix not in PYTHON_SUFFIXES:
        return ""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        if not file.suffix:
            return ""
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused.at(name, line, "is not UTF-8 text: save it as UTF-8") from None


def _touching(mutants: list[Mutant], text: str, changed: set[int] | None) -> list[Mutant]:
    if changed is None:
        return mutants
    lines = Lines(text)
    return [
        mutant
        for mutant in mutants
        if not changed.isdisjoint(lines.spanned(mutant.start, mutant.start + len(mutant.original)))
    ]


_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--no-renames")
_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


class ChangedLines:
    """Tells which files and lines differ between a git ref and the working tree."""

    def __init__(self, root: Path, ref: str) -> None:
        self._ref = ref
        self._top = root  # until git has named the real one
        top = self._git("rev-parse", "--show-toplevel").removesuffix(b"\n")
        self._top = Path(os.fsdecode(top)).resolve()
        self._commit = self._resolve(ref)
        self._submodules: dict[Path, ChangedLines | None] = {}
        self._tracked = self._paths("ls-files", "-z")
        self._differing = self._paths(*_DIFF, "--name-only", "-z", self._commit, "--")

    def include(self, file: Path) -> bool:
        real = file.resolve()
        if inner := self._submodule_of(real):
            return inner.include(real)
        return real in self._differing or real not in self._tracked

    def lines_of(self, file: Path) -> set[int] | None:
        """Returns the numbers of a file's changed lines, or None if git does not track it."""
        real = file.resolve()
        if inner := self._submodule_of(real):
            return inner.lines_of(real)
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

    def _submodule_of(self, real: Path) -> "ChangedLines | None":
        """Returns the changes in the submodule that holds a file, if its old commit is here."""
        folder = next((each for each in real.parents if each in self._tracked), None)
        if folder and folder not in self._submodules:
            name = f"{self._commit}:{folder.relative_to(self._top)}"
            self._submodules[folder] = None
            with suppress(Refused):
                self._submodules[folder] = ChangedLines(
                    folder, self._git("rev-parse", name).decode().strip()
                )
        return self._submodules[folder] if folder else None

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
        except (git.GitUnavailable, git.UnsafeRepository) as error:
            raise self._refusal(str(error)) from None
        except git.GitFailed as no:
            raise self._refusal(failure or f"needs a git repository, and git said: {no}") from None

    def _refusal(self, message: str) -> Refused:
        return Refused(f"--since {show(self._ref)}: {message}")
