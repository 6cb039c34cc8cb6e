"""Looks for a citation's anchor in a file, grades the match, and offers a better anchor."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, islice

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.wording import count, listed, nearest, show
from evalkit.evidence.citation import STATUS_OF, Citation, CitationVerdict
from evalkit.evidence.source import CitedFile
from evalkit.syntax.code.definitions import Outline
from evalkit.syntax.code.lexing import DEFINITION, KEYWORDS, MAY_BE_PROSE, VALUES
from evalkit.syntax.nodes import Span
from evalkit.syntax.words import is_unspaced, words_of

_LINES_READ = 200
_LONGEST = 60
_WORDS_FOLLOWED = 4
# What would end a code span or a table's cell, or be read as another part of the citation.
_UNQUOTABLE = re.compile(r"[`|·・…]|\s@|@\s")

Range = tuple[int, int]

_DRIFT_LINES = 5
_SHORTEST = 8
_MOST_HITS = 2000
_LIST_MARKS = re.compile("[/、（）【】［］]")
_BARE_NAME = re.compile(r"[\w$.:]+(\(\)?)?")

_OFFERS_TRIED = 30
_LINE_NUMBER = re.compile(
    r"(?i)(?:(?:^|[\s(（:#@])(?P<label>L|lines? |第 ?)?|第 ?)"
    r"(?P<lines>\d+(?:[-–]L?\d+)?)(?P<unit> ?行)?[)）]?(?:$|\s)"
)

_LINES_TRIED = 60
_CHARACTERS_BESIDE = 500
_NAME_IN_CODE = re.compile(r"`(?:\w+\.)*(\w{4,})(?:\([^`]*\))?`")
_REMARK = re.compile(r"\s+(?:#|//)\s.*")
_LOCAL = re.compile(r"\s+(?:var|let|const|val)\b")


def anchors_on(source: CitedFile, lines: Iterable[int]) -> Iterator[str]:
    """Yields possible anchors for some lines: their definitions, and then the lines."""
    texts = [source.lines[line - 1].strip() for line in islice(lines, _LINES_READ)]
    yield from (_quotable(found[0]) for text in texts if (found := DEFINITION.match(text)))
    yield from (_quotable(text) for text in texts if not KEYWORDS.issuperset(words_of(text)))


def anchors_like(anchor: str, source: CitedFile) -> Iterator[str]:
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


def _real_word(word: str, source: CitedFile) -> str | None:
    if source.has_word(word):
        return word
    longer = (other for other in source.words if other.startswith(word) and len(word) > 2)
    return nearest(word, source.words) or next(longer, None)


def _quotable(line: str) -> str:
    text = max(_UNQUOTABLE.split(line[: _LONGEST * 4]), key=len).strip()
    if len(text) > _LONGEST:
        text = text[:_LONGEST].rpartition(" ")[0] or text[:_LONGEST]
    return " ".join(text.split()).rstrip(" ,;{")


class Match(Struct, frozen=True):
    """The result of looking for an anchor.

    `places` are the lines of a sound one, and `offers` may replace an unsound one.
    """

    code: str
    message: str = ""
    places: Sequence[Range] = ()
    offers: Iterable[str] = ()

    def is_near(self, stated: Range | None) -> bool:
        return any(distance(place, stated) <= _DRIFT_LINES for place in self.places)


def match(
    anchor: str, source: CitedFile, stated: Range | None = None, *, is_symbol: bool = False
) -> list[Match]:
    """Looks for an anchor verbatim, by structure and word by word.

    A list of names gives a match for each.
    """
    steps = steps_of(anchor)
    if is_symbol and steps and (places := _definitions(steps, source)):
        return [Match("found", places=places)]
    matches = _as_text(anchor, source, stated, is_symbol)
    if is_symbol and steps and all(found.places for found in matches):
        return [_undefined(steps, source, matches[-1].places[0][0])]
    return matches


def _definitions(steps: list[str], source: CitedFile) -> list[Range]:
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


def _undefined(steps: list[str], source: CitedFile, line: int) -> Match:
    *owners, name = steps
    if owners and _definitions([name], source):
        message = f"{'.'.join(owners)} in {source.name} has no {show(name)}"
        return Match("no_member", message, offers=anchors_like(name, source))
    message = f"{show(name)} is mentioned at {source.name}:{line}, but not defined in that file"
    others = (offer for offer in anchors_like(name, source) if DEFINITION.match(offer))
    return Match("not_defined", message, offers=others)


def _as_text(anchor: str, source: CitedFile, stated: Range | None, is_symbol: bool) -> list[Match]:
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
    """Splits `a.b[0].c` or `A::b` into names. Anything with other punctuation gives none."""
    name = anchor.removesuffix(")").removesuffix("(")
    plain = re.sub(r"\[(\d+)\]", r".\1", name).replace("::", ".")
    return plain.split(".") if re.fullmatch(r"[\w$@/:-]+(\.[\w$@/:-]+){0,100}", plain) else []


def distance(place: Range, stated: Range | None) -> int:
    return max(0, place[0] - max(stated), min(stated) - place[1]) if stated else 0


def _verbatim(anchor: str, source: CitedFile, stated: Range | None) -> Match | None:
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
    width = sum(1 + is_unspaced(character) for character in " ".join(anchor.split()))
    if _is_keyword(anchor, source, hits):
        code, why = "only_keyword", "is only a keyword"
    elif width < _SHORTEST and len(every) > 1 and not is_within:
        code, why = "too_short", f"is short, and occurs {len(every):,} times in {source.name}"
    else:
        return Match("found", places=places)
    in_code = [hit for hit in hits if source.regions.at(hit[0]) != "string"] or hits
    lines = sorted(
        (source.line_at(start) for start, _ in in_code), key=lambda n: distance((n, n), stated)
    )
    offers = chain(anchors_on(source, lines), anchors_like(anchor, source))
    return Match(code, f"{show(anchor)} {why}", offers=offers)


def _structural(steps: list[str], source: CitedFile, is_symbol: bool) -> Match | None:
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
    """Yields real paths that resemble one whose first `size` steps lead to `parent`."""
    for above in top.below(steps[: size - 1]):
        paths = ([*steps[: size - 1], sibling, *steps[size:]] for sibling in above.children)
        yield from (path for path in paths if any(top.below(path)))
    guess = nearest(steps[size], parent.children)
    yield from ([*steps[:size], member] for member in ([guess] if guess else parent.children))
    yield steps[:size]


def _by_words(anchor: str, source: CitedFile) -> Match:
    words, offers = words_of(anchor), anchors_like(anchor, source)
    missing = list(dict.fromkeys(word for word in words if not source.has_word(word)))
    if words and not missing:
        message = f"the words of {show(anchor)} are in {source.name}, but not as written"
        return Match("not_as_written", message, offers=offers)
    message = f"{show(anchor)} is not in {source.name}"
    if missing not in ([], [anchor]):
        message += f", which has no {listed(map(show, missing), 4)}"
    return Match("not_found", message, offers=offers)


def _is_keyword(anchor: str, source: CitedFile, hits: Sequence[Span]) -> bool:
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


class Fit(IntEnum):
    """How well a file suits a citation."""

    ABSENT = 0
    DOUBTFUL = 1
    ELSEWHERE = 2
    IN_PLACE = 3


def fit(citation: Citation, source: CitedFile) -> Fit:
    """Says how well a file suits a citation.

    It is far quicker than a verdict, since it seeks no advice.
    """
    if not citation.anchor:
        return Fit.ABSENT if _lacks(source, citation.lines) else Fit.DOUBTFUL
    matches = _matches(citation, source)
    if any(STATUS_OF[found.code] == "broken" for found in matches):
        return Fit.ABSENT
    if not all(found.places for found in matches):
        return Fit.DOUBTFUL
    return Fit.IN_PLACE if all(m.is_near(citation.lines) for m in matches) else Fit.ELSEWHERE


def check_anchor(citation: Citation, source: CitedFile) -> CitationVerdict:
    if not citation.anchor:
        return _without_anchor(citation, source)
    matches = _matches(citation, source)
    if unsound := [found for found in matches if not found.places]:
        worst = min(unsound, key=lambda found: STATUS_OF[found.code] != "broken")
        advice = _number_advice(citation.anchor, source)
        if not advice and (offer := _first_sound(worst.offers, source)):
            advice = f"the nearest real anchor is `{offer}`"
        return CitationVerdict(
            worst.code, f"{worst.message}; {advice or 'cite code that is there'}"
        )
    # A commit never changes, so lines that it lacks did not drift there.
    if citation.form == "pinned" and (lack := _lacks(source, citation.lines)):
        advice = f"the anchor is at line {matches[0].places[0][0]}"
        return CitationVerdict("no_such_line", f"at {citation.commit}, {lack}; {advice}")
    return _placed(citation, matches, source)


def holds(citation: Citation, source: CitedFile) -> bool:
    """Says whether the anchor is in the file, on whatever line."""
    return all(found.places for found in _matches(citation, source))


def _matches(citation: Citation, source: CitedFile) -> list[Match]:
    is_symbol = citation.form == "symbol"
    # pytest's parameters are not in the source.
    anchor = citation.anchor.partition("[")[0] if is_symbol else citation.anchor
    return match(anchor, source, citation.lines, is_symbol=is_symbol)


def _lacks(source: CitedFile, stated: Range | None) -> str:
    size = len(source.lines)
    if not stated or 1 <= min(stated) <= max(stated) <= size:
        return ""
    wrong = max(stated) if max(stated) > size else min(stated)
    return f"{source.name} has {count(size, 'line')}, so there is no line {wrong}"


def _without_anchor(citation: Citation, source: CitedFile) -> CitationVerdict:
    stated, lack = citation.lines, _lacks(source, citation.lines)
    lines = range(min(stated), max(stated) + 1) if stated and not lack else source.line_numbers
    offer = _first_sound(anchors_on(source, lines), source)
    pin = citation.commit if citation.form == "pinned" else ""
    example = " · ".join(filter(None, (citation.repo, source.name, offer or "name", pin)))
    advice = f"give an anchor, {'such as' if offer else 'as'} `{example}`"
    if lack:
        return CitationVerdict("no_such_line", f"{lack}; {advice}")
    return CitationVerdict("no_anchor", f"with no anchor, nothing shows what is cited; {advice}")


def _first_sound(offers: Iterable[str], source: CitedFile) -> str | None:
    if source.is_sealed:
        return None
    return next(
        (offer for offer in islice(offers, _OFFERS_TRIED) if _is_sound(offer, source)), None
    )


def _is_sound(anchor: str, source: CitedFile) -> bool:
    return bool(anchor) and all(found.places for found in match(anchor, source))


def _number_advice(anchor: str, source: CitedFile) -> str:
    for found in _LINE_NUMBER.finditer(anchor):
        rest = f"{anchor[: found.start()]} {anchor[found.end() :]}".strip()
        # In `retries = 5`, the number is a wrong value and not a line.
        is_name = rest[-1:] not in tuple("=:<>+-*/,") and _is_sound(rest, source)
        if is_name or found["label"] or found["unit"]:
            example = f"{rest or 'name'} @ {found['lines']}"
            return f"a line number belongs after the anchor, as in `{example}`"
    return ""


def _placed(citation: Citation, matches: list[Match], source: CitedFile) -> CitationVerdict:
    stated = citation.lines
    astray = [found for found in matches if not found.is_near(stated)]
    first, _ = min((astray or matches)[0].places, key=lambda place: distance(place, stated))
    if stated is None or not astray:
        return CitationVerdict("found", f"found at {source.name}:{first}")
    said = f"line {stated[0]}" if stated[0] == stated[1] else f"lines {stated[0]}-{stated[1]}"
    message = f"the anchor is at {source.name}:{first}, not at {said}"
    if len(astray) < len(matches):
        advice = "other names of the list are in place, so widen the range or cite each alone"
        return CitationVerdict("list_apart", f"{message}; {advice}")
    if not citation.first_at:
        return CitationVerdict(
            "shared_reference", f"{message}; other links share its reference, so give it its own"
        )
    last = min(first + abs(stated[1] - stated[0]), len(source.lines))
    return CitationVerdict("wrong_line", f"{message}; --fix rewrites the number", (first, last))


def anchor_of(source: CitedFile, lines: Range, named: Collection[str] = ()) -> str | None:
    """Chooses an anchor for some lines: text that is on them, and nowhere else in the file.

    Code comes before comments. Then comes what the document `named`, a definition, the first line.
    """
    first = max(min(lines), 1)
    last = min(max(lines), first + _LINES_TRIED, len(source.lines))
    ranked = []
    for line in range(first, last + 1):
        # A definition late in a range is likelier to be what follows the cited code.
        may_head = line <= (first + last) // 2 and not _LOCAL.match(source.lines[line - 1])
        for offer in anchors_on(source, [line]):
            for text in (_REMARK.sub("", offer), offer):
                names = {w for w in words_of(text) if w not in KEYWORDS and not w.isdecimal()}
                if names and len(hits := source.hits(text)) == 1:
                    is_comment = source.regions.at(hits[0][0]) == "comment"
                    heads = may_head and bool(DEFINITION.match(text))
                    ranked.append(((is_comment, names.isdisjoint(named), not heads), text))
    ranked.sort(key=lambda each: each[0])
    return next((t for _, t in ranked if secrets.hide(t) == t and _is_sound(t, source)), None)


def names_beside(citation: Citation, document: str) -> set[str]:
    """Returns the names in the code spans on a citation's line."""
    start, end = citation.span
    before = document[max(start - _CHARACTERS_BESIDE, 0) : start].rpartition("\n")[2]
    after = document[end : end + _CHARACTERS_BESIDE].partition("\n")[0]
    return {*_NAME_IN_CODE.findall(before), *_NAME_IN_CODE.findall(after)}
