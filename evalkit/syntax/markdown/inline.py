"""Where a text has inline markup that its reader does not see.

markdown-it gives no offsets, and CommonMark reads 2*3*4 as emphasis but not **注意：**请.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

from evalkit.syntax.patterns import Span
from evalkit.syntax.words import is_spaced_letter

_BLANK_LINE = r"\n[ \t\r]*\n"
_ADDRESS = (
    r"""\(\s*+(?:<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))*+)(?:\s++(?:"[^"]*+"|'[^']*+'))?\s*+\)"""
)
_TOKEN = rf"\\[!-/:-@\[-`{{-~]|`+|\*+|_+|~~+|!?\[|\]|<https?://[^\s<>]++>|{_BLANK_LINE}"
_LABEL = r"\[([^\[\]\n]*+)\]"


def may_have_markup(text: str) -> bool:
    return (
        "*" in text
        or "_" in text
        or "`" in text
        or "]" in text
        or "\\" in text
        or "~" in text
        or "<" in text
    )


def markup(text: str, *, links: bool = True) -> list[Span]:
    """The marks of emphasis, code spans and escapes, and all of a link but its words. In order."""
    return sorted(_Scanner(text, links).hidden()) if may_have_markup(text) else []


class _Scanner:
    def __init__(self, text: str, links: bool) -> None:
        self._text, self._links = text, links
        self._open: dict[str, list[Span]] = defaultdict(list)
        self._ticks: dict[int, list[int]] = defaultdict(list)
        for run in re.finditer("`+", text):
            self._ticks[len(run[0])].append(run.start())
        self._breaks = [found.start() for found in re.finditer(_BLANK_LINE, text)]
        self._labels = {label.lower() for label in re.findall(rf"(?m)^ *{_LABEL}:", text)}

    def hidden(self) -> Iterator[Span]:
        tokens, at = re.compile(_TOKEN), 0
        while token := tokens.search(self._text, at):
            start, at = token.span()
            match token[0][0]:
                case "\n":
                    self._open.clear()
                case "\\":
                    yield start, start + 1
                case "<":
                    yield from ((start, start + 1), (at - 1, at))
                case "`":
                    if closing := self._end_of_code(start, at):
                        yield from ((start, at), closing)
                        at = closing[1]
                case "!" | "[":
                    self._open["["].append((start, at))
                case "]":
                    opening = self._open["["].pop() if self._open["["] else None
                    if self._links and opening and (end := self._end_of_link(opening[1], start)):
                        yield from (opening, (start, end))
                        at = end
                case _:
                    yield from self._emphasis(start, at)

    def _end_of_code(self, start: int, end: int) -> Span | None:
        size = end - start
        runs = self._ticks[size]
        following = bisect_right(runs, start)
        if following == len(runs):
            return None
        close = runs[following]
        is_apart = bisect_right(self._breaks, start) != bisect_right(self._breaks, close)
        return None if is_apart and size < 3 else (close, close + size)  # A fence may hold gaps.

    def _end_of_link(self, start: int, bracket: int) -> int | None:
        if address := re.compile(_ADDRESS).match(self._text, bracket + 1):
            return address.end()
        label = re.compile(_LABEL).match(self._text, bracket + 1) if self._labels else None
        if label and (label[1] or self._text[start:bracket]).lower() in self._labels:
            return label.end()
        return None

    def _emphasis(self, start: int, end: int) -> Iterator[Span]:
        text = self._text
        sign, before, after = (
            text[start],
            text[start - 1 : start] or " ",
            text[end : end + 1] or " ",
        )
        opens, closes = not after.isspace(), not before.isspace()
        if sign == "_":
            opens, closes = opens and not before.isalnum(), closes and not after.isalnum()
        elif is_spaced_letter(before):  # un**believ**able, but neither a*b*c nor x**2.
            opens = end - start > 1 and before.isalpha() and after.isalpha()
            closes = not (before.isdigit() and after.isdigit())
        waiting = self._open[sign]
        # In `*a (**b**)*` the second run opens, though it could close.
        if waiting and opens and not before.isalnum() and after.isalnum():
            closes = closes and waiting[-1][1] - waiting[-1][0] == end - start
        while closes and waiting and start < end:
            first, last = waiting.pop()
            size = min(last - first, end - start)
            yield from ((last - size, last), (start, start + size))
            start += size
            if first < last - size:
                waiting.append((first, last - size))
        if opens and start < end:
            waiting.append((start, end))
