"""Reads JSON and YAML that are not cases, with their own types and the line of each value."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from evalkit.core.errors import Problem
from evalkit.syntax.json_nodes import read_json, read_json_lines
from evalkit.syntax.nodes import Node

# Files such as tsconfig.json have comments and trailing commas. The group keeps strings whole.
_COMMENT = r"//[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/)?"
_JSON_EXTRAS = re.compile(rf'("(?:[^"\\\n]++|\\.)*+"?)|{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[\]}}])')
# YAML 1.2's core schema, of which JSON is a part: `no` and 2031-04-09 are text.
_SCALARS: list[tuple[re.Pattern[str], Callable[[str], Any]]] = [
    (re.compile("|~|null|Null|NULL"), lambda text: None),
    (re.compile("true|True|TRUE|false|False|FALSE"), lambda text: text.lower() == "true"),
    (re.compile("[-+]?[0-9]{1,4000}"), int),
    (re.compile("0o[0-7]{1,3000}|0x[0-9a-fA-F]{1,3000}"), partial(int, base=0)),
    (re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"), float),
    (
        re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"),
        lambda text: float(text.replace(".", "")),
    ),
]


def nodes_of(text: str, name: str, problems: list[Problem]) -> list[Node]:
    """Returns a node for each document, in the format that the file's name gives.

    JSON may raise Refused.
    """
    if name.lower().endswith(".jsonl"):
        return read_json_lines(text, name, problems)
    if name.lower().endswith("json"):
        return read_json(text, name, problems)
    from evalkit.syntax.yaml_nodes import read_yaml

    return read_yaml(text, name, problems)


def strict_json(text: str) -> str:
    """Removes comments and trailing commas, and keeps every value on the line that it had."""
    return _JSON_EXTRAS.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def members(value: Any) -> Iterable[tuple[str | int, Any]]:
    """Returns a mapping's values by key, or a list's by index. A scalar has none."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def typed(node: Node) -> Any:
    value = node.value
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    for form, convert in _SCALARS if node.plain else ():
        if form.fullmatch(value):
            return convert(value)
    return value


def line_of(node: Node, path: Sequence[str | int]) -> int:
    for step in path:
        value = node.value
        if isinstance(value, dict) and str(step) in value:
            node = value[str(step)]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            node = value[step]
        else:
            break
    return node.key_line or node.line
