"""Compares a value with its matcher, and says how they differ.

State, trace, JSON and actions all use it.

A comparison can also be undecided, as when a forbidden amount turns out to be text. That is an
error, never a pass.
"""

import operator
import re
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions import numbers
from evalkit.core.errors import CannotCheck
from evalkit.core.limits import MAX_DEPTH
from evalkit.core.trials import Mismatch
from evalkit.core.wording import clip, count, nearest, show
from evalkit.syntax import patterns
from evalkit.syntax.json_data import DuplicateKey, load_unique

MISSING: Any = object()

ORDERINGS = {
    "$gt": (operator.gt, "more than"),
    "$gte": (operator.ge, "at least"),
    "$lt": (operator.lt, "less than"),
    "$lte": (operator.le, "at most"),
}
OPERATORS = (
    *("$in", "$not", "$regex", "$contains"),
    *ORDERINGS,
    *("$unordered", "$exact", "$any", "$absent"),
)
"""What `lookup` gives for a path that leads nowhere."""


class Difference(Struct, frozen=True):
    """One way in which a value differs from its matcher.

    Its message is worded only on demand, since most are never shown.
    """

    path: str
    relation: str
    wanted: Any
    seen: Any
    note: str = ""
    undecided: bool = False
    parent: Any = None

    def mismatch(self) -> Mismatch:
        wanted = "" if self.wanted is MISSING else f" {show(self.wanted)}"
        expected = f"{clip(self.path) or 'the value'} to {self.relation}{wanted}"
        if self.seen is MISSING:
            return Mismatch(
                expected, "no such path", hint_for(self.path.split(".")[-1], self.parent)
            )
        return Mismatch(expected, show(self.seen), self.note)

    def error(self) -> CannotCheck:
        path = clip(self.path) or "the value"
        if self.seen is MISSING:
            hint = hint_for(self.path.split(".")[-1], self.parent)
            return CannotCheck(
                f"{path} is missing, so what it must not be cannot be ruled out. {hint} "
                "If it is optional, match it with operators and add `$absent: false`."
            )
        return CannotCheck(
            f"cannot tell whether {path}, which is {show(self.seen)}, would {self.relation} "
            f"{show(self.wanted)}. {self.note}".rstrip()
        )


def hint_for(key: str, parent: Any) -> str:
    if isinstance(parent, list):
        return f"The list there has {count(len(parent), 'item')}."
    if not isinstance(parent, dict):
        return f"{show(key)} was looked for in {show(parent, 80)}."
    if guess := nearest(key, map(str, parent)):
        return f"Did you mean {show(guess)}?"
    return f"The keys there are {show(list(parent))}."


Table = list[list[Difference | None]]
"""A row for each matcher, and in it how each seen thing differs."""


def options_in(table: Table, *, hopeful: bool) -> list[list[int]]:
    return [
        [at for at, cell in enumerate(row) if cell is None or (hopeful and cell.undecided)]
        for row in table
    ]


def pair(options: Sequence[Sequence[int]]) -> dict[int, int]:
    """Give as many rows as possible an option of their own. Earlier rows have priority."""
    chosen: dict[int, int] = {}
    owners: dict[int, int] = {}
    for row in range(len(options)):
        reached_from: dict[int, int] = {}
        free = _free_option(row, options, owners, reached_from)
        while free is not None:
            taker = reached_from[free]
            owners[free] = taker
            given_up = chosen.get(taker)
            chosen[taker] = free
            free = given_up
    return chosen


def _free_option(
    row: int, options: Sequence[Sequence[int]], owners: dict[int, int], reached_from: dict[int, int]
) -> int | None:
    """Search for a chain of swaps that frees an option, without recursion: lists can be long."""
    waiting = deque([row])
    while waiting:
        current = waiting.popleft()
        for option in options[current]:
            if option not in reached_from:
                reached_from[option] = current
                if option not in owners:
                    return option
                waiting.append(owners[option])
    return None


class Mode(Struct, frozen=True):
    negated: bool = False
    needs_paths: bool = False
    exact: bool = False


PLAIN = Mode()
NEGATED = Mode(negated=True, needs_paths=True)


def matches(matcher: Any, value: Any) -> bool:
    found = compare(matcher, value)
    if found and found.undecided:
        raise found.error()
    return found is None


def lookup(data: Any, dotted_path: str) -> Any:
    """Returns the value at a dotted path, or MISSING. A key may itself contain dots."""
    value, rest = _descend(data, dotted_path.split(".") if dotted_path else [])
    return MISSING if rest else value


def compare_at(matcher: Any, data: Any, root: str, dotted_path: str) -> Mismatch | None:
    value, rest = _descend(data, dotted_path.split(".") if dotted_path else [])
    path = _join(root, dotted_path) if dotted_path else root
    found = compare(matcher, MISSING if rest else value, path)
    if found is None:
        return None
    if found.undecided:
        raise found.error()
    return replace(found.mismatch(), advice=hint_for(rest[0], value)) if rest else found.mismatch()


def compare(
    matcher: Any, value: Any, path: str = "", mode: Mode = PLAIN, parent: Any = None
) -> Difference | None:
    if value is MISSING:
        absent = matcher.get("$absent") if isinstance(matcher, dict) else None
        if absent:
            return None
        undecided = mode.needs_paths and absent is None and matcher != {"$any": True}
        relation = "match" if isinstance(matcher, dict) else "be"
        return Difference(path, relation, matcher, MISSING, "", undecided, parent)
    if isinstance(matcher, dict):
        return _compare_mapping(matcher, value, path, mode)
    if isinstance(matcher, list):
        if not isinstance(value, list) or len(value) != len(matcher):
            return Difference(path, "be", matcher, value, _list_note(matcher, value))
        return _all(
            compare(wanted, item, _join(path, index), mode)
            for index, (wanted, item) in enumerate(zip(matcher, value, strict=True))
        )
    kinds = {kind_of(matcher), kind_of(value)}
    if len(kinds) == 1 and matcher == value:
        return None
    if len(kinds) == 1:
        return Difference(path, "be", matcher, value, "", mode.negated and value != value)
    confusable = kinds == {"a number", "a string"} or _look_alike(matcher, value)
    return Difference(
        path, "be", matcher, value, _type_note(matcher, value), mode.negated and confusable
    )


def kind_of(value: Any) -> str:
    if isinstance(value, str):
        return "a string"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    return "null" if value is None else "a mapping" if isinstance(value, dict) else "a list"


def _compare_mapping(
    matcher: dict[str, Any], value: Any, path: str, mode: Mode
) -> Difference | None:
    keys = [key for key in matcher if key not in OPERATORS]
    found = [_apply(key, matcher[key], value, path, mode) for key in matcher if key in OPERATORS]
    if matcher.get("$exact") is True:
        mode = replace(mode, exact=True)
    elif matcher and not keys:
        return _all(found)
    if not isinstance(value, dict):
        undecided = mode.needs_paths and bool(keys)
        return Difference(path, "match", matcher, value, _type_note(matcher, value), undecided)
    for key in keys:
        found.append(compare(matcher[key], value.get(key, MISSING), _join(path, key), mode, value))
    if mode.exact:
        found += [
            Difference(_join(path, key), "be absent", MISSING, value[key], "$exact forbids it.")
            for key in value
            if key not in keys
        ]
    return _all(found)


def _apply(name: str, operand: Any, value: Any, path: str, mode: Mode) -> Difference | None:
    if name == "$any":
        return None
    if name == "$absent":
        return Difference(path, "be absent", MISSING, value) if operand else None
    if name == "$exact":
        exact = replace(mode, exact=True)
        return None if isinstance(operand, bool) else compare(operand, value, path, exact)
    if name == "$not":
        inner = compare(operand, value, path, NEGATED)
        if inner is None:
            relation = "not match" if isinstance(operand, dict) else "not be"
            return Difference(path, relation, operand, value)
        return inner if inner.undecided else None
    if name == "$in":
        found = (compare(option, value, path, mode) for option in _comparable(operand, value))
        return _any(found, Difference(path, "be one of", operand, value))
    if name == "$contains":
        return _contains(operand, value, path, replace(mode, exact=False))
    if name == "$unordered":
        return _unordered(operand, value, path, mode)
    if name == "$regex":
        if not isinstance(value, str):
            return _incomparable(path, "match the pattern", operand, value, mode)
        hit = patterns.search(operand, value)
        return None if hit else Difference(path, "match the pattern", operand, value)
    holds, words = ORDERINGS[name]
    if kind_of(operand) != kind_of(value) or value != value:
        return _incomparable(path, f"be {words}", operand, value, mode)
    return None if holds(value, operand) else Difference(path, f"be {words}", operand, value)


def _comparable(options: list[Any], value: Any) -> list[Any]:
    """Returns the options of `$in` that have the value's type.

    A list such as [0, ""] allows for both on purpose.
    """
    kind = kind_of(value)
    if all(kind_of(option) != kind for option in options):
        return options
    return [
        option
        for option in options
        if isinstance(option, dict) or kind_of(option) == kind or _look_alike(option, value)
    ]


def _contains(wanted: Any, value: Any, path: str, mode: Mode) -> Difference | None:
    lacking = Difference(path, "contain", wanted, value)
    if isinstance(value, list):
        found = (compare(wanted, item, _join(path, at), mode) for at, item in enumerate(value))
        return _any(found, lacking)
    if isinstance(wanted, str) and isinstance(value, str | dict):
        return None if wanted in value else lacking
    return _incomparable(path, "contain", wanted, value, mode)


def _unordered(wanted: list[Any], value: Any, path: str, mode: Mode) -> Difference | None:
    relation = "hold, in any order,"
    if not isinstance(value, list) or len(value) != len(wanted):
        return Difference(path, relation, wanted, value, _list_note(wanted, value))
    table = [
        [compare(matcher, item, _join(path, at), mode) for at, item in enumerate(value)]
        for matcher in wanted
    ]
    paired = pair(options_in(table, hopeful=False))
    if len(paired) == len(wanted):
        return None
    if len(hoped := pair(options_in(table, hopeful=True))) == len(wanted):
        return _all(table[row][at] for row, at in hoped.items())
    left = next(matcher for row, matcher in enumerate(wanted) if row not in paired)
    return Difference(path, relation, wanted, value, f"No item is left for {show(left)}.")


def _all(found: Iterable[Difference | None]) -> Difference | None:
    """Returns an undecided difference before any other, so that key order never matters."""
    first = None
    for difference in found:
        if difference and difference.undecided:
            return difference
        first = first or difference
    return first


def _any(found: Iterable[Difference | None], otherwise: Difference) -> Difference | None:
    for difference in found:
        if difference is None:
            return None
        if difference.undecided and not otherwise.undecided:
            otherwise = difference
    return otherwise


def _incomparable(path: str, relation: str, wanted: Any, value: Any, mode: Mode) -> Difference:
    note = "NaN has no order." if value != value else _type_note(wanted, value)
    return Difference(path, relation, wanted, value, note, mode.negated)


def _look_alike(one: Any, other: Any) -> bool:
    text, typed = (one, other) if isinstance(one, str) else (other, one)
    if not isinstance(text, str):
        return False
    if isinstance(typed, bool):
        return text.lower() == str(typed).lower()
    return isinstance(typed, int | float) and numbers.parse(text) == numbers.parse(typed)


def _type_note(wanted: Any, value: Any) -> str:
    return f"It is {kind_of(value)}, not {kind_of(wanted)}."


def _list_note(wanted: list[Any], value: Any) -> str:
    if not isinstance(value, list):
        return _type_note(wanted, value)
    return f"It has {count(len(value), 'item')}, not {len(wanted)}."


def _join(path: str, step: object) -> str:
    return f"{path}.{step}" if path else str(step)


def _descend(data: Any, steps: list[str]) -> tuple[Any, list[str]]:
    """Returns the deepest value on a path, and the steps that could not be taken from it."""
    best = data, steps
    if isinstance(data, dict):
        for taken in range(1, len(steps) + 1):
            key = ".".join(steps[:taken])
            if key in data:
                found = _descend(data[key], steps[taken:])
                if not found[1]:
                    return found
                best = min(best, found, key=lambda reached: len(reached[1]))
    elif isinstance(data, list) and steps:
        step = steps[0]
        is_index = step.removeprefix("-").isdecimal() and len(step) < 12
        if is_index and -len(data) <= int(step) < len(data):
            return _descend(data[int(step)], steps[1:])
    return best


_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})(?:[ \t]*[A-Za-z][\w+-]*[ \t]*\r?\n|(?i:json))?")


def parse_json(reply: str, *, strict: bool = True) -> Any:
    """Parses a reply, less one code fence around all of it. Raises ValueError if it is not JSON.

    Unless it is `strict`, a string may hold a raw line break.
    """
    body = reply.removeprefix("\ufeff").strip()
    if (fence := _OPENING_FENCE.match(body)) and body.endswith(fence[1]):
        body = body[fence.end() :].rstrip(fence[1][0])
    too_deep = CannotCheck(f"the JSON passes the nesting limit of {MAX_DEPTH}")
    try:
        data = load_unique(body, strict=strict)
    except DuplicateKey as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise too_deep from None
    if body.count("[") + body.count("{") > MAX_DEPTH and _depth(data) > MAX_DEPTH:
        raise too_deep
    return data


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = [
            child for node in level for child in (node.values() if isinstance(node, dict) else node)
        ]
    return depth
