"""Looks for the file to which a broken citation's anchor has moved."""

import posixpath
from collections.abc import Sequence

from evalkit.evidence.anchors import judge
from evalkit.evidence.citation import Citation
from evalkit.evidence.source import Source, words_of
from evalkit.evidence.targets import Library, Target
from evalkit.evidence.tree import Tree

_MOST_CHARACTERS = 64 * 1024 * 1024
_HOMES_NAMED = 3


def new_homes(lost: Sequence[Citation], library: Library, tree: Tree) -> dict[Citation, list[str]]:
    """One pass over the files of the same types, however many citations are lost."""
    waiting: dict[tuple[str, str], list[Citation]] = {}
    for citation in lost:
        if words := words_of(citation.anchor):
            waiting.setdefault((_suffix(citation.path), max(words, key=len)), []).append(citation)
    suffixes = {suffix for suffix, _ in waiting}
    homes: dict[Citation, list[str]] = {}
    read = 0
    for name in tree.files if waiting else ():
        if _suffix(name) not in suffixes or read > _MOST_CHARACTERS:
            continue
        source = library.open(Target("", "", (name,)))
        if not isinstance(source, Source):
            continue
        read += len(source.text)
        for word in source.words:
            for citation in waiting.get((_suffix(name), word), ()):
                found = homes.setdefault(citation, [])
                has_room = len(found) < _HOMES_NAMED
                if has_room and judge(citation, source).status in ("verified", "drifted"):
                    found.append(name)
    return homes


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1]
