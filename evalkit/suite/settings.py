"""Turns TOML tables into typed settings, with a line for each problem."""

import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from types import UnionType
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from evalkit.model.errors import Problem, Refused
from evalkit.model.limits import MAX_DEPTH
from evalkit.model.wording import show, unknown

Key = tuple[str | int, ...]
S = TypeVar("S", bound=Struct)

_HEADER = re.compile(r"\s*(\[\[?)([^\[\]]+)\]\]?\s*(?:#.*)?$")
_ASSIGNMENT = re.compile(r"""\s*((?:"[^"]*"|'[^']*'|[\w.\s-])+)=""")
_KEY_PART = re.compile(r""""([^"]*)"|'([^']*)'|([\w-]+)""")
# The parser's memory grows with the square of a key's parts, so these are counted first.
_DEEP_KEY = re.compile(rf"^[ \t[]*+(?:[\w\"' -]++\.){{{MAX_DEPTH},}}+[\w\"' -]*+[]=]", re.MULTILINE)
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"


class SettingsFile:
    """A TOML file whose settings stand under `prefix`."""

    def __init__(self, name: str, text: str, prefix: Key = ()) -> None:
        self.name, self.text, self.prefix = name, text, prefix

    def parse(self) -> Any:
        """The table under the prefix, or None if the file has none."""
        if deep := _DEEP_KEY.search(self.text):
            raise Refused.at(self.name, self.text.count("\n", 0, deep.start()) + 1, _TOO_DEEP)
        try:
            table: Any = tomllib.loads(self.text)
        except tomllib.TOMLDecodeError as error:
            found = re.search(r"at line (\d+)", str(error))
            line = int(found[1]) if found else self.text.rstrip().count("\n") + 1
            cause = str(error).replace("Cannot overwrite a value", "duplicate key")
            raise Refused.at(self.name, line, f"not valid TOML: {cause}") from None
        except RecursionError:
            raise Refused.at(self.name, 1, f"not valid TOML: {_TOO_DEEP}") from None
        except ValueError:
            raise Refused.at(self.name, 1, "not valid TOML: a number is too long") from None
        for part in self.prefix:
            table = table.get(part) if isinstance(table, dict) else None
        if problems := [self.problem(key, fault) for key, fault in _unusable(table, ())]:
            raise Refused(problems)
        return table

    def line(self, key: Key) -> int:
        """The line of the key, or of the nearest table around it."""
        full = self.prefix + key
        enclosing = (full[:size] for size in range(len(full), 0, -1))
        return next((self._lines[part] for part in enclosing if part in self._lines), 1)

    def problem(self, key: Key, message: str) -> Problem:
        return Problem(self.name, self.line(key), message)

    def decode(self, table: Any, shape: type[S], key: Key, problems: list[Problem]) -> S | None:
        """Build `shape` from `table`, or add all that is wrong with it to `problems`."""
        if not isinstance(table, dict):
            problems.append(self.problem(key, f"{_dotted(key)} is {show(table)}, not a table"))
            return None
        known_problems = len(problems)
        fields = {field.encode_name: field for field in msgspec.structs.fields(shape)}
        values = {}
        for name, value in table.items():
            if name not in fields:
                problems.append(self.problem((*key, name), unknown("setting", name, fields)))
                continue
            field = fields[name]
            # A setting such as `tap` may be a table or a plain value.
            kinds = get_args(field.type) if isinstance(field.type, UnionType) else ()
            kinds = kinds if kinds and isinstance(value, dict) else (field.type,)
            if inner := [
                each for each in kinds if isinstance(each, type) and issubclass(each, Struct)
            ]:
                values[field.name] = self.decode(value, inner[0], (*key, name), problems)
                continue
            try:
                values[field.name] = msgspec.convert(value, field.type)
            except msgspec.ValidationError as error:
                message = f"{_dotted((*key, name))} is {show(value)}: {plainly(error)}"
                problems.append(self.problem((*key, name), message))
        problems.extend(
            self.problem(key, f"{_dotted(key)} needs the setting {show(name)}")
            for name, field in fields.items()
            if field.required and name not in table
        )
        return shape(**values) if len(problems) == known_problems else None

    @cached_property
    def _lines(self) -> dict[Key, int]:
        # tomllib keeps no positions, and the file is known to be valid, so a scan is enough.
        lines: dict[Key, int] = {}
        repeats: dict[Key, int] = {}
        table: Key = ()
        for number, text in enumerate(self.text.split("\n"), 1):
            if header := _HEADER.match(text):
                table = ()
                for part in _parts(header[2]):
                    # A table inside a list of tables belongs to its latest entry.
                    table += (repeats[table], part) if table in repeats else (part,)
                lines.setdefault(table, number)
                if header[1] == "[[":
                    repeats[table] = repeats.get(table, -1) + 1
                    table = (*table, repeats[table])
                    lines[table] = number
            elif assignment := _ASSIGNMENT.match(text):
                lines.setdefault(table + _parts(assignment[1]), number)
        return lines


def _unusable(value: Any, key: Key) -> Iterator[tuple[Key, str]]:
    """What TOML allows, but no setting can be."""
    if len(key) > MAX_DEPTH:
        yield key, _TOO_DEEP
    elif isinstance(value, str) and "\0" in value:
        yield key, f"{_dotted(key)} holds a NUL character; remove it"
    elif isinstance(value, int) and value.bit_length() > 64:
        yield key, f"{_dotted(key)} is a number too long for TOML"
    elif isinstance(value, dict | list):
        for part, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unusable(item, (*key, part))


def _parts(dotted: str) -> Key:
    return tuple("".join(groups) for groups in _KEY_PART.findall(dotted))


def _dotted(key: Key) -> str:
    return ".".join(map(str, key)) or "the configuration"


def plainly(error: msgspec.ValidationError) -> str:
    text = str(error).replace(" | null", "").replace("`", "")
    for jargon, word in (("array", "a list"), ("object", "a table"), ("str", "text")):
        text = re.sub(rf"\b{jargon}\b", word, text)
    return text[0].lower() + text[1:]
