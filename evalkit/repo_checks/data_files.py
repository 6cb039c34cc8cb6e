"""Reads JSON, YAML and TOML records with their own types, and knows the line of each value."""

import datetime
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec

from evalkit.model.errors import Problem, Refused
from evalkit.repo_checks.base import is_sealed
from evalkit.suite.config import Project
from evalkit.suite.documents import read_documents
from evalkit.suite.settings import Key, SettingsFile
from evalkit.syntax.nodes import Node
from evalkit.syntax.text_files import read_text

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml")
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


class Malformed(Refused):
    """The file was read, and is not valid in its format."""


@dataclass(frozen=True)
class Document:
    """`line` gives the line of a path, or of the nearest value around it."""

    name: str
    data: Any
    line: Callable[[Key], int]
    sealed: bool

    def path_of(self, value: Any) -> Key | None:
        """Where this value stands, if it does so exactly once."""
        return self._paths.get(_identity(value))

    @cached_property
    def _paths(self) -> dict[bytes, Key | None]:
        paths: dict[bytes, Key | None] = {}
        for path, value in _values(self.data, ()):
            identity = _identity(value)
            paths[identity] = None if identity in paths else path
        return paths


def read_data(project: Project, file: Path) -> list[Document]:
    """One for each YAML document, and otherwise one. Raises Refused, or its kind Malformed."""
    name, sealed = project.name_of(file), is_sealed(project, file)
    if file.suffix.lower() not in _SUFFIXES:
        raise Refused.at(name, None, f"a data file's name ends in one of {', '.join(_SUFFIXES)}")
    text = read_text(file, name)
    problems: list[Problem] = []
    if file.suffix.lower() == ".toml":
        toml = SettingsFile(name, text)
        try:
            table = _dates_as_text(toml.parse())
        except Refused as refusal:
            table, problems = None, refusal.problems
        documents = [Document(name, table, toml.line, sealed)] if table else []
    else:
        documents = [
            Document(name, _typed(node), partial(_line, node), sealed)
            for node in read_documents(file, name, problems)
        ]
    if problems and sealed:
        raise Malformed(Problem(name, each.line, "not valid in its format") for each in problems)
    if problems:
        raise Malformed(problems)
    if not documents:
        raise Refused.at(name, None, "the file is empty, so there is nothing to check")
    return documents


def read_one(project: Project, file: Path) -> Document:
    first, *others = read_data(project, file)
    if others:
        message = "a second YAML document starts here; this file may hold only one"
        raise Refused.at(first.name, others[0].line(()), message)
    return first


def _typed(node: Node) -> Any:
    value = node.value
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    for form, convert in _SCALARS if node.plain else ():
        if form.fullmatch(value):
            return convert(value)
    return value


def _dates_as_text(value: Any) -> Any:
    if isinstance(value, list):
        return [_dates_as_text(item) for item in value]
    if isinstance(value, dict):
        return {key: _dates_as_text(item) for key, item in value.items()}
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value


def _line(node: Node, path: Key) -> int:
    for step in path:
        value = node.value
        if isinstance(value, dict) and str(step) in value:
            node = value[str(step)]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            node = value[step]
        else:
            break
    return node.key_line or node.line


def _values(value: Any, path: Key) -> Iterator[tuple[Key, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(item, (*path, step))


def _identity(value: Any) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(value, str_keys=True), order="sorted")


def spelled(variable: str, path: Key) -> str:
    """A path as an expression would write it."""
    return variable + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
