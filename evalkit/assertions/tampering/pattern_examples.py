"""Writes texts that a pattern is likely to match. The caller's matcher has the last word."""

import re
import string
import warnings
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from evalkit.syntax import patterns

_parser = import_module("re._parser")  # the public API gives no syntax tree
ALPHABET = f"a1A {string.printable}中文あアéЖΩ한٣€。，😀\u200b"
_PROPERTY = re.compile(r"\\[pP](?:\{[^}]*\}|\w)")
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_VARIATIONS = 4
_LONGEST = 1_000_000


def pattern_examples(pattern: str) -> Iterator[str]:
    """The last ones include what look-arounds rule out, to break a pattern that must match."""
    plain = _PROPERTY.sub(lambda found: re.escape(_member(found[0])), pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = _parser.parse(re.sub(r"\(\?<(?=\w)", "(?P<", plain))
    except (re.error, RecursionError, OverflowError):
        yield from re.findall(r"[\w ]+", re.sub(r"\\.", " ", pattern))
        return
    for contrary in (False, True):
        yield from dict.fromkeys(_Writer(n, contrary).write(tree) for n in range(_VARIATIONS))


class _Writer:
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
