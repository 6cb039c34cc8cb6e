"""Reads a file of tool schemas, written in either API's shape."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.model.errors import Problem, Refused
from evalkit.model.wording import show, unknown
from evalkit.suite.documents import read_documents
from evalkit.syntax.nodes import Node

_SUFFIXES = (".json", ".yaml", ".yml")
_COMMON_KEYS = ("description", "strict")
_SCHEMA_KEYS = ("parameters", "input_schema")
_SHAPE = "{name, description, parameters}"


@dataclass(frozen=True)
class Function:
    """`common` is what both APIs take under the same keys, and `extra` is what one of them may."""

    common: dict[str, Any]
    schema: dict[str, Any]
    extra: dict[str, Any]


Tool = Function | dict[str, Any]
"""A mapping is a provider's own kind of tool, such as web search, and is sent as written."""


def read_tools(root: Path, name: str) -> list[Tool]:
    if Path(name).suffix.lower() not in _SUFFIXES:
        raise Refused.at(name, None, f"a tools file's name ends in one of {', '.join(_SUFFIXES)}")
    problems: list[Problem] = []
    entries = [
        entry for node in read_documents(root / name, name, problems) for entry in _entries(node)
    ]
    tools: list[Tool] = []
    names: set[str] = set()
    for entry in entries:
        try:
            tools.append(_tool(entry.data(), names))
        except ValueError as error:
            problems.append(entry.problem(name, str(error)))
    if problems:
        raise Refused(problems)
    if not tools:
        raise Refused.at(name, None, f"the file holds no tool; write a list of {_SHAPE}")
    return tools


def _entries(node: Node) -> list[Node]:
    if isinstance(node.value, dict):
        node = node.value.get("tools", node)
    return node.value if isinstance(node.value, list) else [node]


def _tool(entry: Any, names: set[str]) -> Tool:
    if isinstance(entry, dict):
        if entry.get("type", "function") != "function" and "input_schema" not in entry:
            return entry
        entry = entry.get("function", entry)
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
        raise ValueError(f"a tool is {_SHAPE}, but this is {show(entry)}")
    if name in names:
        raise ValueError(f"there are two tools named {name}; remove one")
    names.add(name)
    common = {key: entry[key] for key in ("name", *_COMMON_KEYS) if entry.get(key) is not None}
    known = ("type", "name", *_COMMON_KEYS, *_SCHEMA_KEYS)
    extra = {key: value for key, value in entry.items() if key not in known}
    schema = next((entry[key] for key in _SCHEMA_KEYS if entry.get(key) is not None), None)
    if extra and "input_schema" not in entry:
        raise ValueError(f"tool {name} has an {unknown('key', next(iter(extra)), known)}")
    if not isinstance(schema, dict | None):
        raise ValueError(f"the parameters of {name} must be a JSON Schema, but are {show(schema)}")
    return Function(common, schema or {"type": "object", "properties": {}}, extra)
