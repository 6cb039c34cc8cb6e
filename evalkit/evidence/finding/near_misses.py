"""What looks like a citation in the text that is left once a passage is read."""

import re
from collections.abc import Iterator

from evalkit.evidence.citation import Doubt
from evalkit.evidence.finding.loose import LINES
from evalkit.evidence.finding.passages import Reading
from evalkit.evidence.finding.places import FILE
from evalkit.syntax.markdown.blocks import Piece

_NEAR_MISS = re.compile(
    rf"(?P<no_claim>`[^`\s\0]{{1,80}}+`\**+(?:\s\w++)?\sin\s\**+[\[`]{{0,2}}{FILE}`?)"
    rf"|{FILE}(?:\]\([^\s()]{{1,200}}+\))?(?:[`*\"]{{0,3}}(?:::?[\w~]|\s?[·・]\s?[^\s\0]|\s@\s?[0-9]"
    r"|,?\s\(?(?:lines?\s|L)[0-9])|#L[0-9])[^\s\0`]{0,80}"
    rf"|(?P<file_unclear>{LINES.pattern})"
)


def near_misses(reading: Reading) -> Iterator[tuple[Piece, Doubt]]:
    for near in _NEAR_MISS.finditer(reading.rest):
        piece = reading.passage.cut(*near.span())
        if near["no_claim"]:
            yield piece, "no_claim"
        else:
            yield piece, "file_unclear" if near["file_unclear"] else "unknown_form"
