"""A cited file's text, and where a phrase stands in it."""

import re
from collections.abc import Iterator
from functools import cached_property

from evalkit.evidence.structure import outline_of
from evalkit.syntax.code.languages import DEFINITION, SCRIPT_SUFFIXES
from evalkit.syntax.code.lexing import Regions
from evalkit.syntax.code.outline import Outline
from evalkit.syntax.folding import is_unspaced
from evalkit.syntax.nodes import Span
from evalkit.syntax.offsets import Lines
from evalkit.syntax.words import run_on, words_of

MAX_BYTES = 10 * 1024 * 1024
_SPACE = re.compile(r"\s+")


class Unreadable(Exception):
    """The file is there, but is no text that could be searched."""


class Source:
    def __init__(self, name: str, text: str) -> None:
        self.name, self.text = name, text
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
        """Verbatim, with runs of white space equal, and on identifier edges."""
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
    """Raises Unreadable. `content` may stop one byte past the limit."""
    if len(content) > MAX_BYTES:
        raise Unreadable(f"is over the limit of {MAX_BYTES // 2**20} MB; cite a smaller file")
    if b"\0" in content:
        raise Unreadable("is binary, or UTF-16; cite a text file, saved as UTF-8")
    try:
        return re.sub("\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Unreadable("is not UTF-8 text; save it as UTF-8") from None
