"""Text matchers: whether, where and how often one matches."""

import functools
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from evalkit.assertions import numbers
from evalkit.assertions.readings import Text
from evalkit.core import secrets
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck
from evalkit.core.wording import count, show
from evalkit.syntax import patterns
from evalkit.syntax.folding import fold, is_lone_dash, is_unspaced, origins
from evalkit.syntax.patterns import Span
from evalkit.syntax.words import is_edge

__all__ = ["FORMS", "Text", "describe", "excerpt", "fold", "matches", "occurrences", "spans"]

FORMS = ("contains", "word", "equals", "number", "regex", "any")
MATCHER_KEYS = (*FORMS, "case_sensitive", "times")

_fold_phrase = functools.lru_cache(maxsize=4096)(fold)
# Signs that fold into letters or digits, and yet end the word before them: Acme™, Acme².
_RAISED_SIGN = re.compile("[™℠¹²³⁰⁴-⁹]")


def matcher_of(assertion: Assertion) -> Any:
    """Its spec, in which each `number` knows the project's decimal mark."""
    return assertion.spec if assertion.decimal_mark == "." else _with_comma(assertion.spec)


def _with_comma(matcher: Any) -> Any:
    if isinstance(matcher, str):
        return matcher
    if "any" in matcher:
        return {**matcher, "any": [_with_comma(option) for option in matcher["any"]]}
    return {**matcher, "decimal_mark": ","}


def matches(matcher: Any, text: Text | str, case_sensitive: bool | None = None) -> bool:
    if isinstance(text, str):
        text = Text(text)
    if isinstance(matcher, str) and (matcher.isascii() or not is_lone_dash(matcher)):
        keeps_case = bool(case_sensitive)
        phrase = _fold_phrase(matcher, keeps_case)
        if phrase in text.folded(keeps_case):
            return True
        if phrase[0] != " " and phrase[-1] != " ":
            rendered = text.rendered()
            return bool(rendered) and phrase in rendered[0].folded(keeps_case)
    form, operand, cased = _parts(matcher, case_sensitive)
    if isinstance(matcher, dict) and "times" in matcher:
        least, most = bounds(matcher["times"])
        seen = occurrences(matcher, text, case_sensitive)
        return least <= seen and (most is None or seen <= most)
    if form == "any":
        return _any_matches(operand, text, cased)
    if form == "regex":
        return patterns.search(operand, text.raw, cased is False) is not None
    return any(next(_hits(matcher, one, cased), None) for one in _readings(form, text))


def occurrences(matcher: Any, text: Text, case_sensitive: bool | None = None) -> int:
    """Matches that do not overlap, whatever the matcher's own `times`."""
    form, operand, cased = _parts(matcher, case_sensitive)
    if form != "any":
        return max(sum(1 for _ in _hits(matcher, one, cased)) for one in _readings(form, text))
    found = [option for option in operand if matches(option, text, cased)]
    if len(found) == 1:
        return occurrences(found[0], text, cased)
    return len(_spans({"any": found}, text, cased, None))


def spans(matcher: Any, text: str, limit: int | None = None) -> list[Span]:
    """Where it matches in the unfolded text. Best effort, for highlights: it never raises."""
    try:
        return _spans(matcher, Text(text), None, limit)[:limit]
    except CannotCheck:
        return []


def bounds(times: Any) -> tuple[int, int | None]:
    return (times.get("min", 0), times.get("max")) if isinstance(times, dict) else (times, times)


def describe(matcher: Any) -> str:
    """What follows "the reply to"."""
    form, operand, cased = _parts(matcher, None)
    verb = {
        "contains": "contain",
        "word": "contain the word",
        "equals": "equal",
        "number": "contain the number",
        "regex": "match the pattern",
        "any": "contain any of",
    }[form]
    phrase = f"{verb} {show(operand)}" + (" in that letter case" if cased else "")
    if isinstance(matcher, str) or "times" not in matcher:
        return phrase
    least, most = bounds(matcher["times"])
    if most is None:
        return f"{phrase} at least {count(least, 'time')}"
    lead = "exactly" if least == most else f"{least} to" if least else "at most"
    return f"{phrase} {lead} {count(most, 'time')}"


def excerpt(matcher: Any, text: str) -> str:
    """The part of the text around the first match, or else its start."""
    # Hidden first, since a cut through a secret would leave half of it readable.
    text = secrets.hide(text)
    start = max(_first_place(matcher, text) - 60, 0) if len(text) > 160 else 0
    end = start + 160
    return show(("…" if start else "") + text[start:end] + ("…" if end < len(text) else ""), 400)


def _first_place(matcher: Any, text: str) -> int:
    # Tracing folded text back to its source is slow, so a long text is searched in windows.
    step = len(text) if _parts(matcher, None)[0] in ("regex", "number", "equals") else 4000
    for start in range(0, len(text), step):
        if found := spans(matcher, text[start : start + step + 500], 1):
            return start + found[0][0]
    return 0


def _parts(matcher: Any, inherited: bool | None) -> tuple[str, Any, bool | None]:
    if isinstance(matcher, str):
        return "contains", matcher, inherited
    for form in FORMS:
        if form in matcher:
            return form, matcher[form], matcher.get("case_sensitive", inherited)
    raise CannotCheck(f"{show(matcher)} is not a text matcher")


def _any_matches(options: list[Any], text: Text, cased: bool | None) -> bool:
    doubt = None
    for option in options:
        try:
            if matches(option, text, cased):
                return True
        except CannotCheck as error:
            doubt = error
    if doubt:
        raise doubt
    return False


def _readings(form: str, text: Text) -> Iterator[Text]:
    """A phrase is looked for in the text as typed, and then as rendered."""
    yield text
    if form not in ("regex", "number"):
        yield from text.rendered()


def _hits(matcher: Any, text: Text, inherited: bool | None) -> Iterator[Span]:
    """Places in the folded text, unless the matcher `_reads_raw`."""
    form, operand, cased = _parts(matcher, inherited)
    if form == "regex":
        return iter(patterns.spans(operand, text.raw, cased is False))
    if form == "number":
        mark = matcher.get("decimal_mark", ".")
        value = numbers.parse(operand, mark)
        if value is None:
            raise CannotCheck(f"{show(operand)} is not a number")
        return iter(text.numbers(mark).get(value, ()))
    if _reads_raw(form, operand):
        return (found.span() for found in re.finditer(re.escape(operand), text.raw))
    if form == "word":
        text = _for_word(operand, text)
    phrase, folded = _fold_phrase(operand, bool(cased)), text.folded(bool(cased))
    if form == "equals":
        return iter([(0, len(folded))] if phrase.strip() == folded.strip() else [])
    return _find(phrase, folded, whole_word=form == "word")


def _reads_raw(form: str, operand: Any) -> bool:
    # Whoever forbids "—" does not mean every hyphen.
    return form in ("regex", "number") or (form == "contains" and is_lone_dash(operand))


def _for_word(word: str, text: Text) -> Text:
    if text.raw.isascii() or not _RAISED_SIGN.search(text.raw) or _RAISED_SIGN.search(word):
        return text
    return Text(_RAISED_SIGN.sub("*", text.raw))


def _find(phrase: str, folded: str, *, whole_word: bool) -> Iterator[Span]:
    core = phrase.strip()
    start = folded.find(core) if core else -1
    while start >= 0:
        end = start + len(core)
        before, after = folded[start - 1 : start], folded[end : end + 1]
        if whole_word:
            fits = is_edge(core[0], before, at_end=False) and is_edge(core[-1], after, at_end=True)
        else:
            fits = (phrase[0] != " " or _is_gap(before)) and (phrase[-1] != " " or _is_gap(after))
        if fits:
            yield start, end
        start = folded.find(core, end if fits else start + 1)


def _is_gap(neighbour: str) -> bool:
    # Folding has removed any space that stood beside a Chinese character.
    return neighbour == " " or is_unspaced(neighbour)


def _spans(matcher: Any, text: Text, inherited: bool | None, limit: int | None) -> list[Span]:
    form, operand, cased = _parts(matcher, inherited)
    if form == "any":
        found = {span for option in operand for span in _spans(option, text, cased, limit)}
    elif form == "equals":
        is_equal = any(next(_hits(matcher, one, cased), None) for one in _readings(form, text))
        return [(0, len(text.raw))] if is_equal else []
    else:
        found = {
            one.as_typed(span)
            for one in _readings(form, text)
            for span in _unfolded_hits(matcher, one, cased, limit)
        }
    apart: list[Span] = []
    for span in sorted(found, key=lambda span: (span[0], -span[1])):
        if not apart or span[0] >= apart[-1][1]:
            apart.append(span)
    return apart


def _unfolded_hits(matcher: Any, text: Text, cased: bool | None, limit: int | None) -> list[Span]:
    form, operand, _ = _parts(matcher, cased)
    hits = list(islice(_hits(matcher, text, cased), limit))
    if not hits or _reads_raw(form, operand):
        return hits
    if form == "word":
        text = _for_word(operand, text)
    raw, folded = text.raw, text.folded(bool(cased))
    if raw.isascii() and len(folded) == len(raw):
        return hits
    places = origins(raw, folded, bool(cased))
    return [(places[start][0], places[end - 1][1]) for start, end in hits]
