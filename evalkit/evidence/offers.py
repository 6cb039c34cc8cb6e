"""Finds a real anchor to offer in place of a poor one. Each offer ends a message."""

from collections.abc import Iterable
from itertools import islice

from evalkit.evidence.languages import DEFINITION, KEYWORDS
from evalkit.evidence.source import Source, words_of
from evalkit.model.wording import clip, nearest

_LINES_READ = 200
_LONGEST = 70
_LIKENESS = 60


def better_anchor(source: Source, lines: Iterable[int]) -> str:
    """A definition on one of these lines, or else the first of them with a name on it."""
    texts = [source.lines[line - 1].strip() for line in islice(lines, _LINES_READ)]
    defined = (found[0] for text in texts if (found := DEFINITION.match(text)))
    named = (text for text in texts if not KEYWORDS.issuperset(words_of(text)))
    offer = next(defined, None) or next(named, None)
    return f", such as `{source.name} · {_shortened(offer)}`" if offer else ""


def nearest_anchor(anchor: str, source: Source) -> str:
    from rapidfuzz import fuzz, process

    names = [word for word in words_of(anchor) if word not in KEYWORDS]
    real = [word if source.has_word(word) else _nearest_word(word, source) for word in names]
    offers = []
    for word in filter(None, real[:4]):
        for start, _ in source.hits(word)[:_LINES_READ]:
            text = source.lines[source.line_at(start) - 1].strip()
            found = DEFINITION.match(text)
            if found and source.region_at(start) not in ("comment", "string"):
                offers.append(found[0] if word in found[0] else _shortened(text))
            elif not DEFINITION.match(anchor):
                offers.append(word if names == [anchor] else _shortened(text))
    offers = [offer for offer in offers if offer != anchor] or [
        found[0] for line in source.lines if (found := DEFINITION.match(line.strip()))
    ]
    best = process.extractOne(anchor, offers, scorer=fuzz.WRatio, score_cutoff=_LIKENESS)
    return f"; the nearest real anchor is `{best[0]}`" if best and best[0] != anchor else ""


def _nearest_word(word: str, source: Source) -> str | None:
    longer = (other for other in source.words if other.startswith(word) and len(word) > 2)
    return next(longer, None) or nearest(word, source.words)


def _shortened(text: str) -> str:
    return clip(text if len(text) <= _LONGEST else text[:_LONGEST].rpartition(" ")[0] or text)
