"""Pinned citations in plain text, where nothing but their shape says where they start."""

import re
from collections.abc import Iterator

from msgspec import structs

from evalkit.evidence.citation import Citation
from evalkit.evidence.finding.forms import (
    COMMIT,
    REPO,
    parts_of,
    read,
)
from evalkit.evidence.finding.lines import AFTER_PATH
from evalkit.evidence.finding.places import LONGEST_PATH, Place
from evalkit.syntax.markdown.blocks import Piece
from evalkit.syntax.markdown.markup import unescaped

BARRIER = "\0"
"""Stands in for text that a citation may not cross."""
_ENDING = re.compile(
    rf"[·・]\s*+({COMMIT})(?![-._/]*+[A-Za-z0-9])(?!\s*+[·・]\s*+{COMMIT}(?![A-Za-z0-9]))(_*)"
)
# Matched on reversed text, since a search for a pattern's end takes quadratic time.
_PATH_BACKWARDS = re.compile(r"(?:[\w./@+~\\-]|>[^<>]++<|\][\w.]++\[|(?<=/)\)[\w.]++\()*+")
_TAG = re.compile(r".*</?(?:br|p|td|th|li|b|i|em|strong|code|sub|sup|small|span|div) ?/?>")
_CHINESE_LEAD = re.compile(r"[^\x00-\x7f]++(?=[A-Za-z_])")
_PARTS_AFTER_PATH = (1, 0, 2, 3)


def pinned_in(prose: Piece, place: Place) -> Iterator[Citation]:
    at = 0
    for ending in _ENDING.finditer(prose.text):
        at = max(at, prose.text.rfind(BARRIER, at, ending.start()) + 1)
        for start in _starts(parts_of(prose.cut(at, ending.start())), place):
            if ending[2] and prose.text.startswith(ending[2], start - prose.start):
                start += len(ending[2])
            if found := read(prose.cut(start - prose.start, ending.end(1)), place):
                path, anchor = unescaped(found.path), unescaped(found.anchor)
                yield structs.replace(found, path=path, anchor=anchor, wrapping="plain")
                break
        at = ending.end()


def _starts(parts: list[Piece], place: Place) -> Iterator[int]:
    """Where a citation that ends with these parts may start, the likeliest first."""
    for index in (len(parts) - 1 - after for after in _PARTS_AFTER_PATH if after < len(parts)):
        part = parts[index]
        lines = AFTER_PATH.search(part.text)
        before_lines = part.cut(0, lines.start()).text if lines else part.text
        path = path_ending(before_lines, place)
        if not path or not (lines or place.looks_like_path(path)):
            continue
        if index and path == before_lines and (repo := REPO.match(parts[index - 1].text[::-1])):
            yield parts[index - 1].span[1] - repo.end()
        yield part.start + len(before_lines) - len(path)


def path_ending(text: str, place: Place) -> str:
    if place.is_file(text):
        return text
    found = _PATH_BACKWARDS.match(text[-LONGEST_PATH:][::-1])
    word = found[0][::-1] if found else ""
    if tag := _TAG.match(word):
        word = word[tag.end() :]
    if word.startswith("//"):
        return ""
    # Chinese prose runs into a path with no space between.
    starts = [0, *(at + 1 for at, letter in enumerate(word) if not letter.isascii())]
    for start in starts:
        if place.is_file(word[start:]):
            return word[start:]
    lead = _CHINESE_LEAD.match(word)
    return word[lead.end() :] if lead else word
