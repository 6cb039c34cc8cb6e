"""Reads the text files among those that a folder or a glob brought in."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.model.errors import Problem, Refused
from evalkit.suite.config import Project
from evalkit.syntax.text_files import read_text

PROSE_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc", ".prompt")


def read_texts(project: Project, files: Iterable[Path]) -> tuple[dict[str, str], list[Problem]]:
    """Each text by its file's name, and the files that should be text but cannot be read."""
    texts = {}
    unread: list[Problem] = []
    for file in files:
        name = project.name_of(file)
        try:
            texts[name] = read_text(file, name)
        except Refused as refusal:
            if _is_named_as_text(file):
                unread += refusal.problems
    return texts, unread


def _is_named_as_text(file: Path) -> bool:
    from pygments.lexers import find_lexer_class_for_filename

    known = (*PROSE_SUFFIXES, ".csv", ".tsv", ".jinja", ".j2")
    return file.suffix.lower() in known or find_lexer_class_for_filename(file.name) is not None
