"""Finds the citations in a Markdown document."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping

from msgspec import structs

from evalkit.evidence.citation import Citation
from evalkit.evidence.finding.forms import DOT, PLACEHOLDER, Place, read
from evalkit.evidence.finding.links import read_link
from evalkit.evidence.finding.prose import BARRIER, pinned_in
from evalkit.evidence.tree import Tree
from evalkit.syntax.markdown.blocks import Piece, fenced_lines, lines_of, passages_of
from evalkit.syntax.markdown.markup import Code, Link, definitions_in, markup_in
from evalkit.syntax.nodes import Span
from evalkit.syntax.offsets import spliced

_EXAMPLE = re.compile(r"<!--\s*+evalkit:\s*+example\s*+-->")


def find_citations(doc: str, text: str, tree: Tree) -> list[Citation]:
    """In document order. `text` keeps its BOM and line endings."""
    lines = list(lines_of(text))
    fenced = fenced_lines(lines)
    definitions = definitions_in(line for line in lines if line.number not in fenced)
    starts = [line.start for line in lines]
    examples = {line.number for line in lines if _EXAMPLE.search(line.body)}
    place = Place(doc, tree)
    citations = []
    for passage in passages_of(lines, fenced):
        for found in _in_passage(passage, definitions, place):
            start, end = found.span
            first, last = (lines[bisect_right(starts, at) - 1].number for at in (start, end - 1))
            exempt = _exemption(found, first in fenced, first in examples or last in examples)
            anchor = found.anchor.replace("\\|", "|") if passage.in_table else found.anchor
            citations.append(structs.replace(found, line=first, anchor=anchor, exempt=exempt))
    return _without_shared_digits(sorted(citations, key=lambda found: found.span))


def _exemption(found: Citation, is_fenced: bool, is_example: bool) -> str:
    if is_fenced:
        return "fenced"
    if is_example:
        return "example"
    return "placeholder" if PLACEHOLDER.search(found.path) else ""


def _in_passage(
    passage: Piece, definitions: Mapping[str, Piece], place: Place
) -> Iterator[Citation]:
    left_over = {}
    for markup in markup_in(passage.text, passage.start, definitions):
        start, end = markup.span
        left_over[markup.span] = BARRIER * (end - start)
        if isinstance(markup, Link):
            yield from read_link(passage, markup, place)
        elif found := read(passage.cut(*markup.inner), place):
            yield structs.replace(found, span=passage.cut(start, end).span)
        else:
            left_over[markup.span] = _as_prose(passage.text, markup)
    yield from pinned_in(Piece(passage.start, spliced(passage.text, left_over.items())), place)


def _as_prose(text: str, code: Code) -> str:
    """A code span with no dot may be one part of a pinned citation in the text around it."""
    inner = text[slice(*code.inner)]
    width = code.span[1] - code.span[0]
    return BARRIER * width if DOT.search(inner) else inner.center(width)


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
