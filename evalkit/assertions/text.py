"""Tells whether, where and how often a text matcher matches, in a text as typed and as rendered."""

import functools
import re
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate, islice
from typing import Any

from evalkit.assertions import numbers
from evalkit.core import secrets
from evalkit.core.cases import Assertion, DecimalMark
from evalkit.core.errors import CannotCheck
from evalkit.core.wording import count, show
from evalkit.syntax import patterns
from evalkit.syntax.markdown import hidden_markup
from evalkit.syntax.nodes import Span
from evalkit.syntax.words import fold, invisible, is_edge, is_lone_dash, is_unspaced, origins

__all__ = ["FORMS", "Text", "describe", "excerpt", "fold", "matches", "occurrences", "spans"]

FORMS = ("contains", "word", "equals", "number", "regex", "any")
MATCHER_KEYS = (*FORMS, "case_sensitive", "times")

_fold_phrase = functools.lru_cache(maxsize=4096)(fold)
# Signs that fold into letters or digits, and yet end the word before them: Acme™, Acme².
_RAISED_SIGN = re.compile("[™℠¹²³⁰⁴-⁹]")


class Text:
    """A text, with what is costly to derive from it."""

    __slots__ = ("_cased", "_folded", "_numbers", "_rendered", "raw")

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self._folded: str | None = None
        self._cased: str | None = None
        self._rendered: tuple[Abridged, ...] | None = None
        self._numbers: tuple[DecimalMark, dict[Decimal, list[Span]]] | None = None

    def folded(self, case_sensitive: bool = False) -> str:
        if case_sensitive:
            if self._cased is None:
                self._cased = fold(self.raw, True)
            return self._cased
        if self._folded is None:
            self._folded = fold(self.raw)
        return self._folded

    def rendered(self) -> tuple["Abridged", ...]:
        """Returns the text less its Markdown, or nothing if it has none."""
        if self._rendered is None:
            hidden = hidden_markup(self.raw)
            self._rendered = (Abridged(self.raw, hidden),) if hidden else ()
        return self._rendered

    def numbers(self, mark: DecimalMark) -> dict[Decimal, list[Span]]:
        """Returns the numbers in the text, read with its marks of emphasis removed."""
        if self._numbers is None or self._numbers[0] != mark:
            hidden = hidden_markup(self.raw, links=False) + invisible(self.raw)
            seen = Abridged(self.raw, sorted(hidden)) if hidden else self
            found: dict[Decimal, list[Span]] = {}
            for value, span in numbers.stated(seen.raw, mark):
                found.setdefault(value, []).append(seen.as_typed(span))
            self._numbers = mark, found
        return self._numbers[1]

    def as_typed(self, span: Span) -> Span:
        return span


class Abridged(Text):
    """A text less some stretches, which knows where its characters stood."""

    __slots__ = ("_offsets", "_starts")

    def __init__(self, whole: str, hidden: list[Span]) -> None:
        pieces, done = [], 0
        self._starts: list[int] = []
        for start, end in (*hidden, (len(whole), len(whole))):
            pieces.append(whole[done:start])
            self._starts.append(done)
            done = max(done, end)
        self._offsets = [0, *accumulate(map(len, pieces[:-1]))]
        super().__init__("".join(pieces))

    def as_typed(self, span: Span) -> Span:
        return self._place(span[0]), self._place(max(span[1] - 1, 0)) + 1

    def _place(self, offset: int) -> int:
        piece = bisect_right(self._offsets, offset) - 1
        return self._starts[piece] + offset - self._offsets[piece]


def matcher_of(assertion: Assertion) -> Any:
    """Returns an assertion's matcher, in which each `number` knows the project's decimal mark."""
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
    """Counts the matches that do not overlap, whatever the matcher's own `times`."""
    form, operand, cased = _parts(matcher, case_sensitive)
    if form != "any":
        return max(sum(1 for _ in _hits(matcher, one, cased)) for one in _readings(form, text))
    found = [option for option in operand if matches(option, text, cased)]
    if len(found) == 1:
        return occurrences(found[0], text, cased)
    return len(_spans({"any": found}, text, cased, None))


def spans(matcher: Any, text: str, limit: int | None = None) -> list[Span]:
    """Returns where a matcher matches in the text as typed, for highlights. It never raises."""
    try:
        return _spans(matcher, Text(text), None, limit)[:limit]
    except CannotCheck:
        return []


def bounds(times: Any) -> tuple[int, int | None]:
    return (times.get("min", 0), times.get("max")) if isinstance(times, dict) else (times, times)


def describe(matcher: Any) -> str:
    """Words a matcher so that it can follow "the reply to"."""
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
    """Returns the part of a text around the first match, or else its start."""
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
    """Yields a text as typed, and then as rendered: a phrase is looked for in both."""
    yield text
    if form not in ("regex", "number"):
        yield from text.rendered()


def _hits(matcher: Any, text: Text, inherited: bool | None) -> Iterator[Span]:
    """Yields the places of matches: in the folded text, unless the matcher reads the raw one."""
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
