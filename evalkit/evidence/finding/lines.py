"""The ways to state lines: `:12`, `L12-20`, `:12,40`, `(lines 12-20)`, `@ ~12`."""

import re

from msgspec import structs

from evalkit.evidence.citation import Citation
from evalkit.syntax.markdown.blocks import Piece
from evalkit.syntax.nodes import Span

_NUMBER = r"[0-9]{1,9}+"
_TO = r"\s*+[-–—~～]\s*+L?"
RANGE = rf"(?P<first>{_NUMBER})(?:C[0-9]+)?(?:{_TO}(?P<last>{_NUMBER})(?:C[0-9]+)?)?"
# In "a.py:3, 12 of them", the second number counts something.
_NEXT = (
    rf"(?:[,，、]L?{_NUMBER}(?:{_TO}{_NUMBER})?+"
    rf"|(?:,|,? and| &)\sL?{_NUMBER}(?:{_TO}{_NUMBER}|(?!\s*+(?!and\b)[A-Za-z%])))(?!\.?[0-9])"
)
RANGES = rf"{RANGE}(?P<more>(?:{_NEXT}){{1,200}})?"
LABEL = r"(?:[Ll]ines?:?\s{1,9}+[~L]?|L(?=[0-9]))"
AFTER_PATH = re.compile(
    rf"(?:[\s#:]L|:~?|,?\s[Ll]ines?\s~?|(?P<open>\s?\(){LABEL}){RANGES}(?::[0-9]+)?(?(open)\))\Z"
)
ALONE = re.compile(rf"\A(?:L|@\s*+[L:~]?){RANGES}\Z")
# With no space on either side, as in `react@18`, the sign is part of the anchor.
AFTER_ANCHOR = re.compile(
    rf"(?:\s@|@(?=\s))\s*+[~≈]?(?:{LABEL}|:)?{RANGES}\+?(?:\s*+[(（][^()（）]*+[)）])?\Z"
)
FRAGMENT = re.compile(rf"(?:#L|:){RANGE}(?::[0-9]++)?\Z")
_LISTED = re.compile(rf"({_NUMBER})(?:{_TO}({_NUMBER}))?")


def without_lines(piece: Piece, ending: re.Pattern[str], found: Citation) -> tuple[Piece, Citation]:
    """Moves the lines that end a piece into the citation."""
    stated = ending.search(piece.text)
    if not stated:
        return piece, found
    return piece.cut(0, stated.start()), with_lines(found, stated, piece.start)


def with_lines(found: Citation, stated: re.Match[str], offset: int) -> Citation:
    """The lines read last are the citation's own."""

    def digits(end: str) -> tuple[Span, ...]:
        start, stop = stated.span(end)
        return ((offset + start, offset + stop),) if stated[end] else ()

    first = int(stated["first"])
    if more := stated.groupdict().get("more"):
        ends = [(stated["first"], stated["last"]), *_LISTED.findall(more)]
        listed = tuple((int(start), int(end or start)) for start, end in ends)
        reach = (min(map(min, listed)), max(map(max, listed)))
        # An anchor far from all of them is at one place, which then stands for the whole list.
        whole = (offset + stated.start("first"), offset + stated.end("more"))
        return structs.replace(found, lines=reach, listed=listed, first_at=(*found.first_at, whole))
    same_start = found.lines if found.lines and found.lines[0] == first else (first, first)
    return structs.replace(
        found,
        lines=(first, int(stated["last"])) if stated["last"] else same_start,
        first_at=found.first_at + digits("first"),
        last_at=found.last_at + digits("last"),
    )
