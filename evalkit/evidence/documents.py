"""Chooses the Markdown files to check, reads them, and rewrites their line numbers."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.core.errors import Problem, Refused
from evalkit.core.wording import show
from evalkit.evidence.citation import Citation
from evalkit.evidence.tree import FileTree
from evalkit.suite.config import Project
from evalkit.suite.files import expand, walk
from evalkit.syntax.code.lexing import MARKDOWN_SUFFIXES
from evalkit.syntax.nodes import Span
from evalkit.syntax.text_files import check_file, read_text, spliced


def configured_documents(project: Project, tree: FileTree) -> list[Path]:
    patterns = project.config.evidence.docs
    if patterns is None:
        return _markdown([tree.root / name for name in tree.files])
    found = {pattern: _markdown(expand(tree.root, pattern)) for pattern in patterns}
    if empty := [pattern for pattern, files in found.items() if not files]:
        raise Refused(
            project.file.problem(("evidence", "docs"), f"docs: {show(p)} matches no Markdown file")
            for p in empty
        )
    return list(dict.fromkeys(file for files in found.values() for file in files))


def named_documents(tree: FileTree, paths: Sequence[str]) -> list[Path]:
    found, problems = [], []
    for given in paths:
        path = Path(os.path.abspath(given))
        path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        files = [path] if path.is_file() else []
        if path.is_dir():
            known = [file for name in tree.files if (file := tree.root / name).is_relative_to(path)]
            files = _markdown(known or list(walk(path)))
        if not files:
            cause = "holds no Markdown file" if path.exists() else "does not exist"
            problems.append(Problem(given, None, f"this path {cause}"))
        found += files
    if problems:
        raise Refused(problems)
    return list(dict.fromkeys(found))


def read_document(path: Path, name: str) -> str:
    """Returns a document's text with its BOM and line endings, so that a fix can keep them."""
    check_file(path, name)
    with suppress(OSError, UnicodeDecodeError):
        if "\0" not in (text := path.read_bytes().decode()):
            return text
    return read_text(path, name)  # It refuses the file, and says why.


def _markdown(files: Sequence[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in MARKDOWN_SUFFIXES and file.is_file()]


def with_fixes(text: str, fixes: Sequence[tuple[Citation, tuple[int, int]]]) -> str:
    """Rewrites the digits of drifted citations, and nothing around them."""
    numbers: dict[Span, int] = {}
    for citation, (first, last) in fixes:
        numbers.update(dict.fromkeys(citation.first_at, first))
        numbers.update(dict.fromkeys(citation.last_at, last))
    return spliced(text, ((span, str(number)) for span, number in sorted(numbers.items())))
