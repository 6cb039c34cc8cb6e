"""Holds a cited file's text, and finds where a phrase or a nested name stands in it."""

import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from evalkit.core.errors import Refused
from evalkit.syntax.code.definitions import Outline, Symbols, python_outline
from evalkit.syntax.code.lexing import DEFINITION, PYTHON_SUFFIXES, SCRIPT_SUFFIXES, Regions
from evalkit.syntax.nodes import Node, Span
from evalkit.syntax.records import members, nodes_of, strict_json
from evalkit.syntax.text_files import Lines
from evalkit.syntax.toml import Key, key_lines
from evalkit.syntax.words import is_unspaced, run_on, words_of

MAX_BYTES = 10 * 1024 * 1024
_SPACE = re.compile(r"\s+")


class NotText(Exception):
    """The file is there, but is no text that could be searched."""


class CitedFile:
    """The text of a cited file.

    If it `is_sealed`, it holds holdout cases and no text may be quoted from it.
    """

    def __init__(self, name: str, text: str, *, is_sealed: bool = False) -> None:
        self.name, self.text, self.is_sealed = name, text, is_sealed
        self._hits: dict[str, list[Span]] = {}

    @cached_property
    def lines(self) -> list[str]:
        return self.text.removesuffix("\n").split("\n") if self.text else []

    @cached_property
    def words(self) -> dict[str, None]:
        return dict.fromkeys(words_of(self.text))

    @cached_property
    def outline(self) -> Outline | None:
        return outline_of(self.name, self.text)

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.name, self.text)

    @cached_property
    def symbols(self) -> Symbols:
        return Symbols(self.name, self.text, self.regions)

    @cached_property
    def definitions(self) -> list[str]:
        return [found[0] for line in self.lines if (found := DEFINITION.match(line.strip()))]

    @property
    def line_numbers(self) -> range:
        return range(1, len(self.lines) + 1)

    def has_word(self, word: str) -> bool:
        return word in self.text if is_unspaced(word[0]) else word in self.words

    def line_at(self, offset: int) -> int:
        return self._numbers.at(offset)

    def hits(self, phrase: str) -> list[Span]:
        """Returns where a phrase stands verbatim, on the edges of identifiers.

        All runs of white space count as equal.
        """
        if phrase not in self._hits:
            self._hits[phrase] = list(self._search(phrase.split()))
        return self._hits[phrase]

    def _search(self, pieces: list[str]) -> Iterator[Span]:
        text, start = self.text, -1
        while pieces and (start := text.find(pieces[0], start + 1)) >= 0:
            end = start + len(pieces[0])
            for piece in pieces[1:]:
                gap = _SPACE.match(text, end)
                if not gap or not text.startswith(piece, gap.end()):
                    break
                end = gap.end() + len(piece)
            else:
                if self._is_edge(start) and self._is_edge(end):
                    yield start, end

    def _is_edge(self, offset: int) -> bool:
        pair = self.text[offset - 1 : offset + 1] if offset else ""
        if self.name.endswith(SCRIPT_SUFFIXES) and not self.text.startswith("${", offset):
            pair = pair.replace("$", "_")
        return not run_on(pair)

    @cached_property
    def _numbers(self) -> Lines:
        return Lines(self.text)


def decode(content: bytes) -> str:
    """Returns a file's text, or raises Unreadable.

    `content` may stop one byte past the size limit.
    """
    if len(content) > MAX_BYTES:
        raise NotText(f"is over the limit of {MAX_BYTES // 2**20} MB; cite a smaller file")
    binary = NotText("is binary, or UTF-16; cite a text file, saved as UTF-8")
    # A stray NUL is text. In UTF-16, about every second byte is one.
    if content.count(b"\0") * 4 > len(content):
        raise binary
    try:
        return re.sub("\r\n?", "\n", content.decode("utf-8-sig")).replace("\0", "\ufffd")
    except UnicodeDecodeError:
        if b"\0" in content:
            raise binary from None
        raise NotText("is not UTF-8 text; save it as UTF-8") from None


def outline_of(name: str, text: str) -> Outline | None:
    """Returns the nested names of a Python or data file, or None if it cannot be parsed."""
    suffix = name.rpartition(".")[2].lower()
    try:
        if name.endswith(PYTHON_SUFFIXES):
            return python_outline(text)
        if suffix == "toml":
            return _of_node(_toml_node(tomllib.loads(text), (), key_lines(text)))
        if suffix in ("json", "yaml", "yml"):
            documents = nodes_of(strict_json(text) if suffix == "json" else text, name, [])
            return _of_node(*documents) if documents else None
    except (SyntaxError, ValueError, RecursionError, MemoryError, Refused):
        pass
    return None


def _toml_node(value: Any, key: Key, lines: dict[Key, tuple[int, int]]) -> Node:
    """Returns a node with the shape and the lines of a TOML value, but none of its scalars."""
    inner = {str(step): _toml_node(item, (*key, step), lines) for step, item in members(value)}
    return Node(
        list(inner.values()) if isinstance(value, list) else inner, lines.get(key, (1, 1))[0]
    )


def _of_node(*documents: Node) -> Outline:
    outline = Outline(documents[0].key_line or documents[0].line)
    for step, item in (member for node in documents for member in members(node.value)):
        child = _of_node(item)
        outline.add(str(step), child)
        # A path may leave out the index of a list: `steps.run` for `steps.0.run`.
        for key, found in child.children.items() if isinstance(step, int) else ():
            if not key.isdecimal():
                outline.children.setdefault(key, []).extend(found)
    return outline
