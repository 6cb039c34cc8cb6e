"""Finds the citations in a Markdown document, and what only looks like one."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from msgspec import structs

from evalkit.evidence.citation import Citation, PassedOver
from evalkit.evidence.finding.loose import take_loose_lines
from evalkit.evidence.finding.near_misses import near_misses
from evalkit.evidence.finding.passages import Reading, read_passage
from evalkit.evidence.finding.places import PLACEHOLDER, Place
from evalkit.evidence.tree import Tree
from evalkit.syntax.markdown.blocks import fenced_lines, lines_of, passages_of
from evalkit.syntax.markdown.markup import definitions_in
from evalkit.syntax.nodes import Span

_FOR_EXAMPLE = re.compile(r"(?i)(?:\be\.g\.?|\bfor example|例如)[,:，：]?\s*\Z")
_EXAMPLE = re.compile(r"<!--\s*+evalkit:\s*+example\s*+-->")


def find_citations(doc: str, text: str, tree: Tree) -> list[Citation]:
    """In document order. `text` keeps its BOM and line endings."""
    return Document(doc, text, tree).citations


class Document:
    def __init__(self, name: str, text: str, tree: Tree) -> None:
        self._place, self._text = Place(name, tree), text
        self._lines = lines = list(lines_of(text))
        self._starts = [line.start for line in lines]
        self._fenced = fenced = fenced_lines(lines)
        self._examples = {line.number for line in lines if _EXAMPLE.search(line.body)}
        unfenced = [line for line in lines if line.number not in fenced]
        definitions = definitions_in(unfenced)
        self._readings = [
            read_passage(
                passage, definitions, self._place, is_fenced=self._line_at(passage.start) in fenced
            )
            for passage in passages_of(lines, fenced)
        ]
        take_loose_lines(self._readings, unfenced, self._line_at, self._place)
        found = (self._placed(c, reading) for reading in self._readings for c in reading.citations)
        self.citations = _without_shared_digits(sorted(found, key=lambda each: each.span))

    def passed_over(self) -> Iterator[PassedOver]:
        # A file's name need not be UTF-8, but JSON must be.
        doc = self._place.doc.encode(errors="backslashreplace").decode()
        for reading in self._readings:
            for piece, code in near_misses(reading):
                if (line := self._line_at(piece.start)) not in self._examples:
                    yield PassedOver(doc, line, piece.unwrapped, code)

    def _line_at(self, offset: int) -> int:
        return self._lines[bisect_right(self._starts, offset) - 1].number

    def _is_made_up(self, found: Citation) -> bool:
        """After "e.g.", a file in a folder that the project has nowhere only shows a format."""
        start, folder = found.span[0], found.path.split("/")[-2:-1]
        if not _FOR_EXAMPLE.search(self._text[max(0, start - 20) : start]):
            return False
        is_here = not folder or not folder[0].strip(".@") or self._place.is_file(found.path)
        return not (is_here or found.commit or self._place.tree.endings.has_folder(folder[0]))

    def _placed(self, found: Citation, reading: Reading) -> Citation:
        first, last = self._line_at(found.span[0]), self._line_at(found.span[1] - 1)
        if first in self._fenced:
            exempt = "fenced"
        elif first in self._examples or last in self._examples or self._is_made_up(found):
            exempt = "example"
        else:
            exempt = "placeholder" if PLACEHOLDER.search(found.path) else ""
        anchor = found.anchor.replace("\\|", "|") if reading.passage.in_table else found.anchor
        return structs.replace(found, line=first, anchor=anchor, exempt=exempt)


def _without_shared_digits(citations: list[Citation]) -> list[Citation]:
    """Links to different anchors may share a reference, whose line no rewrite can suit to all."""
    anchors: dict[Span, set[str]] = {}
    for found in citations:
        if found.anchor and not found.exempt:
            for digits in found.first_at:
                anchors.setdefault(digits, set()).add(found.anchor)
    return [
        structs.replace(found, first_at=(), last_at=())
        if any(len(anchors.get(digits, ())) > 1 for digits in found.first_at)
        else found
        for found in citations
    ]
