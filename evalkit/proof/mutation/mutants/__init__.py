"""Makes faults by machine, in code and in prompts. Nothing here runs them."""

import codecs
from collections.abc import Iterable
from pathlib import Path

from evalkit.model.errors import Refusals, Refused
from evalkit.proof.findings import Mutant
from evalkit.proof.mutation.mutants.changes import Changes
from evalkit.proof.mutation.mutants.edits import Edit, name_mutants
from evalkit.proof.mutation.mutants.literals import may_hold_prompts, prompt_edits
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.syntax.offsets import Lines

PYTHON_SUFFIXES = frozenset({".py", ".pyw"})


def find_mutants(project: Project, since: str | None = None) -> list[Mutant]:
    """Every mutant of the sources, in file and position order.

    With `since`, only those that touch lines changed between that git ref and the working tree.
    """
    changes = None if since is None else Changes(project.root, since)
    taken: set[str] = set()
    found: list[Mutant] = []
    with Refusals() as refusals:
        for file in source_files(project):
            if file.suffix not in PYTHON_SUFFIXES and not may_hold_prompts(file):
                continue
            if changes and not changes.include(file):
                continue
            with refusals.collect():
                name = project.name_of(file)
                text = _read(file, name)
                # Named before they are filtered, so that `since` does not affect an id.
                mutants = name_mutants(name, text, _edits(file, name, text), taken)
                if changes and mutants:
                    mutants = _touching(mutants, text, changes.lines_of(file))
                found += mutants
    return found


def _edits(file: Path, name: str, text: str) -> Iterable[Edit]:
    body = text.removeprefix("\ufeff")
    if not body.strip():
        return []
    if file.suffix in PYTHON_SUFFIXES:
        from evalkit.proof.mutation.mutants.python import python_edits  # libcst is slow to import

        edits = python_edits(name, body)
    else:
        edits = prompt_edits(file, body)
    return (edit.moved(len(text) - len(body)) for edit in edits)


def _read(file: Path, name: str) -> str:
    """The file's text, with its BOM and line endings. A binary file has none."""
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
