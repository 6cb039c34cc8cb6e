"""A document's lines, its closed fences, and the stretches that inline markup cannot cross.

markdown-it cannot stand in: it keeps no offsets, and lets a fence that is never closed run to the
document's end, which would exempt every citation below it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from evalkit.syntax.nodes import Span

TITLE = r"""(?:\s++(?:"[^"]*+"|'[^']*+'|\([^()]*+\)))?\s*+"""
DEFINITION = re.compile(rf"\[(?!\^)([^\[\]]++)\]:\s*+(?:<([^<>]*+)>|(\S++)){TITLE}$")
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_MARKERS = re.compile(r"(?:[ \t>]|(?:[-*+]|[0-9]{1,9}[.)])[ \t])*+")
_HEADING_OR_RULE = re.compile(r"#{1,6}(?:\s|$)|[-=_*\s]*+$")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:|\s]++$")
PIPE = re.compile(r"(?<!\\)\|")
_FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE_INDENT = 4
# Each length of unclosed fence costs one more pass, so longer fences all count as this long.
_LONGEST = 16


class Piece(Struct, frozen=True):
    """Text, and the document's offset of its first character."""

    start: int
    text: str

    def cut(self, start: int, end: int | None = None) -> "Piece":
        """A part of it, with no white space around."""
        text = self.text[start:end].lstrip()
        stop = len(self.text) if end is None else end
        return Piece(self.start + stop - len(text), text.rstrip())

    @property
    def span(self) -> Span:
        return (self.start, self.start + len(self.text))

    @property
    def unwrapped(self) -> str:
        return " ".join(filter(None, map(str.strip, self.text.split("\n"))))


class Passage(Piece, frozen=True):
    """A paragraph, a heading, a table cell or a line of code.

    Line endings and the markers after them are all line feeds in `text`, so offsets hold.
    """

    in_table: bool = False


class Line(Struct, frozen=True):
    """A line that is not blank. `body` is what follows its markers, from the offset `start`.

    `indents` has the indentation outside any quote, then that inside each quote. `column` is
    where the body starts within the innermost quote.
    """

    number: int
    start: int
    body: str
    indents: tuple[int, ...]
    column: int
    opens_item: bool
    after_blank: bool

    @property
    def end(self) -> int:
        return self.start + len(self.body)

    @property
    def quotes(self) -> int:
        return len(self.indents) - 1


def lines_of(text: str) -> Iterator[Line]:
    after_blank = True
    for number, found in enumerate(LINE.finditer(text, int(text.startswith("\ufeff"))), 1):
        written = found[1]
        if not written.strip():
            after_blank = True
            continue
        body = _MARKERS.sub("", written, count=1)
        markers = written[: len(written) - len(body)]
        outside, *quoted = markers.expandtabs(4).split(">")
        levels = [outside, *(level.removeprefix(" ") for level in quoted)]
        yield Line(
            number=number,
            start=found.start() + len(markers),
            body=body,
            indents=tuple(len(level) - len(level.lstrip()) for level in levels),
            column=len(levels[-1]),
            opens_item=bool(markers.strip(" \t>")),
            after_blank=after_blank,
        )
        after_blank = False


def fenced_lines(lines: Sequence[Line]) -> set[int]:
    """The numbers of the lines of every closed fence, its opener and closer included."""
    marks = [_mark(line) for line in lines]
    runs = Counter(run for run, _ in marks)
    fenced: set[int] = set()
    item_columns: dict[int, list[int]] = {}
    for at, line in enumerate(lines):
        if line.number in fenced or not line.body:
            continue
        if at and line.quotes > lines[at - 1].quotes:
            item_columns.pop(line.quotes, None)
        columns = item_columns.setdefault(line.quotes, [0])
        while line.indents[-1] < columns[-1]:
            columns.pop()
        if line.opens_item:
            columns.append(line.column)
        if marks[at][0]:
            # Site generators indent whole blocks, fences included, under a note or a tab.
            margin = line.column if line.column - columns[-1] >= _CODE_INDENT else columns[-1]
            # People nest fences of one length. Only an odd number of them shows a slip.
            end = _end(lines, marks, at, margin, may_nest=runs[marks[at][0]] % 2 == 0)
            fenced.update(inside.number for inside in lines[at:end])
    return fenced


def _mark(line: Line) -> tuple[str, str]:
    """The line's run of fence characters and its language; either may be empty."""
    found = _FENCE.match(line.body)
    return (found[1][:_LONGEST], found[2].strip()) if found else ("", "")


def _end(
    lines: Sequence[Line],
    marks: Sequence[tuple[str, str]],
    opener: int,
    margin: int,
    *,
    may_nest: bool,
) -> int:
    """The index after the fence's closer, or the opener's own if there is none."""
    quotes = lines[opener].quotes
    opening, is_nested = marks[opener][0], False
    for at in range(opener + 1, len(lines)):
        line = lines[at]
        if line.quotes < quotes or (quotes and line.after_blank):
            break
        run, language = marks[at]
        indent = line.indents[quotes]
        left_item = indent < margin and bool(line.body or line.quotes > quotes)
        if line.quotes == quotes and not line.opens_item and indent < margin + _CODE_INDENT:
            if language and run == opening:
                if is_nested or not may_nest:
                    break
                is_nested = True
            # A closer that lacks its item's indentation still closes the code just above it.
            if run.startswith(opening) and not language and not (left_item and line.after_blank):
                if not is_nested:
                    return at + 1
                is_nested = False
        if left_item:
            break
    return opener


def passages_of(lines: Sequence[Line], fenced: set[int]) -> Iterator[Passage]:
    paragraph: list[Line] = []
    columns = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        alone = (
            line.number in fenced or _FENCE.match(line.body) or _HEADING_OR_RULE.match(line.body)
        )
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
    edges = [-1, *(pipe.start() for pipe in PIPE.finditer(body)), len(body)]
    return [
        Passage(line.start + left + 1, body[left + 1 : right], in_table=True)
        for left, right in pairwise(edges)
        if right > left + 1
    ]
