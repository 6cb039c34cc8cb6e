"""Reads JSON, YAML and TOML records with their own types, and knows the line of each value."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import yaml

from evalkit.model.errors import Problem, Refused
from evalkit.model.version import check_heading
from evalkit.suite.config import Project
from evalkit.suite.sealed_files import is_sealed
from evalkit.suite.settings import Key, SettingsFile
from evalkit.syntax.records import line_of, members, nodes_of, typed
from evalkit.syntax.text_files import read_text

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml")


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
    try:
        if file.suffix.lower() == ".toml":
            toml = SettingsFile(name, text)
            # Dates become text, as they are in the other formats.
            table = json.loads(json.dumps(toml.parse(), default=lambda date: date.isoformat()))
            documents = [Document(name, table, toml.line, sealed)] if table else []
        else:
            if file.suffix.lower() in (".yaml", ".yml"):
                check_heading(text, name)
            nodes = nodes_of(text, name, problems)
            documents = [Document(name, typed(n), partial(line_of, n), sealed) for n in nodes]
    except Refused as refusal:
        problems += refusal.problems
    if problems and file.suffix.lower() in (".yaml", ".yml"):
        _refuse_tags(text, problems, sealed)
    if problems and sealed:
        raise Malformed(Problem(name, each.line, "not valid in its format") for each in problems)
    if problems:
        raise Malformed(problems)
    if not documents:
        raise Refused.at(name, None, "the file is empty, so there is nothing to check")
    return documents


def _refuse_tags(text: str, problems: list[Problem], sealed: bool) -> None:
    """A tag is valid YAML, so a file with no other problem is unread, and not malformed."""
    with suppress(yaml.YAMLError, UnicodeDecodeError):
        tags = {
            event.start_mark.line + 1: tag.replace("tag:yaml.org,2002:", "!!")
            for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
            if event.start_mark and (tag := getattr(event, "tag", None))
        }
        if all(each.line in tags for each in problems):
            advice = "so this file was not checked; remove the tag, or leave the file out"
            raise Refused(
                Problem(each.file, each.line, f"evalkit cannot read {what}, {advice}")
                for each in problems
                for what in ["a YAML tag" if sealed else f"the YAML tag {tags.get(each.line or 0)}"]
            )


def read_one(project: Project, file: Path) -> Document:
    first, *others = read_data(project, file)
    if others:
        message = "a second YAML document starts here; this file may hold only one"
        raise Refused.at(first.name, others[0].line(()), message)
    return first


def _values(value: Any, path: Key) -> Iterator[tuple[Key, Any]]:
    yield path, value
    for step, item in members(value):
        yield from _values(item, (*path, step))


def _identity(value: Any) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(value, str_keys=True), order="sorted")


def spelled(variable: str, path: Key) -> str:
    """A path as an expression would write it."""
    return variable + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
