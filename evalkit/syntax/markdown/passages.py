"""Cuts a document into the stretches that a code span or a link cannot cross."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from evalkit.syntax.markdown.fences import FENCE
from evalkit.syntax.markdown.lines import Line
from evalkit.syntax.markdown.markup import DEFINITION

_HEADING_OR_RULE = re.compile(r"#{1,6}(?:\s|$)|[-=_*\s]*+$")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:|\s]++$")
_PIPE = re.compile(r"(?<!\\)\|")


class Passage(Struct, frozen=True):
    """A paragraph, a heading, a table cell or a line of code, from the offset `start`.

    Line endings and the markers after them are all line feeds in `text`, so offsets hold.
    """

    start: int
    text: str
    in_table: bool = False


def passages_of(lines: Sequence[Line], fenced: set[int]) -> Iterator[Passage]:
    paragraph: list[Line] = []
    columns = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        alone = line.number in fenced or FENCE.match(line.body) or _HEADING_OR_RULE.match(line.body)
        starts_block = line.after_blank or line.opens_item
        if alone or starts_block:
            columns = 0
        if following and not following.after_blank and _TABLE_RULE.match(following.body):
            columns = len(_cells(following))
        is_row = bool(columns) or line.body.startswith("|")
        if paragraph and (alone or starts_block or is_row or line.quotes > paragraph[0].quotes):
            yield _joined(paragraph)
            paragraph = []
        if not paragraph and DEFINITION.match(line.body):
            continue
        if alone:
            yield Passage(line.start, line.body)
        elif is_row:
            yield from _row(line, columns)
        else:
            paragraph.append(line)
    if paragraph:
        yield _joined(paragraph)


def _joined(lines: Sequence[Line]) -> Passage:
    rest = ("\n" * (line.start - before.end) + line.body for before, line in pairwise(lines))
    return Passage(lines[0].start, lines[0].body + "".join(rest))


def _row(line: Line, columns: int) -> list[Passage]:
    """Too many cells mean a pipe that was not escaped, so that row is read whole."""
    cells = _cells(line)
    return cells if len(cells) <= columns else [Passage(line.start, line.body, in_table=True)]


def _cells(line: Line) -> list[Passage]:
    body = line.body.rstrip()
    edges = [-1, *(pipe.start() for pipe in _PIPE.finditer(body)), len(body)]
    return [
        Passage(line.start + left + 1, body[left + 1 : right], in_table=True)
        for left, right in pairwise(edges)
        if right > left + 1
    ]
