"""One cell into the node that the same value would be in YAML. The column decides how."""

import re
from collections.abc import Callable

from evalkit.assertions.actions import is_long_form
from evalkit.assertions.kind import CellSyntax
from evalkit.assertions.registry import KINDS, kind_named
from evalkit.assertions.text import MATCHER_KEYS
from evalkit.model.errors import Problem
from evalkit.model.wording import show
from evalkit.suite.sheets.headings import Column
from evalkit.syntax.nodes import Node
from evalkit.syntax.sheets.grid import Cell
from evalkit.syntax.typed_lists import quoted_phrases, unbracketed

_FIRST_KEY = re.compile(r"""\{\s*(["']?)([$\w.]+)\1\s*:""")
_BLOCK_YAML = re.compile(r"-\s|[$\w.-]+:(?:\s|$)")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'""", re.DOTALL)
_BARE_LIST = re.compile(r"[^][,，、\n]++(?:[,，、][^][,，、\n]++)++")
_PROSE_KEYS = ("id", "origin", "skip", "allow_decoys", "allow_leak")


class BadCell(Exception):
    """The cell's text cannot be read as its column asks."""


def read_cell(cell: Cell, column: Column, line: int, address: str) -> Node:
    if cell.fault:
        raise BadCell(cell.fault)
    key = column[0]
    read: Callable[[str], Node] = _value
    if len(column) == 1:
        read = _SYNTAXES[kind_named(key).cell] if key in KINDS else _READERS.get(key, _value)
    if read is _text_matchers:
        _refuse_listed_phrases(cell.text, is_ban=kind_named(key).stance == "forbid")
    node = read(cell.number if cell.number and read is _value else cell.text)
    _place(node, line, address)
    return node


def _place(node: Node, line: int, address: str) -> None:
    node.line, node.key_line, node.cell = line, 0, address
    if not isinstance(node.value, str):
        for child in node.value if isinstance(node.value, list) else node.value.values():
            _place(child, line, address)


def _yaml(text: str, advice: str = "") -> Node:
    from evalkit.syntax.yaml_nodes import read_yaml

    problems: list[Problem] = []
    documents = read_yaml(text, "", problems)
    if problems or len(documents) != 1:
        cause = problems[0].message if problems else "a cell holds exactly one YAML value"
        raise BadCell(f"cannot read {show(text, 60)}: {cause}{advice}")
    return documents[0]


def _is_flow(text: str) -> bool:
    return text[0] + text[-1] in ("{}", "[]") or bool(_FIRST_KEY.match(text))


def _lines(text: str) -> list[str]:
    return [item for line in text.split("\n") if (item := line.strip())]


def _value(text: str) -> Node:
    text = text.strip()
    if _is_flow(text) or _QUOTED.fullmatch(text):
        return _yaml(text, " (to mean this very text, put it in single quotes)")
    return Node(text, 0, plain=text != "~")  # A cell is not YAML, where that is null.


def _structure(text: str) -> Node:
    return _yaml(text) if _BLOCK_YAML.match(text.lstrip()) else _value(text)


def _literal_lines(text: str) -> Node:
    return Node([Node(line, 0) for line in _lines(text)], 0)


def _tags(text: str) -> Node:
    return _value(text) if _is_flow(text.strip()) else _literal_lines(text)


def _text_matchers(text: str) -> Node:
    return Node([_text_matcher(line) for line in _lines(text)], 0)


def _refuse_listed_phrases(text: str, *, is_ban: bool) -> None:
    """A reply may be required to hold a JSON list. A ban that is misread would never show it."""
    for typed in (text, *_lines(text)) if is_ban else _lines(text):
        inner = unbracketed(typed) if is_ban else typed
        phrases = quoted_phrases(inner)
        if not phrases and inner != typed.strip() and _BARE_LIST.fullmatch(inner):
            phrases = [phrase.strip() for phrase in re.split("[,，、]", inner)]
        if phrases:
            raise BadCell(
                f"quotes and brackets count as text, so this would not find {show(phrases[0], 60)}"
                f"; put each of {show(phrases)} on its own line of the cell, without quotes "
                "(to look for this very text, write {contains: '...'})"
            )


def _text_matcher(line: str) -> Node:
    """A broken or misspelt matcher must not become text that a `forbid_text` never finds."""
    if found := _FIRST_KEY.match(line):
        from difflib import get_close_matches

        quote, key = found.groups()
        misspelt = not quote and get_close_matches(key.lower(), MATCHER_KEYS, cutoff=0.8)
        if key in MATCHER_KEYS or misspelt:
            return _yaml(line, " (to look for this very text, write {contains: '...'})")
    return Node(line, 0)


def _actions(text: str) -> Node:
    lines = _lines(text)
    one_on_each_line = all(line[-1] == "}" for line in lines if line[0] == "{")
    if lines[0][0] == "[" or _BLOCK_YAML.match(lines[0]) or not one_on_each_line:
        items = [_yaml(text)]
    else:
        items = [_value(line) for line in lines]
    first = items[0].value
    if len(items) == 1 and (is_long_form(first) or isinstance(first, list)):
        return items[0]
    return Node(items, 0)


_READERS: dict[str, Callable[[str], Node]] = {
    "input": lambda text: Node(text, 0),
    **dict.fromkeys(_PROSE_KEYS, lambda text: Node(text.strip(), 0)),
    "tags": _tags,
    **dict.fromkeys(("given", "tools", "turns", "model", "user"), _structure),
}
_SYNTAXES: dict[CellSyntax, Callable[[str], Node]] = {
    "value": _value,
    "structure": _structure,
    "lines": _literal_lines,
    "text matchers": _text_matchers,
    "actions": _actions,
}
