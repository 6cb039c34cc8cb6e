"""Decides how much an anchor proves about a file."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from evalkit.checks.folding import is_unspaced
from evalkit.evidence.citation import Citation, Span, Status, Verdict
from evalkit.evidence.languages import DEFINITION, KEYWORDS
from evalkit.evidence.offers import better_anchor, nearest_anchor
from evalkit.evidence.source import Source, words_of
from evalkit.evidence.structure import steps_of
from evalkit.model.wording import count, listed, nearest, show

Range = tuple[int, int]

DRIFT_LINES = 5
SHORTEST = 8
_WORST_FIRST: tuple[Status, ...] = ("broken", "weak", "drifted", "verified")
_LIST_MARKS = re.compile("[/、（）【】［］]")
_BARE_NAME = re.compile(r"[\w$.:]+(\(\)?)?")
_LINE_NUMBER = re.compile(
    r"(?i)(?:^|[\s(（:#@])(?:L|lines? |第 ?)?(\d+(?:[-–]L?\d+)?) ?行?[)）]?(?:$|\s)"
)


class _Finding(Struct, frozen=True):
    """`places` are the lines on which a sound anchor stands."""

    status: Status
    message: str = ""
    places: Sequence[Range] = ()


def judge(citation: Citation, source: Source) -> Verdict:
    stated = citation.lines
    if not citation.anchor:
        return _without_anchor(source, stated)
    anchor = citation.anchor
    if citation.form == "symbol":
        anchor = anchor.partition("[")[0]  # pytest's parameters are not in the source
    findings = _findings(anchor, source, stated, is_symbol=citation.form == "symbol")
    verdicts = [_placed(finding, source, stated) for finding in findings]
    worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))
    if worst.status == "drifted" and any(each.status == "verified" for each in verdicts):
        advice = "other names of the list are in place, so widen the range or cite each alone"
        return Verdict("drifted", f"{worst.message.partition(';')[0]}; {advice}")
    return worst


def _without_anchor(source: Source, stated: Range | None) -> Verdict:
    size = len(source.lines)
    if stated and not 1 <= min(stated) <= max(stated) <= size:
        wrong = max(stated) if max(stated) > size else min(stated)
        seen = f"{source.name} has {count(size, 'line')}, so there is no line {wrong}"
        return Verdict("broken", f"{seen}; cite what stands there, as `{source.name} · name`")
    offer = better_anchor(source, range(stated[0], stated[1] + 1) if stated else range(1, size + 1))
    return Verdict("weak", f"with no anchor, nothing shows what is cited; add one{offer}")


def _findings(
    anchor: str, source: Source, stated: Range | None, *, is_symbol: bool = False
) -> list[_Finding]:
    steps = steps_of(anchor)
    verbatim = _verbatim(anchor, source, stated)
    is_sound = verbatim and verbatim.status == "verified"
    # A path that is also written out somewhere may still mean the place of its definition.
    if (is_symbol or len(steps) > 1) and not (is_sound and _is_near(verbatim, stated)):
        structural = _structural(steps, source, is_symbol)
        if structural and verbatim and is_sound:
            return [replace(verbatim, places=[*verbatim.places, *structural.places])]
        if structural and (structural.places or not verbatim):
            return [structural]
    if verbatim:
        return [verbatim]
    parts = anchor.split("::") if is_symbol else _LIST_MARKS.split(anchor)
    if len(parts) > 1 and (names := [part.strip() for part in parts if part.strip()]):
        findings = [found for name in names for found in _findings(name, source, stated)]
        return [_with_number_advice(found, anchor) for found in findings]
    return [_with_number_advice(_by_words(anchor, source), anchor)]


def _verbatim(anchor: str, source: Source, stated: Range | None) -> _Finding | None:
    every = hits = source.hits(anchor)
    if not hits:
        return None
    words, lines = words_of(anchor), _lines(source, hits)
    if DEFINITION.match(anchor):
        hits = [hit for hit in hits if source.region_at(hit[0]) not in ("comment", "string")]
        if not hits:
            message = f"{show(anchor)} is in {source.name} only inside a comment or string"
            offer = nearest_anchor(anchor, source)
            return _Finding(
                "broken", f"{message} (line {lines[0][0]}), so it is not defined{offer}"
            )
    elif _BARE_NAME.fullmatch(anchor) and not any(map(is_unspaced, anchor)):
        hits = [hit for hit in hits if source.region_at(hit[0]) != "comment"]
    why = ""
    if not hits:
        why = f"is in {source.name} only inside comments"
    elif words and KEYWORDS.issuperset(words) and not _is_used_as_name(source, hits):
        why = "is only a keyword"
    elif _width(anchor) < SHORTEST and len(every) > 1 and not _within(lines, stated):
        why = f"is short, and occurs {len(every):,} times in {source.name}"
    if why:
        offer = better_anchor(source, [line for line, _ in _lines(source, hits)])
        return _Finding("weak", f"{show(anchor)} {why}; cite more of the code{offer}")
    return _Finding("verified", places=_lines(source, hits))


def _structural(steps: list[str], source: Source, is_symbol: bool) -> _Finding | None:
    outline = source.outline if steps else None
    if outline is None:
        return None
    if found := list(outline.below(steps)):
        return _Finding("verified", places=[(each.line, each.line) for each in found])
    for size in range(len(steps) - 1, 0, -1):
        if parent := next(outline.below(steps[:size]), None):
            if parent.bases and not is_symbol and source.has_word(steps[size]):
                return None  # it may be inherited from another file
            guess = nearest(steps[size], parent.children)
            offer = f"it has {listed(parent.children, 8) or 'nothing inside'}"
            if guess:
                offer = f"did you mean {show('.'.join([*steps[:size], guess]))}?"
            owner = f"{'.'.join(steps[:size])} in {source.name}"
            return _Finding("broken", f"{owner} has no {show(steps[size])}; {offer}")
    return None


def _by_words(anchor: str, source: Source) -> _Finding:
    words = words_of(anchor)
    missing = list(dict.fromkeys(word for word in words if not source.has_word(word)))
    offer = nearest_anchor(anchor, source)
    if words and not missing:
        message = f"the words of {show(anchor)} are in {source.name}, but not as written"
        return _Finding("weak", f"{message}{offer or '; copy the text from the file'}")
    lacking = (
        f", which has no {listed(map(show, missing), 4)}" if missing not in ([], [anchor]) else ""
    )
    advice = offer or "; cite text that is there"
    return _Finding("broken", f"{show(anchor)} is not in {source.name}{lacking}{advice}")


def _with_number_advice(finding: _Finding, anchor: str) -> _Finding:
    found = _LINE_NUMBER.search(anchor)
    if finding.status == "verified" or not found:
        return finding
    rest = f"{anchor[: found.start()]} {anchor[found.end() :]}".strip()
    advice = f"a line number belongs after the anchor, as in `{rest or 'name'} @ {found[1]}`"
    return replace(finding, message=f"{finding.message.rstrip('?')}; {advice}")


def _placed(finding: _Finding, source: Source, stated: Range | None) -> Verdict:
    if finding.status != "verified":
        return Verdict(finding.status, finding.message)
    first, last = min(finding.places, key=lambda place: _distance(place, stated))
    if stated is None or _is_near(finding, stated):
        return Verdict("verified", f"found at {source.name}:{first}")
    said = f"line {stated[0]}" if stated[0] == stated[1] else f"lines {stated[0]}-{stated[1]}"
    moved = first, min(first + abs(stated[1] - stated[0]), max(last, len(source.lines)))
    message = f"the anchor is at {source.name}:{first}, not at {said}; --fix rewrites the number"
    return Verdict("drifted", message, moved)


def _is_near(finding: _Finding | None, stated: Range | None) -> bool:
    return finding is not None and any(_distance(p, stated) <= DRIFT_LINES for p in finding.places)


def _within(places: Sequence[Range], stated: Range | None) -> bool:
    return stated is not None and any(_distance(place, stated) == 0 for place in places)


def _distance(place: Range, stated: Range | None) -> int:
    return max(0, place[0] - max(stated), min(stated) - place[1]) if stated else 0


def _lines(source: Source, hits: Sequence[Span]) -> list[Range]:
    return [(source.line_at(start), source.line_at(end - 1)) for start, end in hits]


def _is_used_as_name(source: Source, hits: Sequence[Span]) -> bool:
    """One language's keyword, such as `template`, is a name in another."""
    return any(source.region_at(end - 1) == "name" for _, end in hits)


def _width(anchor: str) -> int:
    return sum(1 + is_unspaced(character) for character in " ".join(anchor.split()))
