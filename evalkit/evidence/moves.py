"""Looks for the file to which a lost anchor has moved."""

import posixpath
from collections.abc import Sequence

from evalkit.evidence.anchors import holds
from evalkit.evidence.citation import Citation
from evalkit.evidence.source import Source
from evalkit.evidence.targets import CitedFiles, Target
from evalkit.evidence.tree import Tree
from evalkit.syntax.code.languages import KEYWORDS
from evalkit.syntax.folding import is_unspaced
from evalkit.syntax.words import words_of

_MOST_CHARACTERS = 64 * 1024 * 1024
_HOMES_NAMED = 3


def new_homes(lost: Sequence[Citation], files: CitedFiles, tree: Tree) -> dict[Citation, list[str]]:
    """One pass over the files of the same types, however many citations are lost."""
    waiting: dict[str, dict[str, list[Citation]]] = {}
    for citation in lost:
        if names := [word for word in words_of(citation.anchor) if word not in KEYWORDS]:
            by_name = waiting.setdefault(_suffix(citation.path), {})
            by_name.setdefault(max(names, key=len), []).append(citation)
    unspaced = [name for by_name in waiting.values() for name in by_name if is_unspaced(name[0])]
    homes: dict[Citation, list[str]] = {}
    read = 0
    for file in tree.files if waiting else ():
        by_name = waiting.get(_suffix(file), {})
        source = by_name and read < _MOST_CHARACTERS and files.open(Target("", "", (file,)))
        if not isinstance(source, Source):
            continue
        read += len(source.text)
        for name in by_name.keys() & {*source.words, *filter(source.has_word, unspaced)}:
            for citation in by_name[name]:
                if len(homes.get(citation, ())) < _HOMES_NAMED and holds(citation, source):
                    homes.setdefault(citation, []).append(file)
    return homes


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1]
