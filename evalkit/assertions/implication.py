"""Tells whether one matcher is at least as strict as another. In doubt the answer is no."""

from collections.abc import Iterator
from typing import Any

from evalkit.assertions import cel_syntax
from evalkit.assertions.values import OPERATORS, ORDERINGS, compare
from evalkit.core.formats import digest
from evalkit.syntax.words import fold, is_lone_dash

_DEEPER = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def is_same(one: Any, other: Any) -> bool:
    """Compares two values as `==` does, but tells true from 1."""
    return bool(one == other) and digest(_whole(one)) == digest(_whole(other))


def value_implies(narrow: Any, wide: Any) -> bool:
    if is_same(narrow, wide):
        return True
    if not isinstance(narrow, dict | list):
        return compare(wide, narrow) is None
    if isinstance(narrow, list) and isinstance(wide, list):
        return len(narrow) == len(wide) and all(map(value_implies, narrow, wide))
    if not isinstance(narrow, dict) or narrow.get("$absent"):
        return False
    if options := narrow.get("$in"):
        return all(value_implies(option, wide) for option in options)
    if not isinstance(wide, dict) or "$exact" in wide:
        return False
    return bool(wide) and all(_meets(narrow, key, operand) for key, operand in wide.items())


def text_implies(narrow: Any, wide: Any) -> bool:
    narrow, wide = ({"contains": m} if isinstance(m, str) else m for m in (narrow, wide))
    if is_same(narrow, wide):
        return True
    if list(narrow) == ["any"]:
        return all(text_implies(option, wide) for option in narrow["any"])
    if list(wide) == ["any"]:
        return any(text_implies(narrow, option) for option in wide["any"])
    phrase = next((narrow[form] for form in ("contains", "word", "equals") if form in narrow), None)
    if list(wide) != ["contains"] or not isinstance(phrase, str) or "times" in narrow:
        return False
    wanted = wide["contains"]
    return wanted in phrase if is_lone_dash(wanted) else fold(wanted) in fold(phrase)


def leaves(path: str, matcher: Any) -> Iterator[tuple[str, Any]]:
    """Flattens a matcher into dotted paths, so that `a: {b: 1}` is the same as `a.b: 1`."""
    if isinstance(matcher, dict) and matcher and not matcher.keys() & set(OPERATORS):
        for key, inner in matcher.items():
            yield from leaves(f"{path}.{key}" if path else key, inner)
    else:
        yield path, matcher


def conjuncts(source: str) -> list[tuple[str, ...]]:
    """Returns the tokens of each part of an expression `a && b`."""
    tokens = [f'"{t[1:-1]}"' if _is_plain_string(t) else t for t in cel_syntax.tokens(source) if t]
    return list(_conjuncts(tokens))


def _conjuncts(tokens: list[str]) -> Iterator[tuple[str, ...]]:
    depth, outer = 0, []
    for at, token in enumerate(tokens):
        depth += _DEEPER.get(token, 0)
        if not depth:
            outer.append(at)
    if tokens[:1] == ["("] and outer == [len(tokens) - 1]:
        yield from _conjuncts(tokens[1:-1])
        return
    joints = [at for at in outer if tokens[at] == "&"][::2]
    if not joints or any(tokens[at] in ("|", "?") for at in outer):
        yield from filter(None, [tuple(tokens)])
        return
    for start, end in zip([0, *(at + 2 for at in joints)], [*joints, len(tokens)], strict=True):
        yield from _conjuncts(tokens[start:end])


def _is_plain_string(token: str) -> bool:
    return token[0] == token[-1] == "'" and not set(token[1:-1]) & set("'\"\\")


def _meets(narrow: dict[str, Any], key: str, operand: Any) -> bool:
    if key in ORDERINGS:
        # `$lt: 5` is within `$lte: 5`, and any bound within one that its own number meets.
        own = [(name, narrow[name]) for name in ORDERINGS if name[:3] == key[:3] and name in narrow]
        return any(
            compare({key: operand}, bound) is None or (name == key and is_same(bound, operand))
            for name, bound in own
        )
    if key in OPERATORS:
        return key in narrow and is_same(narrow[key], operand)
    return key in narrow and value_implies(narrow[key], operand)


def _whole(value: Any) -> Any:
    """Turns each whole float in a value into an integer."""
    if isinstance(value, dict):
        return {key: _whole(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
