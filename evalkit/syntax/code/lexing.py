"""Tells code from comments and strings, and knows the keywords of common languages."""

import functools
import keyword
import posixpath
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, Literal

from evalkit.syntax.nodes import Span

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
DOCUMENT_SUFFIXES = (*MARKDOWN_SUFFIXES, ".rst", ".txt", ".adoc")
PYTHON_SUFFIXES = (".py", ".pyi", ".pyw")
SCRIPT_SUFFIXES = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")

_MODIFIERS = (
    "abstract|async|declare|default|export|extern|final|internal|open|private|protected|"
    r"public|pub(?:\([\w ]+\))?|sealed|static|unsafe"
)
_DEFINERS = (
    r"def|defp|class|function\*?|const(?: fn| enum)?|fn|fun|func|let(?: mut)?|var|val|"
    "interface|type|struct|enum|trait"
)
# What may follow the name keeps prose, such as "type of request", from passing for a definition.
DEFINITION = re.compile(
    rf"(?:(?:{_MODIFIERS})\s+)*(?:{_DEFINERS})\s+(?:\([^()]*\)\s*)?(?P<name>[\w$]+)"
    r"(?=\s*(?:$|[^\w\s])|\s+(?:extends|implements|struct|interface|func)\b)"
)
# In a string, "type mismatch" is a message.
MAY_BE_PROSE = re.compile(r"(?:type|let|interface|fun|trait) [a-z]+")

VALUES = frozenset({"true", "True", "false", "False", "nil", "None", "null", "self", "this"})
KEYWORDS = frozenset(
    re.findall(
        r"\w+",
        """
        abstract and as assert async await boolean break case catch chan class const constexpr
        constructor continue debugger declare def default defer del delete do elif else end enum
        except export extends extern fallthrough false False final finally fn for foreach from fun
        func function global go goto if impl implements import in instanceof interface internal is
        lambda let loop match mod module mut namespace new nil None nonlocal not null operator or
        override package pass private protected pub public raise range readonly register return
        satisfies sealed select self sizeof static struct super switch synchronized template this
        throw throws trait transient true True try type typedef typename typeof undefined unless
        unsafe unsigned use using val var virtual void volatile when where while with yield
        """,
    )
)

Region = Literal["code", "name", "comment", "string"]
_Stretch = tuple[int, Region]
"""Where a stretch of text ends, and what it is."""


# Extensions that Pygments does not know, or gives to a rarer language.
_LEXED_AS = {".mts": ".ts", ".cts": ".ts", ".cjs": ".js", ".jsonc": ".js", ".json5": ".js"}
_PYTHON_TEXT = re.compile(
    r"#[^\n]*+"
    + "".join(
        rf"|{q * 3}(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+(?:{q * 3})?|{q}(?:[^{q}\\\n]++|\\.)*+{q}?"
        for q in "\"'"
    ),
    re.DOTALL,
)
_STARTS_STATEMENT = re.compile(r"(?:\A|[^\s(\[,=+\\])\s*\n[ \t]*[rRuU]?\Z|\A[rRuU]?\Z")
_LOOK_BACK = 80
_QUOTE_LEFT_OPEN = re.compile(r"""(['"])(?:[^\\\n]|\\.)*+\n.*\1\Z""", re.DOTALL)


class Regions:
    """Tells whether an offset is in code, a name, a comment or a string.

    A file is lexed once, and only as far as asked.
    """

    def __init__(self, name: str, text: str) -> None:
        self._text, self._is_python = text, name.endswith(PYTHON_SUFFIXES)
        self._stretches = _of_python(text) if self._is_python else _of_pygments(name, text)
        self._starts, self._end = [0], 0
        self._regions: list[Region] = ["code"]

    def at(self, offset: int) -> Region:
        while self._end <= offset:
            end, region = next(self._stretches, (len(self._text) + 1, "code"))
            if end > self._end and region != self._regions[-1]:
                self._starts.append(self._end)
                self._regions.append(region)
            self._end = end
        return self._regions[bisect_right(self._starts, offset) - 1]

    def is_name(self, word: Span) -> bool:
        if self._is_python:
            return self.at(word[0]) == "code" and not keyword.iskeyword(self._text[slice(*word)])
        return self.at(word[0]) == "name"


def string_literals(text: str, language: str) -> list[Span]:
    """Returns the span of each string literal, with its quotes.

    A template literal includes what it interpolates.
    """
    from pygments.lexers import get_lexer_by_name
    from pygments.token import String

    spans: list[Span] = []
    depth = 0
    for start, kind, value in get_lexer_by_name(language).get_tokens_unprocessed(text):
        inside = depth > 0
        if kind is String.Interpol:
            depth += 1 if value == "${" else -1
        elif not inside and (String not in kind.split() or kind is String.Regex):
            continue
        if spans and (inside or spans[-1][1] == start):
            start_of_literal = spans.pop()[0]
            spans.append((start_of_literal, start + len(value)))
        else:
            spans.append((start, start + len(value)))
    return [(a, b) for a, b in spans if b - a > 1 and text[a] == text[b - 1] and text[a] in "\"'`"]


def interpolations(text: str, start: int, end: int) -> Iterator[Span]:
    depth = opened = 0
    for mark in re.compile(r"\\.|\$\{|[{}]").finditer(text, start, end):
        if mark[0] == "${" and not depth:
            depth, opened = 1, mark.start()
        elif depth and not mark[0].startswith("\\"):
            depth += -1 if mark[0] == "}" else 1
            if not depth:
                yield opened, mark.end()
    if depth:
        yield opened, end


def is_source(file_name: str) -> bool:
    return _lexer_named(file_name) is not None


def _of_python(text: str) -> Iterator[_Stretch]:
    """Lexes Python with one pattern, which is far quicker than Pygments."""
    for found in _PYTHON_TEXT.finditer(text):
        start = found.start()
        is_comment = text[start] == "#" or (
            text.startswith(('"""', "'''"), start)
            and _STARTS_STATEMENT.search(text[max(0, start - _LOOK_BACK) : start])
        )
        yield start, "code"
        yield found.end(), "comment" if is_comment else "string"


def _of_pygments(name: str, text: str) -> Iterator[_Stretch]:
    file_name = posixpath.basename(name)
    suffix = ".cmake" if file_name == "CMakeLists.txt" else posixpath.splitext(file_name)[1]
    if suffix.lower() in DOCUMENT_SUFFIXES:
        return
    lexer = _lexer_named(f"any{_LEXED_AS.get(suffix, suffix)}") or _lexer_named(file_name)
    end = 0
    while lexer and end < len(text):
        for _, kind, token in lexer.get_tokens_unprocessed(f"{text[end:]}\n"):
            # Pygments takes the apostrophe of <p>Don't</p> for the start of a long string.
            if suffix in SCRIPT_SUFFIXES and _QUOTE_LEFT_OPEN.match(token):
                end += 1
                yield end, "code"
                break
            end += len(token)
            yield end, _region_of(kind)
        else:
            return


@functools.lru_cache(maxsize=1024)
def _lexer_named(file_name: str) -> Any:
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(file_name)
    return found() if found else None


@functools.cache
def _region_of(kind: Any) -> Region:
    from pygments.token import Comment, Name, String

    if kind in Comment.Preproc or kind in Comment.PreprocFile:
        return "code"
    if kind in Comment or kind in String.Doc:
        return "comment"
    if kind in String:
        return "string"
    return "name" if kind in Name else "code"
