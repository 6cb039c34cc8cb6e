"""Reads TOML, and tells on which lines each of its keys stands."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from evalkit.core.errors import Refused
from evalkit.core.limits import MAX_DEPTH
from evalkit.syntax.nodes import TOO_DEEP

Key = tuple[str | int, ...]
"""The path to a value: the names of tables, and places in lists."""

# The parser's memory grows with the square of a key's parts, so these are counted first.
_DEEP_KEY = re.compile(rf"^[ \t[]*+(?:[\w\"' -]++\.){{{MAX_DEPTH},}}+[\w\"' -]*+[]=]", re.MULTILINE)


def read_toml(text: str, name: str) -> dict[str, Any]:
    """Parses a file's text, or refuses it at the line that is wrong."""
    if deep := _DEEP_KEY.search(text):
        raise Refused.at(name, text.count("\n", 0, deep.start()) + 1, TOO_DEEP)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Before Python 3.14, the message is the only place that has the line.
        found = re.search(r"at line (\d+)", str(error))
        line = int(found[1]) if found else text.rstrip().count("\n") + 1
        cause = str(error).replace("Cannot overwrite a value", "duplicate key")
        raise Refused.at(name, line, f"not valid TOML: {cause}") from None
    except RecursionError:
        raise Refused.at(name, 1, f"it is nested too deeply: {TOO_DEEP}") from None
    except ValueError:
        raise Refused.at(name, 1, "not valid TOML: a number is too long") from None


def key_lines(text: str) -> dict[Key, tuple[int, int]]:
    """Returns the first and last line of every table, key and list item, counted from 1."""
    import tree_sitter_toml
    from tree_sitter import Language, Parser

    lines: dict[Key, tuple[int, int]] = {}
    latest_entry: dict[Key, int] = {}

    def note(key: Key, node: Any) -> None:
        first, last = node.start_point[0] + 1, node.end_point[0] + bool(node.end_point[1])
        lines.setdefault(key, (first, max(first, last)))

    def visit(around: Key, node: Any) -> None:
        key, children = around, [each for each in node.named_children if each.type != "comment"]
        if node.type in ("table", "table_array_element", "pair"):
            for part in _parts(children.pop(0)):
                # A table inside a list of tables belongs to that list's latest entry.
                key += (latest_entry[key], part) if key in latest_entry else (part,)
                if node.type == "pair":
                    note(key, node)
            note(key, node)
        if node.type == "table_array_element":
            latest_entry[key] = latest_entry.get(key, -1) + 1
            key += (latest_entry[key],)
            note(key, node)
        for place, child in enumerate(children if len(key) <= MAX_DEPTH else ()):
            if node.type == "array":
                note((*key, place), child)
            visit((*key, place) if node.type == "array" else key, child)

    visit((), Parser(Language(tree_sitter_toml.language())).parse(text.encode()).root_node)
    return lines


def _parts(key: Any) -> Iterator[str]:
    """Yields the names in a dotted key, which the standard parser unquotes."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        table = tomllib.loads(f"{key.text.decode()} = 0")
        while table:
            [(name, table)] = table.items()
            yield name
