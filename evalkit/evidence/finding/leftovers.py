"""What is left once a passage is read: lines with no file beside them, and near misses."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from evalkit.evidence.citation import Citation, Doubt
from evalkit.evidence.finding.lines import RANGES, with_lines
from evalkit.evidence.finding.passages import Reading, blanked
from evalkit.evidence.finding.places import TYPES, Place
from evalkit.syntax.markdown.blocks import Piece

_LINES = re.compile(
    rf"(?<![\w-])(?<!command )(?<!Command )[Ll]ines?\s~?{RANGES}(?![0-9A-Za-z%]|\.[0-9])"
    r"(?P<elsewhere>\s(?:of|in)\b)?"
)
_SHORTHAND = re.compile(rf"`[:L]{RANGES}`")
_FILE = rf"(?<![\w./@-])[\w./@-]{{1,200}}\.(?:{TYPES})\b"
_NEAR_MISS = re.compile(
    rf"(?P<no_claim>`[^`\s\0]{{1,80}}`\**(?:\s\w++)?\sin\s\**[\[`]{{0,2}}{_FILE}`?)"
    rf"|{_FILE}[`*\"]{{0,3}}(?:::?[\w~]|#L[0-9]|\s?[·・]\s?[^\s\0]|,\sline\s[0-9]|\s@\s?[0-9])"
    r"[^\s\0`]{0,80}"
    rf"|(?P<file_unclear>{_LINES.pattern})"
)


def loose_lines(readings: Sequence[Reading], line_at: Callable[[int], int], place: Place) -> None:
    """Gives "lines 3-9" to the file named before it, if its line or table row names no other."""
    named: dict[int, dict[str, int]] = {}
    for reading in readings:
        offset = reading.passage.start
        files = [(offset + each.span[0], each.path) for each in reading.mentions]
        # A link's path and another repository's do not start where this one's would.
        files += [(c.span[0], "" if c.is_link or c.commit else c.path) for c in reading.citations]
        for start, path in sorted(files):
            named.setdefault(line_at(start), {}).setdefault(path, start)
    for reading in readings:
        offset, found = reading.passage.start, []
        for stated in _stated_in(reading):
            start, end = offset + stated.start(), offset + stated.end()
            on_line = named.get(line_at(start), {})
            path = next(iter(on_line)) if len(on_line) == 1 else ""
            if path and on_line[path] < start:
                bare = Citation(doc=place.doc, line=0, span=(start, end), form="line", path=path)
                wrapped = structs.replace(bare, wrapping="code" if stated[0][0] == "`" else "plain")
                found.append(with_lines(wrapped, stated, offset))
        reading.take(found)


def _stated_in(reading: Reading) -> Iterator[re.Match[str]]:
    plain = blanked(reading.rest, (code.span for code in reading.codes))
    yield from (stated for stated in _LINES.finditer(plain) if not stated["elsewhere"])
    # Only after a line has been cited is `:8080` likelier a line than a port.
    if any(found.lines for found in reading.citations):
        shorthands = (_SHORTHAND.fullmatch(reading.rest, *code.span) for code in reading.codes)
        yield from filter(None, shorthands)


def passed_over(reading: Reading) -> Iterator[tuple[Piece, Doubt]]:
    for near in _NEAR_MISS.finditer(reading.rest):
        piece = reading.passage.cut(*near.span())
        if near["no_claim"]:
            yield piece, "no_claim"
        else:
            yield piece, "file_unclear" if near["file_unclear"] else "unknown_form"
