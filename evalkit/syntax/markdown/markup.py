"""Code spans and links, with the exact offsets that a Markdown parser does not keep."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping

from msgspec import Struct

from evalkit.syntax.markdown.blocks import DEFINITION, TITLE, Line, Piece
from evalkit.syntax.nodes import Span

_LONGEST_LABEL = 999
_TOKEN = re.compile(r"\\.|`+|!?\[|\]|<(?:code|tt|a)\b")
# Markdown within a tag is read as Markdown.
_HTML_CODE = re.compile(r"<(code|tt)(?:\s[^<>]*+)?>((?:[^<`\]]|\](?!\())*+)</\1>")
_HTML_LINK = re.compile(
    r"""<a\s(?:[^<>]{0,200}\s)?href=["']([^"'<>]*+)["'][^<>]*+>((?:[^<`]|</?code>)*+)</a>"""
)
_STARTS_CODE = re.compile(r"\.{0,2}/?[A-Za-z0-9_]")
_BACKTICKS = re.compile(r"`+")
_INLINE = re.compile(
    rf"\(\s*+(?:<([^<>\n]*+)>|((?:[^\s()\\]|\\.|\([^\s()]*+\))*+)){TITLE}\)",
)
_REFERENCE = re.compile(r"\[([^\[\]]*+)\]")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")


class Code(Struct, frozen=True):
    span: Span
    inner: Span
    is_html: bool = False


class Link(Struct, frozen=True):
    span: Span
    inner: Span
    destination: Piece
    codes: list[Code]


def definitions_in(lines: Iterable[Line]) -> dict[str, Piece]:
    """The destinations of reference-style links, by label. The first of a label holds."""
    found: dict[str, Piece] = {}
    for line in lines:
        if definition := DEFINITION.match(line.body):
            found.setdefault(_label(definition[1]), _destination(definition, line.start))
    return found


def unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text)


def markup_in(text: str, offset: int, definitions: Mapping[str, Piece]) -> list[Code | Link]:
    """Spans are within `text`, which starts at the document's `offset`."""
    runs: dict[int, list[int]] = {}
    for run in _BACKTICKS.finditer(text):
        runs.setdefault(len(run[0]), []).append(run.start())
    found: list[Code | Link] = []
    openers: list[tuple[re.Match[str], int]] = []
    at = 0
    while token := _TOKEN.search(text, at):
        at = token.end()
        if token[0].startswith("`"):
            closers = runs.get(len(token[0]), [])
            index = bisect_left(closers, at)
            if index < len(closers) and not _opens_instead(text, closers, index, len(token[0])):
                at = closers[index] + len(token[0])
                found.append(Code((token.start(), at), (token.end(), closers[index])))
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
                codes = [code for code in found[before:] if isinstance(code, Code)]
                found[before:] = [Link((opener.start(), at), inner, destination, codes)]
                openers.clear()
    return found


def _opens_instead(text: str, runs: list[int], index: int, size: int) -> bool:
    """After a stray backtick, CommonMark closes on the next span's opener, and loses it."""
    later = len(runs) - index - 1
    if not later or not _STARTS_CODE.match(text, runs[index] + size):
        return False
    before = text[runs[index] - 1]
    return before.isspace() or (later % 2 == 1 and (before in "(*" or not before.isascii()))


def _element(text: str, at: int, offset: int) -> Code | Link | None:
    if code := _HTML_CODE.match(text, at):
        return Code(code.span(), code.span(2), is_html=True)
    if link := _HTML_LINK.match(text, at):
        inside = _HTML_CODE.finditer(text, *link.span(2))
        codes = [Code(code.span(), code.span(2), is_html=True) for code in inside]
        return Link(link.span(), link.span(2), Piece(offset + link.start(1), link[1]), codes)
    return None


def _target(
    text: str, inner: Span, offset: int, definitions: Mapping[str, Piece]
) -> tuple[Piece | None, int]:
    """Where the bracketed text leads, if anywhere, and the offset at which to read on."""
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
    """The last group that matched is the destination, with or without angle brackets."""
    group = found.lastindex or 0
    return Piece(offset + found.start(group), found[group])


def _label(written: str) -> str:
    return " ".join(written.split()).casefold()
