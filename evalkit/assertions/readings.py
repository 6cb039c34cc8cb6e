"""The ways in which one text is read: folded, rendered, and for its numbers."""

from bisect import bisect_right
from decimal import Decimal
from itertools import accumulate

from evalkit.assertions import numbers
from evalkit.core.cases import DecimalMark
from evalkit.syntax.folding import fold, invisible
from evalkit.syntax.markdown.inline import markup
from evalkit.syntax.patterns import Span


class Text:
    """A text, with what is costly to derive from it."""

    __slots__ = ("_cased", "_folded", "_numbers", "_rendered", "raw")

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self._folded: str | None = None
        self._cased: str | None = None
        self._rendered: tuple[Abridged, ...] | None = None
        self._numbers: tuple[DecimalMark, dict[Decimal, list[Span]]] | None = None

    def folded(self, case_sensitive: bool = False) -> str:
        if case_sensitive:
            if self._cased is None:
                self._cased = fold(self.raw, True)
            return self._cased
        if self._folded is None:
            self._folded = fold(self.raw)
        return self._folded

    def rendered(self) -> tuple["Abridged", ...]:
        """The text less its Markdown, or nothing if it has none."""
        if self._rendered is None:
            hidden = markup(self.raw)
            self._rendered = (Abridged(self.raw, hidden),) if hidden else ()
        return self._rendered

    def numbers(self, mark: DecimalMark) -> dict[Decimal, list[Span]]:
        """Read once, with no emphasis, since `**12,50** €` as typed would also state 50."""
        if self._numbers is None or self._numbers[0] != mark:
            hidden = markup(self.raw, links=False) + invisible(self.raw)
            seen = Abridged(self.raw, sorted(hidden)) if hidden else self
            found: dict[Decimal, list[Span]] = {}
            for value, span in numbers.stated(seen.raw, mark):
                found.setdefault(value, []).append(seen.as_typed(span))
            self._numbers = mark, found
        return self._numbers[1]

    def as_typed(self, span: Span) -> Span:
        return span


class Abridged(Text):
    """A text less some stretches, which knows where its characters stood."""

    __slots__ = ("_offsets", "_starts")

    def __init__(self, whole: str, hidden: list[Span]) -> None:
        pieces, done = [], 0
        self._starts: list[int] = []
        for start, end in (*hidden, (len(whole), len(whole))):
            pieces.append(whole[done:start])
            self._starts.append(done)
            done = max(done, end)
        self._offsets = [0, *accumulate(map(len, pieces[:-1]))]
        super().__init__("".join(pieces))

    def as_typed(self, span: Span) -> Span:
        return self._place(span[0]), self._place(max(span[1] - 1, 0)) + 1

    def _place(self, offset: int) -> int:
        piece = bisect_right(self._offsets, offset) - 1
        return self._starts[piece] + offset - self._offsets[piece]
