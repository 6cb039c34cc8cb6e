"""Reads a paragraph or a cell: its links and code spans first, and then the words between them."""

import re
from collections.abc import Iterable, Mapping

from msgspec import Struct, structs

from evalkit.evidence.citation import Citation
from evalkit.evidence.finding.forms import DOT, read_code, wrapping_of
from evalkit.evidence.finding.links import read_link
from evalkit.evidence.finding.places import URL, Place
from evalkit.evidence.finding.prose import BARRIER, pinned_in
from evalkit.evidence.finding.sentences import Mention, cited_in, mentions_in
from evalkit.syntax.markdown.blocks import Passage, Piece
from evalkit.syntax.markdown.markup import Code, Link, markup_in
from evalkit.syntax.nodes import Span
from evalkit.syntax.offsets import spliced

# Most passages have no sign of a file, a line or a link.
_MAY_CITE = re.compile(r"[·・`\]<]|\.[A-Za-z]|file|\(L|ines? ~?[0-9]")
_ADDRESS = re.compile(r"(?:://|\bwww\.)[!#-'*-;=?-~]++")


class Reading(Struct):
    """`rest` is the passage with its citations and URLs blanked. `codes` are no citations."""

    passage: Passage
    citations: list[Citation]
    rest: str = ""
    codes: list[Code] = []
    mentions: list[Mention] = []

    def take(self, found: list[Citation]) -> None:
        if not found:
            return
        self.citations += found
        start = self.passage.start
        self.rest = blanked(self.rest, ((c.span[0] - start, c.span[1] - start) for c in found))


def read_passage(
    passage: Passage, definitions: Mapping[str, Piece], place: Place, *, is_fenced: bool
) -> Reading:
    text = passage.text
    if not _MAY_CITE.search(text):
        return Reading(passage, [])
    citations: list[Citation] = []
    codes, links, taken = [], [], []
    for markup in markup_in(text, passage.start, definitions):
        if isinstance(markup, Link):
            in_link = read_link(passage, markup, place)
            citations += in_link
            links.append(markup.span)
            if in_link or URL.match(markup.destination.text):
                taken.append(markup.span)
        elif found := read_code(passage, markup, place):
            span = passage.cut(*markup.span).span
            citations.append(structs.replace(found, span=span, wrapping=wrapping_of(markup)))
            taken.append(markup.span)
        else:
            codes.append(markup)
    prose = spliced(blanked(text, {*links, *taken}), ((c.span, _as_prose(text, c)) for c in codes))
    pinned = list(pinned_in(Piece(passage.start, prose), place))
    # In a fence, a path and a line is a program's output, and not even an example.
    if is_fenced:
        return Reading(passage, citations + pinned)
    rest = _ADDRESS.sub(lambda address: BARRIER * len(address[0]), blanked(text, taken))
    reading = Reading(passage, citations, rest)
    reading.take(pinned)
    reading.codes = [code for code in codes if BARRIER not in reading.rest[slice(*code.span)]]
    plain = blanked(reading.rest, [*links, *(code.span for code in codes)])
    reading.mentions = mentions_in(text, plain, reading.codes, place)
    words = Piece(passage.start, reading.rest)
    reading.take(list(cited_in(words, reading.mentions, reading.codes, place)))
    return reading


def blanked(text: str, spans: Iterable[Span]) -> str:
    return spliced(text, (((start, end), BARRIER * (end - start)) for start, end in sorted(spans)))


def _as_prose(text: str, code: Code) -> str:
    """A code span with no dot may be one part of a pinned citation in the text around it."""
    inner = text[slice(*code.inner)]
    width = code.span[1] - code.span[0]
    return BARRIER * width if DOT.search(inner) else inner.center(width)
