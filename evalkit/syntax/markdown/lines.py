"""A document's lines, each with the quote and list markers that start it."""

import re
from collections.abc import Iterator

from msgspec import Struct

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_MARKERS = re.compile(r"(?:[ \t>]|(?:[-*+]|[0-9]{1,9}[.)])[ \t])*+")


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
    for number, found in enumerate(_LINE.finditer(text, int(text.startswith("\ufeff"))), 1):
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
