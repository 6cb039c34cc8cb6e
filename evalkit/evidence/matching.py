"""Finds an anchor in a file: verbatim, by structure, as a list, or word by word."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.wording import listed, nearest, show
from evalkit.evidence.offers import anchors_like, anchors_on
from evalkit.evidence.source import Source
from evalkit.syntax.code.languages import DEFINITION, KEYWORDS, MAY_BE_PROSE, VALUES
from evalkit.syntax.code.outline import Outline
from evalkit.syntax.folding import is_unspaced
from evalkit.syntax.nodes import Span
from evalkit.syntax.words import words_of

Range = tuple[int, int]

_DRIFT_LINES = 5
_SHORTEST = 8
_MOST_HITS = 2000
_LIST_MARKS = re.compile("[/、（）【】［］]")
_BARE_NAME = re.compile(r"[\w$.:]+(\(\)?)?")


class Match(Struct, frozen=True):
    """`places` are the lines of a sound anchor; `offers` may replace an unsound one."""

    code: str
    message: str = ""
    places: Sequence[Range] = ()
    offers: Iterable[str] = ()

    def is_near(self, stated: Range | None) -> bool:
        return any(distance(place, stated) <= _DRIFT_LINES for place in self.places)


def match(
    anchor: str, source: Source, stated: Range | None = None, *, is_symbol: bool = False
) -> list[Match]:
    """One match, or one for each name of a list."""
    steps = steps_of(anchor)
    if is_symbol and steps and (places := _definitions(steps, source)):
        return [Match("found", places=places)]
    matches = _as_text(anchor, source, stated, is_symbol)
    if is_symbol and steps and all(found.places for found in matches):
        return [_undefined(steps, source, matches[-1].places[0][0])]
    return matches


def _definitions(steps: list[str], source: Source) -> list[Range]:
    lines = [each.line for each in source.outline.below(steps)] if source.outline else []
    # An outline knows a name's owners better than indents do.
    if not source.outline or not steps[1:] or not any(source.outline.below(steps[:1])):
        lines += (
            source.line_at(hit[0])
            for hit in source.hits(steps[-1])[:_MOST_HITS]
            if source.symbols.defines(hit)
            and (not steps[1:] or source.symbols.is_within(hit[0], steps[:-1]))
        )
    return [(line, line) for line in dict.fromkeys(lines)]


def _undefined(steps: list[str], source: Source, line: int) -> Match:
    *owners, name = steps
    if owners and _definitions([name], source):
        message = f"{'.'.join(owners)} in {source.name} has no {show(name)}"
        return Match("no_member", message, offers=anchors_like(name, source))
    message = f"{show(name)} is mentioned at {source.name}:{line}, but not defined in that file"
    others = (offer for offer in anchors_like(name, source) if DEFINITION.match(offer))
    return Match("not_defined", message, offers=others)


def _as_text(anchor: str, source: Source, stated: Range | None, is_symbol: bool) -> list[Match]:
    steps = steps_of(anchor)
    verbatim = _verbatim(anchor, source, stated)
    # A path that is also written out somewhere may still mean the place of its definition.
    if (is_symbol or len(steps) > 1) and not (verbatim and verbatim.is_near(stated)):
        structural = _structural(steps, source, is_symbol)
        if structural and verbatim and verbatim.places:
            return [replace(verbatim, places=[*verbatim.places, *structural.places])]
        if structural and (structural.places or not verbatim):
            return [structural]
    if verbatim:
        return [verbatim]
    parts = _LIST_MARKS.split(anchor)
    if is_symbol and not source.outline:
        parts = re.split(r"::|\.", anchor.removesuffix("()"))
    if parts != [anchor] and (names := [part.strip() for part in parts if part.strip()]):
        return [found for name in names for found in match(name, source, stated)]
    return [_by_words(anchor, source)]


def steps_of(anchor: str) -> list[str]:
    """`a.b[0].c` and `A::b` as names. Anything with other punctuation is no path."""
    plain = re.sub(r"\[(\d+)\]", r".\1", anchor.removesuffix(")").removesuffix("(")).replace(
        "::", "."
    )
    return plain.split(".") if re.fullmatch(r"[\w$@/:-]+(\.[\w$@/:-]+){0,100}", plain) else []


def distance(place: Range, stated: Range | None) -> int:
    return max(0, place[0] - max(stated), min(stated) - place[1]) if stated else 0


def _verbatim(anchor: str, source: Source, stated: Range | None) -> Match | None:
    every = hits = source.hits(anchor)
    if not hits:
        return None
    if DEFINITION.match(anchor):
        text = ("comment",) if MAY_BE_PROSE.fullmatch(anchor) else ("comment", "string")
        hits = [hit for hit in hits if source.regions.at(hit[0]) not in text]
        if not hits:
            place = f"{source.name}:{source.line_at(every[0][0])}"
            message = f"{show(anchor)} is only inside a comment or string, at {place}"
            return Match("not_defined", message, offers=anchors_like(anchor, source))
    elif _BARE_NAME.fullmatch(anchor) and not any(map(is_unspaced, anchor)):
        hits = [hit for hit in hits if source.regions.at(hit[0]) != "comment"]
        if not hits:
            message = f"{show(anchor)} is in {source.name} only inside comments"
            others = (offer for offer in anchors_like(anchor, source) if anchor not in offer)
            return Match("only_in_comments", message, offers=others)
    places = [(source.line_at(start), source.line_at(end - 1)) for start, end in hits]
    is_within = stated and any(distance(place, stated) == 0 for place in places)
    if _is_keyword(anchor, source, hits):
        code, why = "only_keyword", "is only a keyword"
    elif _width(anchor) < _SHORTEST and len(every) > 1 and not is_within:
        code, why = "too_short", f"is short, and occurs {len(every):,} times in {source.name}"
    else:
        return Match("found", places=places)
    in_code = [hit for hit in hits if source.regions.at(hit[0]) != "string"] or hits
    lines = sorted(
        (source.line_at(start) for start, _ in in_code), key=lambda n: distance((n, n), stated)
    )
    offers = chain(anchors_on(source, lines), anchors_like(anchor, source))
    return Match(code, f"{show(anchor)} {why}", offers=offers)


def _structural(steps: list[str], source: Source, is_symbol: bool) -> Match | None:
    outline = source.outline if steps else None
    if outline is None:
        return None
    if found := list(outline.below(steps)):
        return Match("found", places=[(each.line, each.line) for each in found])
    for size in range(len(steps) - 1, 0, -1):
        if parent := next(outline.below(steps[:size]), None):
            owner = f"{'.'.join(steps[:size])} in {source.name}"
            paths = _paths_like(steps, size, outline, parent)
            offers = (("::" if is_symbol else ".").join(path) for path in paths)
            return Match("no_member", f"{owner} has no {show(steps[size])}", offers=offers)
    return None


def _paths_like(steps: list[str], size: int, top: Outline, parent: Outline) -> Iterator[list[str]]:
    """The first `size` steps lead to `parent`. The rest may belong to one of its siblings."""
    for above in top.below(steps[: size - 1]):
        paths = ([*steps[: size - 1], sibling, *steps[size:]] for sibling in above.children)
        yield from (path for path in paths if any(top.below(path)))
    guess = nearest(steps[size], parent.children)
    yield from ([*steps[:size], member] for member in ([guess] if guess else parent.children))
    yield steps[:size]


def _by_words(anchor: str, source: Source) -> Match:
    words, offers = words_of(anchor), anchors_like(anchor, source)
    missing = list(dict.fromkeys(word for word in words if not source.has_word(word)))
    if words and not missing:
        message = f"the words of {show(anchor)} are in {source.name}, but not as written"
        return Match("not_as_written", message, offers=offers)
    message = f"{show(anchor)} is not in {source.name}"
    if missing not in ([], [anchor]):
        message += f", which has no {listed(map(show, missing), 4)}"
    return Match("not_found", message, offers=offers)


def _is_keyword(anchor: str, source: Source, hits: Sequence[Span]) -> bool:
    words = words_of(anchor)
    if not words or not KEYWORDS.issuperset(words):
        return False
    # One language's keyword, such as `template`, is a name in another.
    if len(words) == 1:
        at = anchor.index(words[0])
        spans = ((start + at, start + at + len(words[0])) for start, _ in hits)
        return words[0] in VALUES or not any(map(source.regions.is_name, spans))
    # `async def` says nothing, but `return False` and `def match` do.
    return anchor.split() == words and VALUES.isdisjoint(words) and not DEFINITION.match(anchor)


def _width(anchor: str) -> int:
    return sum(1 + is_unspaced(character) for character in " ".join(anchor.split()))
