"""Real text to offer in place of a poor anchor, best first. Nothing is computed until asked."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from evalkit.core.wording import nearest
from evalkit.evidence.source import Source
from evalkit.syntax.code.languages import DEFINITION, KEYWORDS
from evalkit.syntax.words import words_of

_LINES_READ = 200
_LONGEST = 60
_WORDS_FOLLOWED = 4
# What would end a code span or a table's cell, or be read as another part of the citation.
_UNQUOTABLE = re.compile(r"[`|·・…]|\s@|@\s")


def anchors_on(source: Source, lines: Iterable[int]) -> Iterator[str]:
    """The definitions on these lines, and then the lines themselves."""
    texts = [source.lines[line - 1].strip() for line in islice(lines, _LINES_READ)]
    yield from (_quotable(found[0]) for text in texts if (found := DEFINITION.match(text)))
    yield from (_quotable(text) for text in texts if not KEYWORDS.issuperset(words_of(text)))


def anchors_like(anchor: str, source: Source) -> Iterator[str]:
    names = [word for word in words_of(anchor) if word not in KEYWORDS]
    real = [_real_word(word, source) for word in names[:_WORDS_FOLLOWED]]
    lines = {
        source.line_at(start): word
        for word in filter(None, real)
        for start, _ in source.hits(word)[:_LINES_READ]
    }
    defined = [
        found[0]
        for line, word in lines.items()
        if (found := DEFINITION.match(source.lines[line - 1].strip())) and found["name"] == word
    ]
    if names == [anchor]:
        yield from filter(None, real)
    if names == [anchor] or DEFINITION.match(anchor):
        yield from _ranked(anchor, defined)
        yield from _ranked(anchor, source.definitions)[:3]
    yield from _ranked(anchor, anchors_on(source, lines))
    yield from _ranked(anchor, source.definitions or anchors_on(source, source.line_numbers))


def _ranked(anchor: str, offers: Iterable[str]) -> list[str]:
    from rapidfuzz import fuzz, process

    distinct = list(dict.fromkeys(offers))
    return [best[0] for best in process.extract(anchor, distinct, scorer=fuzz.ratio, limit=5)]


def _real_word(word: str, source: Source) -> str | None:
    if source.has_word(word):
        return word
    longer = (other for other in source.words if other.startswith(word) and len(word) > 2)
    return nearest(word, source.words) or next(longer, None)


def _quotable(line: str) -> str:
    text = max(_UNQUOTABLE.split(line[: _LONGEST * 4]), key=len).strip()
    if len(text) > _LONGEST:
        text = text[:_LONGEST].rpartition(" ")[0] or text[:_LONGEST]
    return " ".join(text.split()).rstrip(" ,;{")
