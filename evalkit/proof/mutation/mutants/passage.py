"""A prompt as its reader sees it, with the way back from each character to the file."""

import re
import sys
from functools import cached_property

HIDDEN = "\ufffc"  # stands for each character of a placeholder

_UNIT = re.compile(
    r"\\(?:[ux]\{[0-9a-fA-F]+\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}"
    r"|N\{[^}]*\}|[0-7]{1,3}|\r\n|.)|.",
    re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\n": "", "\r\n": "", "\r": ""}
_PLACEHOLDER = re.compile(
    r"\{\{.{0,500}?\}\}|\{%.{0,500}?%\}|\{#.{0,2000}?#\}|<%.{0,500}?%>|\$\{[^{}]*\}"
    r"""|\{[^{}"\n]{0,200}\}|\{\w+\["[^{}\n]*\}|\$\$|\$[A-Za-z_][A-Za-z0-9_]*|%%"""
    r"|%(?:\([^()\n]*\)|\d+\$)?[-#0+]?\d*(?:\.\d+)?[sdifrgxea]"
    r"|[{}]",  # a lone brace may be half of a format string's pair
    re.DOTALL,
)


class Passage:
    """Built from the stretches of a file that make up one text, in order."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.starts: list[int] = []
        self.ends: list[int] = []
        self._characters: list[str] = []

    def add_text(self, start: int, end: int, *, escapes: bool = False) -> None:
        if not escapes or self.source.find("\\", start, end) < 0:
            self._characters += self.source[start:end]
            self.starts += range(start, end)
            self.ends += range(start + 1, end + 1)
            return
        for unit in _UNIT.finditer(self.source, start, end):
            if character := _decoded(unit[0]):
                self._add(character, *unit.span())

    def add_placeholder(self, start: int, end: int) -> None:
        self._add(HIDDEN, start, end)

    def _add(self, character: str, start: int, end: int) -> None:
        self._characters.append(character)
        self.starts.append(start)
        self.ends.append(end)

    @cached_property
    def text(self) -> str:
        return _PLACEHOLDER.sub(lambda found: HIDDEN * len(found[0]), "".join(self._characters))

    def span(self, start: int, end: int) -> tuple[int, int]:
        return self.starts[start], self.ends[end - 1]

    def rewritten(self, start: int, end: int, kept: set[int], new: str = "") -> str:
        """The source of a stretch, less the characters not `kept`, and with `new` in front.

        What lies between characters stays: quotes that close and open, and continued lines.
        """
        pieces = [new]
        for index in range(start, end):
            if index > start:
                pieces.append(self.source[self.ends[index - 1] : self.starts[index]])
            if index in kept:
                pieces.append(self.source[self.starts[index] : self.ends[index]])
        return "".join(pieces)


def _decoded(unit: str) -> str:
    if len(unit) == 1:
        return unit
    escaped = unit[1:]
    if len(escaped) > 1 and escaped[0] in "xuU":
        return chr(min(int(escaped[1:].strip("{}"), 16), sys.maxunicode))
    return _ESCAPES.get(escaped, "\ufffd" if escaped[0].isalnum() else escaped)
