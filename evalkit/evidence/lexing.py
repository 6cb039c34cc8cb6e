"""Tells code from comments and strings, in any language that Pygments knows."""

import functools
import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, Literal

Region = Literal["code", "name", "comment", "string"]

PROSE_SUFFIXES = (".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc")
# Extensions that Pygments does not know, or gives to a rarer language.
_LEXED_AS = {".mts": ".ts", ".cts": ".ts", ".cjs": ".js", ".jsonc": ".js", ".json5": ".js"}


class Regions:
    """A file is lexed once, and only as far as someone has asked."""

    def __init__(self, name: str, text: str) -> None:
        lexer = lexer_for(name)
        self._tokens: Iterator[Any] = iter(
            lexer.get_tokens_unprocessed(f"{text}\n") if lexer else ()
        )
        self._starts, self._end = [0], 0
        self._regions: list[Region] = ["code"]

    def at(self, offset: int) -> Region:
        while self._end <= offset and (token := next(self._tokens, None)):
            region = _region_of(token[1])
            if token[2] and region != self._regions[-1]:
                self._starts.append(self._end)
                self._regions.append(region)
            self._end += len(token[2])
        return self._regions[bisect_right(self._starts, offset) - 1]


def lexer_for(name: str) -> Any:
    """None for prose, and for a language that is not known."""
    file_name = posixpath.basename(name)
    suffix = posixpath.splitext(file_name)[1]
    if suffix.lower() in PROSE_SUFFIXES and file_name != "CMakeLists.txt":
        return None
    return _lexer_named(f"any{_LEXED_AS.get(suffix, suffix)}") or _lexer_named(file_name)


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
