"""Splits a prompt into rules: its sentences and list items, in English or Chinese.

Prompts are only loosely Markdown: rules written one to a line are one paragraph to a parser.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from evalkit.syntax.markdown.blocks import LINE
from evalkit.syntax.words import CHINESE

_MARKER = re.compile(
    r"[ \t>]*(?:(?:[-*+•]|\d+(?:\.\d+)*[.)]|\(\w{1,2}\)|[a-zA-Z][.)]|(?i:step|rule) \d+[.:])[ \t]+"
    rf"|\d+[.)](?=[{CHINESE}])|(?:\d+|[一二三四五六七八九十]+)[、．）][ \t]*|（\w{{1,2}}）[ \t]*)"
)
_HEADING = re.compile(
    r"#{1,6}(?:\s.*)?|#{2,6}.*|</?[\w-]+(?:\s[^<>]*)?/?>|(?:```|~~~).*|【[^】]*】[:：]?|\[[\w ]+\]"
    r"|\*\*[^*.!。！]+\*\*[:：]?|={2,}.*={2,}|<!--.*-->"
    rf"|(?:[^\s{CHINESE}.!?]+ ){{0,2}}[^\s{CHINESE}.!?]+:|[{CHINESE}]{{1,6}}[:：]"
)
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_END = re.compile(rf"""[.!?]+["'”’)\]*_`]*(?=\s|$)|[。！？；]+[”’」』）*]*|(?<=[{CHINESE}])[!?]+""")
_ABBREVIATION = re.compile(
    r"(?:\b(?:e\.g|i\.e|vs|cf|mrs?|ms|dr|prof|st|approx|incl|fig)|\.\.)\.\Z", re.IGNORECASE
)
_MAYBE_ABBREVIATION = re.compile(r"\b(?:etc|no|inc|ltd|max|min|[a-z]\.[a-z])\.\Z", re.IGNORECASE)
_GOES_ON = re.compile(r"\s*[a-z0-9(]")
_UNFINISHED = re.compile(
    r"(?:[,，、(]|\b(?:the|an?|of|to|in|on|for|and|or|with|by|from|is|are|e\.g\.|i\.e\.))\Z"
)
_LETTER = re.compile(r"[^\W\d_]")
_WRAPPED_WIDTH = 40


@dataclass(frozen=True)
class Rule:
    """`item_start` is where its list marker begins if it is a whole item, and else `start`."""

    start: int
    end: int
    item_start: int


@dataclass
class _Block:
    marker: int
    start: int
    end: int


def rules_of(text: str) -> Iterator[Rule]:
    for block in _blocks(text):
        spans = [span for span in _sentences(text, block) if _LETTER.search(text, *span)]
        for start, end in spans:
            whole = (start, end) == (block.start, block.end)
            yield Rule(start, end, block.marker if whole else start)


def _blocks(text: str) -> list[_Block]:
    """Paragraphs and list items, each joined across the lines that it was wrapped over."""
    lines = list(LINE.finditer(text))
    blocks: list[_Block] = []
    above = ""
    for number, found in enumerate(lines):
        line = found[0].strip()
        start = found.start() + len(found[0]) - len(found[0].lstrip())
        end = start + len(line)
        marker = _MARKER.match(text, start, end)
        below = lines[number + 1][0].strip() if number + 1 < len(lines) else ""
        underlined = _UNDERLINE.fullmatch(below) and not (marker or above or _END.search(line))
        wrapped = above and not marker and _continues(above, line)
        heading = _HEADING.fullmatch(line) and not marker and not (wrapped and line[0].islower())
        if not line or heading or underlined or _UNDERLINE.fullmatch(line):
            line = ""
        elif wrapped:
            blocks[-1].end = end
        else:
            blocks.append(_Block(start, marker.end() if marker else start, end))
        above = line
    return blocks


def _continues(above: str, line: str) -> bool:
    """Tells a wrapped sentence from rules written one to a line without full stops."""
    if above.endswith((":", "：", "|")) or re.match(r"[\w-]+: ", line):
        return False
    if line[:1].islower() or _UNFINISHED.search(above[-12:]):
        return True
    chinese = len(re.findall(f"[{CHINESE}]", above))
    return bool(_END.search(line)) and bool(chinese or len(above) >= _WRAPPED_WIDTH)


def _sentences(text: str, block: _Block) -> Iterator[tuple[int, int]]:
    start = block.start
    for stop in _END.finditer(text, block.start, block.end):
        end = stop.end()
        tail = text[max(start, end - 10) : end]
        goes_on = _GOES_ON.match(text, end, block.end)
        unsure = _MAYBE_ABBREVIATION.search(tail) or tail[-1] in "\"'”’)"
        if _ABBREVIATION.search(tail) or (goes_on and unsure):
            continue
        yield start, end
        start = end
        while start < block.end and text[start].isspace():
            start += 1
    if start < block.end:
        yield start, block.end
