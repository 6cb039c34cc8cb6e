"""The tree that every case format is read into: text as typed, and where it stands."""

import json
import math
import re
from typing import Any

from msgspec import Struct

from evalkit.core.errors import Problem, Safe

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_LONGEST_NUMBER = 4000  # Python refuses to convert integers much longer than this.

Span = tuple[int, int]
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
        """Plain data, in which unquoted true, false, null, ~ and JSON numbers are typed."""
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
