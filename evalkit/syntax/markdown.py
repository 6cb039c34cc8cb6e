"""Reads Markdown: its fences, paragraphs, tables, code spans, links and emphasis, with offsets.

A CommonMark parser cannot stand in. It keeps no offsets, reads 2*3*4 as emphasis but not bold text
before a Chinese word, and lets a fence that is never closed run to the end of the document, which
would exempt every citation below it.
"""

import html
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from evalkit.syntax.nodes import Span
from evalkit.syntax.text_files import spliced
from evalkit.syntax.words import is_spaced_letter

TITLE = r"""(?:\s++(?:"[^"]*+"|'[^']*+'|\([^()]*+\)))?\s*+"""
LINK_DEFINITION = re.compile(rf"\[(?!\^)([^\[\]]++)\]:\s*+(?:<([^<>]*+)>|(\S++)){TITLE}$")
LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_MARKERS = re.compile(r"(?:[ \t>]|(?:[-*+]|[0-9]{1,9}[.)])[ \t])*+")
_HEADING_OR_RULE = re.compile(r"#{1,6}(?:\s|$)|[-=_*\s]*+$")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:|\s]++$")
PIPE = re.compile(r"(?<!\\)\|")
_FENCE = re.compile(r"(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CODE_INDENT = 4
# Each length of unclosed fence costs one more pass, so longer fences all count as this long.
_LONGEST = 16

_LONGEST_LABEL = 999
_TOKEN = re.compile(r"\\.|`+|!?\[|\]|<(?:code|tt|a)\b")
# Markdown within a tag is read as Markdown.
_HTML_CODE = re.compile(r"<(code|tt)(?:\s[^<>]*+)?>((?:[^<`\]]|\](?!\())*+)</\1>")
_HTML_LINK = re.compile(
    r"""<a\s(?:[^<>]{0,200}\s)?href=["']([^"'<>]*+)["'][^<>]*+>((?:[^<`]|</?code>)*+)</a>"""
)
_STARTS_CODE = re.compile(r"\.{0,2}/?[A-Za-z0-9_]")
_BACKTICKS = re.compile(r"`+")
_INLINE = re.compile(rf"\(\s*+(?:<([^<>\n]*+)>|((?:[^\s()\\]|\\.|\([^\s()]*+\))*+)){TITLE}\)")
_REFERENCE = re.compile(r"\[([^\[\]]*+)\]")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")

_BLANK_LINE = r"\n[ \t\r]*\n"
_INLINE_TOKEN = rf"\\[!-/:-@\[-`{{-~]|`+|\*+|_+|~~+|!?\[|\]|<https?://[^\s<>]++>|{_BLANK_LINE}"
_LINK_LABEL = r"\[([^\[\]\n]*+)\]"
_FRONT_MATTER = re.compile(r"\A---(\n.*?\n)---$", re.DOTALL | re.MULTILINE)


def prose_lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Yields the number, text and kind of each line that is outside fenced code and comments.

    The kind is "heading", "row" for a row of a table, or "text".
    """
    text = _FRONT_MATTER.sub(r"\1", text)
    lines, written = list(lines_of(text)), LINE.findall(text)
    fenced, in_table, in_comment = fenced_lines(lines), False, False
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        below = following.body if following and not following.after_blank else ""
        in_table = (in_table and not line.after_blank) or bool(_TABLE_RULE.match(below))
        bare = written[line.number - 1].lstrip("> \t")
        if line.number in fenced:
            continue
        if in_comment or line.body.startswith("<!--"):
            in_comment = "-->" not in line.body
        elif bare.startswith("|") or (in_table and "|" in bare):
            yield line.number, bare, "row"
        else:
            is_underlined = not line.opens_item and re.fullmatch(r"(?:=+|-+)\s*", below)
            is_heading = is_underlined or re.match(r"#{1,6}(?:\s|$)", line.body)
            yield line.number, bare, "heading" if is_heading else "text"


def cells(row: str) -> list[str]:
    inside = re.sub(r"^\||(?<!\\)\|$", "", row.strip())
    return [cell.strip() for cell in PIPE.split(inside)]


def plain(markdown: str) -> str:
    """Returns the text that a reader sees, with no marks of emphasis, code or links."""
    untagged = re.sub(r"(`+.*?`+|\\.)|</?[A-Za-z]\w*(?:\s[^<>]*|/)?>", r"\1", markdown)
    shown = spliced(untagged, ((span, "") for span in hidden_markup(untagged)))
    return html.unescape(shown).replace("**", "").strip()


def link_target(markdown: str) -> str:
    """Returns the destination of the first link, or "" if there is none."""
    links = (each for each in markup_in(markdown, 0, {}) if isinstance(each, Link))
    return next((unescaped(link.destination.text) for link in links), "")


class Piece(Struct, frozen=True):
    """A stretch of text, with the document's offset of its first character."""

    start: int
    text: str

    def cut(self, start: int, end: int | None = None) -> "Piece":
        """Returns a part of the text, with no white space around it."""
        text = self.text[start:end].lstrip()
        stop = len(self.text) if end is None else end
        return Piece(self.start + stop - len(text), text.rstrip())

    @property
    def span(self) -> Span:
        return (self.start, self.start + len(self.text))

    @property
    def unwrapped(self) -> str:
        return " ".join(filter(None, map(str.strip, self.text.split("\n"))))


class Passage(Piece, frozen=True):
    """A paragraph, a heading, a table cell or a line of code.

    Line endings and the markers after them are all line feeds in `text`, so offsets hold.
    """

    in_table: bool = False


class MarkdownLine(Struct, frozen=True):
    """A line that is not blank. `body` is what follows its markers, from the offset `start`.

    `indents` has the indentation outside any quote, then that inside each quote. `column` is
    where the body starts within the innermost quote.
    """

    number: int
    start: int
    body: str
    indents: tuple[int, ...]
    column: int
    opens_item: bool
    after_blank: bool

    @property
    def end(self) -> int:
        return self.start + len(self.body)

    @property
    def quotes(self) -> int:
        return len(self.indents) - 1


def lines_of(text: str) -> Iterator[MarkdownLine]:
    after_blank = True
    for number, found in enumerate(LINE.finditer(text, int(text.startswith("\ufeff"))), 1):
        written = found[1]
        if not written.strip():
            after_blank = True
            continue
        body = _MARKERS.sub("", written, count=1)
        markers = written[: len(written) - len(body)]
        outside, *quoted = markers.expandtabs(4).split(">")
        levels = [outside, *(level.removeprefix(" ") for level in quoted)]
        yield MarkdownLine(
            number=number,
            start=found.start() + len(markers),
            body=body,
            indents=tuple(len(level) - len(level.lstrip()) for level in levels),
            column=len(levels[-1]),
            opens_item=bool(markers.strip(" \t>")),
            after_blank=after_blank,
        )
        after_blank = False


def fenced_lines(lines: Sequence[MarkdownLine]) -> set[int]:
    """Returns the numbers of the lines of every closed fence, with its opener and closer."""
    marks = [_mark(line) for line in lines]
    runs = Counter(run for run, _ in marks)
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
            # People nest fences of one length. Only an odd number of them shows a slip.
            end = _end(lines, marks, at, margin, may_nest=runs[marks[at][0]] % 2 == 0)
            fenced.update(inside.number for inside in lines[at:end])
    return fenced


def _mark(line: MarkdownLine) -> tuple[str, str]:
    """Returns a line's run of fence characters and its language. Either may be empty."""
    found = _FENCE.match(line.body)
    return (found[1][:_LONGEST], found[2].strip()) if found else ("", "")


def _end(
    lines: Sequence[MarkdownLine],
    marks: Sequence[tuple[str, str]],
    opener: int,
    margin: int,
    *,
    may_nest: bool,
) -> int:
    """Returns the index after a fence's closing line, or its opener's if it never closes."""
    quotes = lines[opener].quotes
    opening, is_nested = marks[opener][0], False
    for at in range(opener + 1, len(lines)):
        line = lines[at]
        if line.quotes < quotes or (quotes and line.after_blank):
            break
        run, language = marks[at]
        indent = line.indents[quotes]
        left_item = indent < margin and bool(line.body or line.quotes > quotes)
        if line.quotes == quotes and not line.opens_item and indent < margin + _CODE_INDENT:
            if language and run == opening:
                if is_nested or not may_nest:
                    break
                is_nested = True
            # A closer that lacks its item's indentation still closes the code just above it.
            if run.startswith(opening) and not language and not (left_item and line.after_blank):
                if not is_nested:
                    return at + 1
                is_nested = False
        if left_item:
            break
    return opener


def passages_of(lines: Sequence[MarkdownLine], fenced: set[int]) -> Iterator[Passage]:
    paragraph: list[MarkdownLine] = []
    columns = 0
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        alone = (
            line.number in fenced or _FENCE.match(line.body) or _HEADING_OR_RULE.match(line.body)
        )
        starts_block = line.after_blank or line.opens_item
        if alone or starts_block:
            columns = 0
        if following and not following.after_blank and _TABLE_RULE.match(following.body):
            columns = len(_cells(following))
        is_row = bool(columns) or line.body.startswith("|")
        if paragraph and (alone or starts_block or is_row or line.quotes > paragraph[0].quotes):
            yield _joined(paragraph)
            paragraph = []
        if not paragraph and LINK_DEFINITION.match(line.body):
            continue
        if alone:
            yield Passage(line.start, line.body)
        elif is_row:
            yield from _row(line, columns)
        else:
            paragraph.append(line)
    if paragraph:
        yield _joined(paragraph)


def _joined(lines: Sequence[MarkdownLine]) -> Passage:
    rest = ("\n" * (line.start - before.end) + line.body for before, line in pairwise(lines))
    return Passage(lines[0].start, lines[0].body + "".join(rest))


def _row(line: MarkdownLine, columns: int) -> list[Passage]:
    """Splits a table's row into cells.

    With too many, a pipe was not escaped, so the row is read whole.
    """
    cells = _cells(line)
    return cells if len(cells) <= columns else [Passage(line.start, line.body, in_table=True)]


def _cells(line: MarkdownLine) -> list[Passage]:
    body = line.body.rstrip()
    edges = [-1, *(pipe.start() for pipe in PIPE.finditer(body)), len(body)]
    return [
        Passage(line.start + left + 1, body[left + 1 : right], in_table=True)
        for left, right in pairwise(edges)
        if right > left + 1
    ]


class CodeSpan(Struct, frozen=True):
    span: Span
    inner: Span
    is_html: bool = False


class Link(Struct, frozen=True):
    span: Span
    inner: Span
    destination: Piece
    codes: list[CodeSpan]


def definitions_in(lines: Iterable[MarkdownLine]) -> dict[str, Piece]:
    """Returns the destinations of reference-style links, by label. The first of a label holds."""
    found: dict[str, Piece] = {}
    for line in lines:
        if definition := LINK_DEFINITION.match(line.body):
            found.setdefault(_label(definition[1]), _destination(definition, line.start))
    return found


def unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def markup_in(text: str, offset: int, definitions: Mapping[str, Piece]) -> list[CodeSpan | Link]:
    """Returns the code spans and links in `text`, which starts at the document's `offset`."""
    runs: dict[int, list[int]] = {}
    for run in _BACKTICKS.finditer(text):
        runs.setdefault(len(run[0]), []).append(run.start())
    found: list[CodeSpan | Link] = []
    openers: list[tuple[re.Match[str], int]] = []
    at = 0
    while token := _TOKEN.search(text, at):
        at = token.end()
        if token[0].startswith("`"):
            closers = runs.get(len(token[0]), [])
            index = bisect_left(closers, at)
            if index < len(closers) and not _opens_instead(text, closers, index, len(token[0])):
                at = closers[index] + len(token[0])
                found.append(CodeSpan((token.start(), at), (token.end(), closers[index])))
        elif token[0].startswith("<"):
            if element := _element(text, token.start(), offset):
                found.append(element)
                at = element.span[1]
        elif token[0] in ("[", "!["):
            openers.append((token, len(found)))
        elif token[0] == "]" and openers:
            opener, before = openers.pop()
            inner = (opener.end(), token.start())
            destination, at = _target(text, inner, offset, definitions)
            if destination and opener[0] == "[":
                codes = [code for code in found[before:] if isinstance(code, CodeSpan)]
                found[before:] = [Link((opener.start(), at), inner, destination, codes)]
                openers.clear()
    return found


def _opens_instead(text: str, runs: list[int], index: int, size: int) -> bool:
    """Says whether a backtick opens the next span.

    After a stray one, CommonMark would close on it and lose that span.
    """
    later = len(runs) - index - 1
    if not later or not _STARTS_CODE.match(text, runs[index] + size):
        return False
    before = text[runs[index] - 1]
    return before.isspace() or (later % 2 == 1 and (before in "(*" or not before.isascii()))


def _element(text: str, at: int, offset: int) -> CodeSpan | Link | None:
    if code := _HTML_CODE.match(text, at):
        return CodeSpan(code.span(), code.span(2), is_html=True)
    if link := _HTML_LINK.match(text, at):
        inside = _HTML_CODE.finditer(text, *link.span(2))
        codes = [CodeSpan(code.span(), code.span(2), is_html=True) for code in inside]
        return Link(link.span(), link.span(2), Piece(offset + link.start(1), link[1]), codes)
    return None


def _target(
    text: str, inner: Span, offset: int, definitions: Mapping[str, Piece]
) -> tuple[Piece | None, int]:
    """Returns where bracketed text leads, if anywhere, and the offset at which to read on."""
    start, end = inner
    after = end + 1
    if inline := _INLINE.match(text, after):
        return _destination(inline, offset), inline.end()
    own_label = text[start:end] if end - start <= _LONGEST_LABEL else ""
    if reference := _REFERENCE.match(text, after):
        destination = definitions.get(_label(reference[1] or own_label))
        return destination, reference.end() if destination else after
    return definitions.get(_label(own_label)), after


def _destination(found: re.Match[str], offset: int) -> Piece:
    """Returns a link's destination, which is the last group that matched."""
    group = found.lastindex or 0
    return Piece(offset + found.start(group), found[group])


def _label(written: str) -> str:
    return " ".join(written.split()).casefold()


def may_have_markup(text: str) -> bool:
    return any(mark in text for mark in "*_`]\\~<")


def hidden_markup(text: str, *, links: bool = True) -> list[Span]:
    """Returns, in order, the spans of inline markup that a reader does not see."""
    return sorted(_Scanner(text, links).hidden()) if may_have_markup(text) else []


class _Scanner:
    def __init__(self, text: str, links: bool) -> None:
        self._text, self._links = text, links
        self._open: dict[str, list[Span]] = defaultdict(list)
        self._ticks: dict[int, list[int]] = defaultdict(list)
        for run in re.finditer("`+", text):
            self._ticks[len(run[0])].append(run.start())
        self._breaks = [found.start() for found in re.finditer(_BLANK_LINE, text)]
        self._labels = {label.lower() for label in re.findall(rf"(?m)^ *{_LINK_LABEL}:", text)}

    def hidden(self) -> Iterator[Span]:
        tokens, at = re.compile(_INLINE_TOKEN), 0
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
        if address := _INLINE.match(self._text, bracket + 1):
            return address.end()
        label = re.compile(_LINK_LABEL).match(self._text, bracket + 1) if self._labels else None
        if label and (label[1] or self._text[start:bracket]).lower() in self._labels:
            return label.end()
        return None

    def _emphasis(self, start: int, end: int) -> Iterator[Span]:
        sign = self._text[start]
        before, after = self._text[start - 1 : start] or " ", self._text[end : end + 1] or " "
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
