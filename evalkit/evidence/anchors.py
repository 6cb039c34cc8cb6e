"""Decides how much a citation proves about a file, and what to do if that is too little."""

import re
from collections.abc import Iterable
from enum import IntEnum
from itertools import islice

from evalkit.core.wording import count
from evalkit.evidence.citation import STATUS_OF, Citation, Verdict
from evalkit.evidence.matching import Match, Range, distance, match
from evalkit.evidence.offers import anchors_on
from evalkit.evidence.source import Source

_OFFERS_TRIED = 30
_LINE_NUMBER = re.compile(
    r"(?i)(?:(?:^|[\s(（:#@])(?P<label>L|lines? |第 ?)?|第 ?)"
    r"(?P<lines>\d+(?:[-–]L?\d+)?)(?P<unit> ?行)?[)）]?(?:$|\s)"
)


class Fit(IntEnum):
    """How well a file suits a citation."""

    ABSENT = 0
    DOUBTFUL = 1
    ELSEWHERE = 2
    IN_PLACE = 3


def fit(citation: Citation, source: Source) -> Fit:
    """Far quicker than a verdict, since it seeks no advice."""
    if not citation.anchor:
        return Fit.ABSENT if _lacks(source, citation.lines) else Fit.DOUBTFUL
    matches = _matches(citation, source)
    if any(STATUS_OF[found.code] == "broken" for found in matches):
        return Fit.ABSENT
    if not all(found.places for found in matches):
        return Fit.DOUBTFUL
    return Fit.IN_PLACE if all(m.is_near(citation.lines) for m in matches) else Fit.ELSEWHERE


def judge(citation: Citation, source: Source) -> Verdict:
    if not citation.anchor:
        return _without_anchor(citation, source)
    matches = _matches(citation, source)
    if unsound := [found for found in matches if not found.places]:
        worst = min(unsound, key=lambda found: STATUS_OF[found.code] != "broken")
        advice = _number_advice(citation.anchor, source)
        if not advice and (offer := _first_sound(worst.offers, source)):
            advice = f"the nearest real anchor is `{offer}`"
        return Verdict(worst.code, f"{worst.message}; {advice or 'cite code that is there'}")
    # A commit never changes, so lines that it lacks did not drift there.
    if citation.form == "pinned" and (lack := _lacks(source, citation.lines)):
        advice = f"the anchor is at line {matches[0].places[0][0]}"
        return Verdict("no_such_line", f"at {citation.commit}, {lack}; {advice}")
    return _placed(citation, matches, source)


def holds(citation: Citation, source: Source) -> bool:
    """Whether the anchor is in the file, wherever that may be."""
    return all(found.places for found in _matches(citation, source))


def _matches(citation: Citation, source: Source) -> list[Match]:
    is_symbol = citation.form == "symbol"
    # pytest's parameters are not in the source.
    anchor = citation.anchor.partition("[")[0] if is_symbol else citation.anchor
    return match(anchor, source, citation.lines, is_symbol=is_symbol)


def _lacks(source: Source, stated: Range | None) -> str:
    size = len(source.lines)
    if not stated or 1 <= min(stated) <= max(stated) <= size:
        return ""
    wrong = max(stated) if max(stated) > size else min(stated)
    return f"{source.name} has {count(size, 'line')}, so there is no line {wrong}"


def _without_anchor(citation: Citation, source: Source) -> Verdict:
    stated, lack = citation.lines, _lacks(source, citation.lines)
    lines = range(min(stated), max(stated) + 1) if stated and not lack else source.line_numbers
    offer = _first_sound(anchors_on(source, lines), source)
    pin = citation.commit if citation.form == "pinned" else ""
    example = " · ".join(filter(None, (citation.repo, source.name, offer or "name", pin)))
    advice = f"give an anchor, {'such as' if offer else 'as'} `{example}`"
    if lack:
        return Verdict("no_such_line", f"{lack}; {advice}")
    return Verdict("no_anchor", f"with no anchor, nothing shows what is cited; {advice}")


def _first_sound(offers: Iterable[str], source: Source) -> str | None:
    if source.is_sealed:
        return None
    return next(
        (offer for offer in islice(offers, _OFFERS_TRIED) if _is_sound(offer, source)), None
    )


def _is_sound(anchor: str, source: Source) -> bool:
    return bool(anchor) and all(found.places for found in match(anchor, source))


def _number_advice(anchor: str, source: Source) -> str:
    for found in _LINE_NUMBER.finditer(anchor):
        rest = f"{anchor[: found.start()]} {anchor[found.end() :]}".strip()
        # In `retries = 5`, the number is a wrong value and not a line.
        is_name = rest[-1:] not in tuple("=:<>+-*/,") and _is_sound(rest, source)
        if is_name or found["label"] or found["unit"]:
            example = f"{rest or 'name'} @ {found['lines']}"
            return f"a line number belongs after the anchor, as in `{example}`"
    return ""


def _placed(citation: Citation, matches: list[Match], source: Source) -> Verdict:
    stated = citation.lines
    astray = [found for found in matches if not found.is_near(stated)]
    first, _ = min((astray or matches)[0].places, key=lambda place: distance(place, stated))
    if stated is None or not astray:
        return Verdict("found", f"found at {source.name}:{first}")
    said = f"line {stated[0]}" if stated[0] == stated[1] else f"lines {stated[0]}-{stated[1]}"
    message = f"the anchor is at {source.name}:{first}, not at {said}"
    if len(astray) < len(matches):
        advice = "other names of the list are in place, so widen the range or cite each alone"
        return Verdict("list_apart", f"{message}; {advice}")
    if not citation.first_at:
        return Verdict(
            "shared_reference", f"{message}; other links share its reference, so give it its own"
        )
    last = min(first + abs(stated[1] - stated[0]), len(source.lines))
    return Verdict("wrong_line", f"{message}; --fix rewrites the number", (first, last))
