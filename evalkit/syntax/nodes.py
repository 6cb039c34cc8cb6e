"""The tree that every case format is read into, with line numbers, and its typed reader."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from evalkit.core.errors import Problem, Refused, Safe
from evalkit.core.limits import MAX_DEPTH
from evalkit.core.wording import nearest, show, unknown

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_LONGEST_NUMBER = 4000  # Python refuses to convert integers much longer than this.

Span = tuple[int, int]

TOO_DEEP = f"the nesting is deeper than the limit of {MAX_DEPTH} levels"
_SLIPS = 2
"""Offsets into a document's text, with its BOM and line endings kept."""


class Node(Struct, gc=False):
    """A scalar, list or mapping.

    `plain` marks an unquoted scalar, which may be typed where text is not expected.
    `cell` names a spreadsheet cell. `key_line` is the line of the key that holds this value.
    """

    value: "str | list[Node] | dict[str, Node]"
    line: int
    plain: bool = False
    cell: str = ""
    key_line: int = 0

    @property
    def is_empty(self) -> bool:
        return self.plain and self.value == ""

    def data(self) -> Any:
        """Returns plain data, in which unquoted true, false, null, ~ and JSON numbers are typed."""
        value = self.value
        if isinstance(value, str):
            return _typed(value) if self.plain else value
        if isinstance(value, list):
            return [item.data() for item in value]
        return {key: item.data() for key, item in value.items()}

    def problem(self, file: str, message: str, safe: Safe = False) -> Problem:
        return Problem.in_cell(file, self.key_line or self.line, self.cell, message, safe)


def _typed(text: str) -> Any:
    if len(text) <= 5 and text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if len(text) < _LONGEST_NUMBER and _JSON_NUMBER.fullmatch(text):
        number = json.loads(text)
        if isinstance(number, int) or math.isfinite(number):
            return number
    return text


def too_deep(file: str, line: int) -> Refused:
    return Refused.at(file, line, TOO_DEEP, safe=True)


def malformed(file: str, line: int | None, syntax: str, details: str) -> Problem:
    opening = f"not valid {syntax}"
    return Problem(file, line, opening + details, safe=opening)


def duplicate_key(file: str, line: int, key: str, first: Node) -> Problem:
    message = (
        f"duplicate key {show(key)}, first on line {first.key_line}; keep one, or join the two"
    )
    return Problem(file, line, message, safe="duplicate key")


def safe_unknown(noun: str, word: str, known: Collection[str]) -> str:
    """Words an unknown key for a sealed file.

    It is named only if it is a near miss of a known key, since it may be part of an input.
    """
    from rapidfuzz.distance import OSA

    guess = nearest(word, known) or ""
    are_words = all(each.replace("_", "").isalnum() for each in (word, guess))
    is_slip = are_words and OSA.distance(word, guess) <= _SLIPS
    return unknown(noun, word, known) if is_slip else f"unknown {noun}"


Fields = dict[str, Node]


class Reader:
    """Takes typed values out of one file's nodes, and notes each problem on the way.

    After a problem each method gives a harmless value, so that reading can go on. `sayable` are the
    keys that a problem may name even if the file is sealed.
    """

    def __init__(self, file: str, problems: list[Problem], sayable: Collection[str] = ()) -> None:
        self.file, self.problems, self._sayable = file, problems, sayable

    def refuse(self, node: Node, message: str, safe: Safe = False) -> None:
        self.problems.append(node.problem(self.file, message, safe))

    def invalid(self, node: Node, key: str, message: str) -> None:
        self.refuse(node, message, key in self._sayable and f"{key} is not valid")

    def refuse_empty(self, node: Node, key: str, advice: str) -> None:
        self.refuse(node, f"{key} is empty; {advice}, or remove it", key in self._sayable)

    def wrong(self, node: Node, key: str, wanted: str) -> None:
        seen = "empty" if node.is_empty else show(node.data(), 60)
        rule = f"{key} must be {wanted}"
        self.refuse(node, f"{rule}, but is {seen}", key in self._sayable and rule)

    def mapping(self, node: Node, key: str, known: Collection[str] | None = None) -> Fields:
        if not isinstance(node.value, dict):
            self.wrong(node, key, "a mapping")
            return {}
        if known is not None:
            for name, child in node.value.items():
                if name not in known:
                    self.refuse(
                        child, unknown("key", name, known), safe_unknown("key", name, known)
                    )
        return node.value

    def items(self, node: Node, key: str) -> list[Node]:
        """Reads one item or a list of them, and refuses an empty list."""
        if node.is_empty or node.value == []:
            self.refuse_empty(node, key, "give it at least one item")
            return []
        return node.value if isinstance(node.value, list) else [node]

    def text(self, node: Node | None, key: str) -> str:
        if node is None:
            return ""
        if isinstance(node.value, str) and node.value.strip():
            return node.value
        self.wrong(node, key, "text")
        return ""

    def choice(self, node: Node | None, key: str, choices: Collection[str]) -> str:
        word = self.text(node, key).strip().lower()
        if node and word and word not in choices:
            self.refuse(node, unknown(key, word, choices), f"unknown {key}")
        return word

    def reason(self, node: Node | None, key: str) -> str:
        """Reads the reason for an exception such as `skip`, and refuses a bare yes."""
        text = self.text(node, key)
        word = text.strip().lower()
        if node is not None and word in ("true", "yes"):
            message = f"{key} takes the reason, as in `{key}: waiting for the new API`"
            self.refuse(node, message, key in self._sayable)
        return "" if word in ("false", "no", "null", "~") else text

    def flag(self, node: Node | None, key: str) -> bool:
        value = False if node is None else node.data()
        if node is not None and not isinstance(value, bool):
            self.wrong(node, key, "true or false")
        return value is True

    def whole_number(self, node: Node | None, key: str, most: int) -> int | None:
        if node is None:
            return None
        value = node.data()
        if type(value) in (int, float) and 1 <= value <= most and value == int(value):
            return int(value)
        self.wrong(node, key, f"a whole number from 1 to {most:,}")
        return 1

    def rate(self, node: Node, key: str) -> float:
        value = node.data()
        if type(value) in (int, float) and 0 <= value <= 1:
            return float(value)
        self.wrong(node, key, "a number from 0 to 1")
        return 0.0
