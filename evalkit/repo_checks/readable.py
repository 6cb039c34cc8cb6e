"""Reads the text files among those that a folder or a glob brought in."""

from collections.abc import Iterable
from pathlib import Path

from evalkit.model.errors import Problem, Refused
from evalkit.suite.config import Project
from evalkit.syntax.code.languages import DOCUMENT_SUFFIXES
from evalkit.syntax.code.lexing import is_source
from evalkit.syntax.text_files import read_text

PROSE_SUFFIXES = (*DOCUMENT_SUFFIXES, ".prompt")
_TEXT_SUFFIXES = (*PROSE_SUFFIXES, ".csv", ".tsv", ".jinja", ".j2")


def read_texts(project: Project, files: Iterable[Path]) -> tuple[dict[str, str], list[Problem]]:
    """Each text by its file's name, and the files that should be text but cannot be read."""
    texts = {}
    unread: list[Problem] = []
    for file in files:
        name = project.name_of(file)
        try:
            texts[name] = read_text(file, name)
        except Refused as refusal:
            if file.suffix.lower() in _TEXT_SUFFIXES or is_source(file.name):
                unread += refusal.problems
    return texts, unread
