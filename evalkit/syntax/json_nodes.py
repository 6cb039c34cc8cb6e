"""Reads JSON and JSON Lines into nodes.

The standard parser judges the syntax. It keeps neither lines nor numbers as typed, so the text that
it accepts is then walked token by token.
"""

import json
import re

from evalkit.core.errors import Problem, Refused
from evalkit.core.limits import MAX_DEPTH
from evalkit.syntax.nodes import Node, duplicate_key, malformed, too_deep

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{}\n]|[-+.\w]+')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_NUMBERS = {"NaN", "Infinity", "-Infinity"}
# Numbers stay text because int() refuses very long ones; objects are dropped to save memory.
_check_syntax = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=len).decode


def read_json(text: str, name: str, problems: list[Problem]) -> list[Node]:
    return [_parse(text, 1, name, problems)] if text.strip() else []


def read_json_lines(text: str, name: str, problems: list[Problem]) -> list[Node]:
    items = []
    for number, line in enumerate(text.split("\n"), 1):  # splitlines() also cuts at U+2028.
        if not line.strip():
            continue
        try:
            items.append(_parse(line, number, name, problems))
        except Refused as refusal:
            if not items and line.strip() in ("{", "["):
                advice = "JSONL has one whole case on each line; name an indented file .json"
                raise Refused([malformed(name, number, "JSON", f": {advice}")]) from None
            problems.extend(refusal.problems)
    return [Node(items, items[0].line)] if items else []


def _parse(text: str, first_line: int, name: str, problems: list[Problem]) -> Node:
    try:
        _check_syntax(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise Refused([malformed(name, line, "JSON", _explain(error))]) from None
    except RecursionError:
        _build(text, first_line, name, [])  # Refuses at the line where the limit is passed.
        raise too_deep(name, first_line) from None
    return _build(text, first_line, name, problems)


def _build(text: str, line: int, name: str, problems: list[Problem]) -> Node:
    top: list[Node] = []
    inside: list[Node] | dict[str, Node] = top
    outer: list[list[Node] | dict[str, Node]] = []
    key, key_line = "", 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        start = token[0]
        opened: list[Node] | dict[str, Node] | None = None
        if start == '"':
            string = token[1:-1]
            if "\\" in string:
                string = _unescape(token, name, line, problems)
            if not key_line and isinstance(inside, dict):
                key, key_line = string, line
                continue
            node = Node(string, line, False, "", key_line)
        elif start == "\n":
            line += 1
            continue
        elif start in "]}":
            inside = outer.pop()
            continue
        elif start in "[{":
            if len(outer) >= MAX_DEPTH:
                raise too_deep(name, line)
            opened = [] if start == "[" else {}
            node = Node(opened, line, False, "", key_line)
        else:
            if token in _NOT_NUMBERS:
                message = f": {token} is not a number; write null, or quote it"
                problems.append(malformed(name, line, "JSON", message))
            node = Node("" if token == "null" else token, line, True, "", key_line)
        if isinstance(inside, list):
            inside.append(node)
        elif (first := inside.setdefault(key, node)) is not node:
            problems.append(duplicate_key(name, key_line, key, first))
        key_line = 0
        if opened is not None:
            outer.append(inside)
            inside = opened
    return top[0]


def _unescape(token: str, name: str, line: int, problems: list[Problem]) -> str:
    string: str = json.loads(token)
    if half := _SURROGATE.search(string):
        message = f"\\u{ord(half[0]):04x} is a lone surrogate, half of a character; mend the text"
        problems.append(Problem(name, line, message))
        return _SURROGATE.sub("\ufffd", string)
    return string


def _explain(error: json.JSONDecodeError) -> str:
    before, found = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    message = f" at column {error.colno}: {error.msg.removesuffix(' at')}"
    if before == "," and found in ("]", "}"):
        return f"{message}; remove the comma before {found}"
    if found == "`":
        return f"{message}; remove the Markdown code fence"
    if found in ("/", "#"):
        return f"{message}; JSON has no comments"
    if found in ("'", "“"):
        return f"{message}; JSON text takes straight double quotes"
    if error.msg == "Extra data" and found == "{":
        return f"{message}; put the cases in one list, or one on each line of a .jsonl file"
    return message
