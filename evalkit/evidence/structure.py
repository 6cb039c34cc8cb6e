"""The nested names of a file: Python's definitions, and the keys of JSON, YAML and TOML."""

import re
import tomllib
from typing import Any

from evalkit.model.errors import Refused
from evalkit.suite.settings import Key, SettingsFile
from evalkit.syntax.code.languages import PYTHON_SUFFIXES
from evalkit.syntax.code.outline import Outline, python_outline
from evalkit.syntax.nodes import Node
from evalkit.syntax.records import members, nodes_of, strict_json


def steps_of(anchor: str) -> list[str]:
    """`a.b[0].c` and `A::b` as names. Anything with other punctuation is no path."""
    plain = re.sub(r"\[(\d+)\]", r".\1", anchor.removesuffix(")").removesuffix("(")).replace(
        "::", "."
    )
    return plain.split(".") if re.fullmatch(r"[\w$@/:-]+(\.[\w$@/:-]+){0,100}", plain) else []


def outline_of(name: str, text: str) -> Outline | None:
    """None if the language has no outline here, or the file does not parse."""
    suffix = name.rpartition(".")[2].lower()
    try:
        if name.endswith(PYTHON_SUFFIXES):
            return python_outline(text)
        if suffix == "toml":
            return _of_node(_toml_node(tomllib.loads(text), (), SettingsFile(name, text)))
        if suffix in ("json", "yaml", "yml"):
            documents = nodes_of(strict_json(text) if suffix == "json" else text, name, [])
            return _of_node(*documents) if documents else None
    except (SyntaxError, ValueError, RecursionError, MemoryError, Refused):
        pass
    return None


def _toml_node(value: Any, key: Key, file: SettingsFile) -> Node:
    """Its shape and lines alone."""
    inner = {str(step): _toml_node(item, (*key, step), file) for step, item in members(value)}
    return Node(list(inner.values()) if isinstance(value, list) else inner, file.line(key))


def _of_node(*documents: Node) -> Outline:
    outline = Outline(documents[0].key_line or documents[0].line)
    for step, item in (member for node in documents for member in members(node.value)):
        child = _of_node(item)
        outline.add(str(step), child)
        # A path may leave out the index of a list: `steps.run` for `steps.0.run`.
        for key, found in child.children.items() if isinstance(step, int) else ():
            if not key.isdecimal():
                outline.children.setdefault(key, []).extend(found)
    return outline
