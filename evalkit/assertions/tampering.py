"""Edits what was observed, and writes example values, to show that an assertion can fail."""

import json
import re
import string
import warnings
from collections.abc import Iterator
from importlib import import_module
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from evalkit.assertions import text, values
from evalkit.assertions.values import MISSING, OPERATORS, ORDERINGS
from evalkit.core.wording import show
from evalkit.syntax import patterns

ViewFields = dict[str, Any]
FieldPath = tuple[str | int, ...]

_ITEMS_VISITED = 8

_parser = import_module("re._parser")  # the public API gives no syntax tree
ALPHABET = f"a1A {string.printable}中文あアéЖΩ한٣€。，😀\u200b"
_PROPERTY = re.compile(r"\\[pP](?:\{[^}]*\}|\w)")
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_VARIATIONS = 4
_LONGEST = 1_000_000

MARK = "tampered"
_HUGE = 10**9
_TRIED = 200
_LONG_TEXT = 100_000


class Tamper(Struct, frozen=True):
    """An edit that puts `value` at `path` in what was observed. MISSING removes what is there."""

    path: FieldPath
    value: Any
    says: str = ""

    def applied_to(self, data: Any) -> Any:
        return _put(data, self.path, self.value)

    def __str__(self) -> str:
        place = ".".join(map(str, self.path))
        if self.value is MISSING:
            return self.says or f"remove {place}"
        return self.says or f"set {place} to {show(self.value, 80)}"


def in_json_reply(edit: Tamper, data: Any) -> Tamper:
    """Turns an edit of a reply's JSON `data` into an edit of the reply's text."""
    changed = edit.applied_to({"json": data})["json"]
    return Tamper(("text",), json.dumps(changed), str(edit))


def places(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """Yields a value and all that it holds with their paths, less the middle of long lists."""
    yield path, data
    if isinstance(data, dict):
        for key, item in data.items():
            yield from places(item, (*path, key))
    elif isinstance(data, list):
        for index, item in enumerate(data):
            if index < _ITEMS_VISITED or index == len(data) - 1:
                yield from places(item, (*path, index))


def steps_to(data: Any, dotted_path: str) -> FieldPath:
    """Splits a dotted path into keys and indexes. A key may itself contain dots."""
    steps: list[str | int] = []
    rest = dotted_path.split(".")
    while rest:
        keys = (".".join(rest[:size]) for size in range(1, len(rest) + 1))
        key = next((key for key in keys if isinstance(data, dict) and key in data), rest[0])
        rest = rest[key.count(".") + 1 :]
        is_index = isinstance(data, list) and key.removeprefix("-").isdecimal()
        steps.append(int(key) if is_index else key)
        data = _get(data, steps[-1])
    return tuple(steps)


def _get(data: Any, step: str | int) -> Any:
    if isinstance(data, list):
        return data[step] if isinstance(step, int) and -len(data) <= step < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def _put(data: Any, path: FieldPath, value: Any) -> Any:
    if not path:
        return value
    step, new = path[0], _put(_get(data, path[0]), path[1:], value)
    if isinstance(data, list) and isinstance(step, int):
        items = data + [None] * min(max(step + 1, -step) - len(data), 1000)
        items[step : step + 1 or None] = [] if new is MISSING else [new]
        return items
    mapping = {**data, step: new} if isinstance(data, dict) else {step: new}
    return {key: item for key, item in mapping.items() if item is not MISSING}


def pattern_examples(pattern: str) -> Iterator[str]:
    """Yields texts that a pattern is likely to match, then some that its look-arounds ban."""
    plain = _PROPERTY.sub(lambda found: re.escape(_member(found[0])), pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(re.sub(r"\(\?<(?=\w)", "(?P<", plain))
    except (re.error, RecursionError, OverflowError):
        yield from re.findall(r"[\w ]+", re.sub(r"\\.", " ", pattern))
        return
    for contrary in (False, True):
        yield from dict.fromkeys(
            _ExampleWriter(n, contrary).write(tree) for n in range(_VARIATIONS)
        )


class _ExampleWriter:
    def __init__(self, variation: int, contrary: bool) -> None:
        self._variation, self._contrary = variation, contrary
        self._groups: dict[int, str] = {}

    def write(self, nodes: Any) -> str:
        return "".join(self._node(str(kind), operand) for kind, operand in nodes)

    def _node(self, kind: str, operand: Any) -> str:
        match kind:
            case "LITERAL":
                return chr(operand)
            case "NOT_LITERAL":
                return _member(f"[^{re.escape(chr(operand))}]")
            case "ANY":
                return " a"[self._variation % 2]
            case "IN":
                return _member(f"[{''.join(_class_part(str(k), v) for k, v in operand)}]", operand)
            case "BRANCH":
                return self.write(operand[1][self._variation % len(operand[1])])
            case "SUBPATTERN":
                self._groups[operand[0]] = self.write(operand[3])
                return self._groups[operand[0]]
            case "ATOMIC_GROUP":
                return self.write(operand)
            case "GROUPREF":
                return self._groups.get(operand, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, body = operand
                part = self.write(body)
                times = least if self._variation > 1 else min(max(least, 1), most)
                return part * min(times, _LONGEST // max(len(part), 1))
            case "ASSERT":
                return self.write(operand[1])
            case "ASSERT_NOT":
                return self.write(operand[1]) if self._contrary else ""
        return ""


def _class_part(kind: str, operand: Any) -> str:
    if kind == "LITERAL":
        return re.escape(chr(operand))
    if kind == "RANGE":
        return "-".join(re.escape(chr(end)) for end in operand)
    if kind == "CATEGORY":
        escape = _CATEGORIES[str(operand).rpartition("_")[2]]
        return escape.upper() if "NOT" in str(operand) else escape
    return "^"


def _member(character_class: str, parts: Any = ()) -> str:
    named = [v if str(k) == "LITERAL" else v[0] for k, v in parts if str(k) in ("LITERAL", "RANGE")]
    choices = "".join(map(chr, named)) + ALPHABET
    found = None if patterns.faults(character_class) else patterns.search(character_class, choices)
    return choices[found[0]] if found else "a"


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


def value_edits(matcher: Any, path: FieldPath, value: Any) -> Iterator[Tamper]:
    yield from (Tamper(path, other) for other in (*operands(matcher), *unlike(value)))
    if isinstance(matcher, dict) and isinstance(value, dict):
        for key in (key for key in matcher if key not in OPERATORS):
            yield from value_edits(matcher[key], (*path, key), value.get(key, MISSING))


def value_example(matcher: Any) -> Any:
    """Returns a value that satisfies the matcher, if one is easy to find."""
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


def request_example() -> dict[str, Any]:
    return {"method": "POST", "url": f"https://{MARK}.example/", "json": {}, "status": 200}


def operands(matcher: Any) -> Iterator[Any]:
    """Yields the values that a matcher names, and their neighbours."""
    if isinstance(matcher, dict):
        for name, operand in matcher.items():
            if name == "$not":
                yield value_example(operand)
            elif name == "$regex":
                yield from (*pattern_examples(operand), ALPHABET)
            elif name in ORDERINGS:
                yield from (operand, *unlike(operand))


def unlike(value: Any) -> Iterator[Any]:
    """Yields other values of the same type, the most similar first."""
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
