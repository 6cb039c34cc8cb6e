"""Places in a text: the line of an offset, and changes to stretches of it."""

import re
from bisect import bisect_right
from collections.abc import Iterable

from evalkit.syntax.nodes import Span


class Lines:
    """Turns offsets into line numbers, which count from 1."""

    def __init__(self, text: str) -> None:
        self.starts = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", text))]

    def at(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def spanned(self, start: int, end: int) -> range:
        return range(self.at(start), self.at(max(start, end - 1)) + 1)

    def bounds(self, offset: int) -> tuple[int, int | None]:
        line = self.at(offset)
        return self.starts[line - 1], self.starts[line] if line < len(self.starts) else None


def spliced(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    """The text with each span replaced. The spans are in order, and do not overlap."""
    pieces, copied = [], 0
    for (start, end), new in changes:
        pieces += [text[copied:start], new]
        copied = end
    return "".join([*pieces, text[copied:]])
