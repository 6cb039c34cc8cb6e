"""Lines with no file beside them, which belong to the file that their row or section is about."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec import structs

from evalkit.evidence.citation import Citation
from evalkit.evidence.finding.lines import RANGES, with_lines
from evalkit.evidence.finding.passages import Reading, blanked
from evalkit.evidence.finding.places import FILE, Place, is_code
from evalkit.syntax.markdown.blocks import Line

# After `", ` it is a frame of a Python traceback.
LINES = re.compile(
    r"(?:\b[Ll](?<!-[Ll])(?<![Cc]ommand l)(?<!\", l)ines?\s~?|(?<=\()L(?=[0-9]{2}|[0-9][-–]))"
    rf"(?>{RANGES})"
    r"(?![0-9A-Za-z%]|\.[0-9]|\s(?:hours|minutes|days|times)\b)(?P<elsewhere>\s(?:of|in)\b)?"
)
_SHORTHAND = re.compile(rf"`[:L]{RANGES}`")
_FILE = re.compile(FILE)
_SECTION = re.compile(r"#{1,6}\s|[-=_*]{3,}\s*+$")
# What stands before the file in a line that makes it the subject of those below.
_LABEL = re.compile(r"(?:#[^(]*|\*\*[^*]*+(?:\*\*:?\s\(?)?|(?:File|Location|Path|In):?\s)")
_ALONE = re.compile(r"\S++(?:\s\([^()]*+\))?:?\s*+")
_LONGEST_LABEL = 120

Files = list[tuple[str, int]]
Named = dict[int, dict[str, int]]
"""The paths on each line, with the offset at which each is first named."""


def take_loose_lines(
    readings: Sequence[Reading], lines: Sequence[Line], line_at: Callable[[int], int], place: Place
) -> None:
    """`lines` are those outside fences."""
    waiting = [(reading, loose) for reading in readings if (loose := list(_stated_in(reading)))]
    if not waiting:
        return
    named = _named(readings, line_at)
    subjects = dict(_subjects(lines, named))
    for reading, all_stated in waiting:
        offset, found = reading.passage.start, []
        for stated in all_stated:
            start, end = offset + stated.start(), offset + stated.end()
            before = [path for path, at in subjects.get(line_at(start), ()) if at < start]
            path = before[0] if len(before) == 1 else ""
            # A function's lines are not in the data file that was named before it.
            has_call = "()" in reading.rest[max(0, stated.start() - 40) : stated.start()]
            if path and (is_code(path) or not has_call):
                bare = Citation(doc=place.doc, line=0, span=(start, end), form="line", path=path)
                wrapped = structs.replace(bare, wrapping="code" if stated[0][0] == "`" else "plain")
                found.append(with_lines(wrapped, stated, offset))
        reading.take(found)


def _stated_in(reading: Reading) -> Iterator[re.Match[str]]:
    if "ine" in reading.rest or "(L" in reading.rest:
        plain = blanked(reading.rest, (code.span for code in reading.codes))
        yield from (stated for stated in LINES.finditer(plain) if not stated["elsewhere"])
    # Only beside a cited line is `:8080` likelier a line than a port.
    if any(found.lines for found in reading.citations):
        shorthands = (_SHORTHAND.fullmatch(reading.rest, *code.span) for code in reading.codes)
        yield from filter(None, shorthands)


def _named(readings: Sequence[Reading], line_at: Callable[[int], int]) -> Named:
    named: Named = {}
    for reading in readings:
        files = [(reading.passage.start + each.span[0], each.path) for each in reading.mentions]
        # A link's path, or a pinned one, would mean another file without its link or commit.
        files += [(c.span[0], "" if c.is_link or c.commit else c.path) for c in reading.citations]
        for start, path in sorted(files):
            named.setdefault(line_at(start), {}).setdefault(path, start)
    return named


def _subjects(lines: Sequence[Line], named: Named) -> Iterator[tuple[int, Files]]:
    """A line's first files, or else the one of the label above, until another file is named."""
    above: Files = []
    for line in lines:
        here = named.get(line.number, {})
        names = {posixpath.basename(path) for path in (*here, *_FILE.findall(line.body))}
        if _SECTION.match(line.body) or names - {posixpath.basename(path) for path, _ in above}:
            above = []
        yield line.number, list(here.items())[:2] or above
        if len(here) != 1 or len(names) != 1:
            continue
        (only,) = here.items()
        is_label = _LABEL.fullmatch(line.body, 0, only[1] - line.start) or _ALONE.fullmatch(
            line.body
        )
        if is_label and len(line.body) <= _LONGEST_LABEL:
            above = [only]
