"""Which lines are in a closed code fence.

A Markdown parser cannot say: it lets a fence that is never closed run to the document's end.
"""

import re
from collections.abc import Sequence

from evalkit.syntax.markdown.lines import Line

FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE_INDENT = 4
# Each length of unclosed fence costs one more pass, so longer fences all count as this long.
_LONGEST = 16


def fenced_lines(lines: Sequence[Line]) -> set[int]:
    """The numbers of the lines of every closed fence, its opener and closer included."""
    marks = [_mark(line) for line in lines]
    fenced: set[int] = set()
    item_columns: dict[int, list[int]] = {}
    for at, line in enumerate(lines):
        if line.number in fenced or not line.body:
            continue
        if at and line.quotes > lines[at - 1].quotes:
            item_columns.pop(line.quotes, None)
        columns = item_columns.setdefault(line.quotes, [0])
        while line.indents[-1] < columns[-1]:
            columns.pop()
        if line.opens_item:
            columns.append(line.column)
        if marks[at][0]:
            # Site generators indent whole blocks, fences included, under a note or a tab.
            margin = line.column if line.column - columns[-1] >= _CODE_INDENT else columns[-1]
            fenced.update(inside.number for inside in lines[at : _end(lines, marks, at, margin)])
    return fenced


def _mark(line: Line) -> tuple[str, str]:
    """The line's run of fence characters and its language; either may be empty."""
    found = FENCE.match(line.body)
    return (found[1][:_LONGEST], found[2].strip()) if found else ("", "")


def _end(lines: Sequence[Line], marks: Sequence[tuple[str, str]], opener: int, margin: int) -> int:
    """The index after the fence's closer, or the opener's own if there is none."""
    quotes = lines[opener].quotes
    opening = marks[opener][0]
    for at in range(opener + 1, len(lines)):
        line = lines[at]
        if line.quotes < quotes or (quotes and line.after_blank):
            break
        run, language = marks[at]
        indent = line.indents[quotes]
        left_item = indent < margin and bool(line.body or line.quotes > quotes)
        if line.quotes == quotes and not line.opens_item and indent < margin + _CODE_INDENT:
            if language and run == opening:
                break
            # A closer that lacks its item's indentation still closes the code just above it.
            if run.startswith(opening) and not language and not (left_item and line.after_blank):
                return at + 1
        if left_item:
            break
    return opener
