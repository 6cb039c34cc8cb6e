"""Writes values that a matcher is likely to accept, and values unlike a given one."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from evalkit.assertions import text, values
from evalkit.assertions.difference import MISSING
from evalkit.assertions.tampering.edits import Edit, Path
from evalkit.assertions.tampering.pattern_examples import ALPHABET, pattern_examples
from evalkit.assertions.values import OPERATORS, ORDERINGS
from evalkit.core.wording import show

MARK = "tampered"
_HUGE = 10**9
_TRIED = 200
_LONG_TEXT = 100_000


def text_examples(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, str):
        yield f"x{matcher}x" if matcher != matcher.strip() else matcher
        return
    form = next(form for form in text.FORMS if form in matcher)
    operand = matcher[form]
    if form == "any":
        found: Iterator[str] = (one for option in operand for one in text_examples(option))
    elif form == "regex":
        found = pattern_examples(operand)
    elif isinstance(operand, float):
        found = text_examples(str(operand).replace(".", matcher.get("decimal_mark", ".")))
    else:
        found = text_examples(str(operand))
    least, most = text.bounds(matcher.get("times", {}))
    for example in found:
        yield " ; ".join([example] * max(least, 1))
        if most is not None:
            yield " ; ".join([example] * (most + 1))


def insertions(phrase: str, reply: str) -> Iterator[tuple[str, str]]:
    for changed in (f"{reply} {phrase}", f"{phrase}\n{reply}", phrase):
        yield f"put {show(phrase, 80)} in", changed


def rewrites(reply: str) -> Iterator[tuple[str, str]]:
    yield "blank", ""
    yield "replace", MARK
    yield "repeat", f"{reply}\n{reply}"
    yield "add every kind of character to", f"{reply} {ALPHABET}"
    yield "lengthen", f"{reply} {MARK}" + f" {MARK}" * (_LONG_TEXT // len(MARK))


def value_edits(matcher: Any, path: Path, value: Any) -> Iterator[Edit]:
    yield from (Edit(path, other) for other in (*operands(matcher), *unlike(value)))
    if isinstance(matcher, dict) and isinstance(value, dict):
        for key in (key for key in matcher if key not in OPERATORS):
            yield from value_edits(matcher[key], (*path, key), value.get(key, MISSING))


def value_example(matcher: Any) -> Any:
    """A value that satisfies the matcher, if one is easy to find."""
    tried = list(islice(_candidates(matcher), _TRIED))
    return next((value for value in tried if values.compare(matcher, value) is None), MARK)


def action_examples(matcher: Any) -> Iterator[dict[str, Any]]:
    if isinstance(matcher, list):
        yield from (action for item in matcher for action in action_examples(item))
    elif isinstance(matcher, dict) and "$in" in matcher:
        yield from action_examples(matcher["$in"])
    else:
        found = {"name": matcher} if isinstance(matcher, str) else value_example(matcher)
        blank: dict[str, Any] = {"name": MARK, "args": {}, "status": "ok", "result": None}
        yield blank | found if isinstance(found, dict) and "$not" not in matcher else blank


def operands(matcher: Any) -> Iterator[Any]:
    """Values at the edge of what the matcher accepts: those that it names, and their neighbours."""
    if isinstance(matcher, dict):
        for name, operand in matcher.items():
            if name == "$not":
                yield value_example(operand)
            elif name == "$regex":
                yield from (*pattern_examples(operand), ALPHABET)
            elif name in ORDERINGS:
                yield from (operand, *unlike(operand))


def unlike(value: Any) -> Iterator[Any]:
    """Other values of the same type, the most similar first."""
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (value + 1, value - 1, 0 if value else _HUGE, _HUGE, -_HUGE)
    elif isinstance(value, str):
        yield from (MARK if value != MARK else "other", "" if value else " ", f"{value}~")
    elif isinstance(value, list):
        yield from ([[], [*value, value[-1]], value[::-1]] if value else [[MARK], [{}], [0]])
    elif isinstance(value, dict):
        yield from ([{}] if value else [])
        yield {**value, MARK: MARK}
    else:
        yield from (MARK, 1)


def _candidates(matcher: Any) -> Iterator[Any]:
    if isinstance(matcher, list):
        yield [value_example(item) for item in matcher]
        return
    if not isinstance(matcher, dict):
        yield matcher
        return
    if plain := {k: value_example(v) for k, v in matcher.items() if k not in OPERATORS}:
        yield {key: value for key, value in plain.items() if value is not MISSING}
    bounds = [v for k, v in matcher.items() if k in ORDERINGS and not isinstance(v, str)]
    if len(bounds) > 1:
        yield sum(bounds) / len(bounds)
    for name, operand in matcher.items():
        match name:
            case "$absent" if operand:
                yield MISSING
            case "$in":
                yield from map(value_example, operand)
            case "$regex":
                yield from pattern_examples(operand)
            case "$contains":
                yield from (operand, [value_example(operand)])
            case "$unordered" | "$exact":
                yield value_example(operand)
            case "$not":
                yield from unlike(value_example(operand))
    yield from chain(operands(matcher), (MARK, 0, {}, [], True, None))
