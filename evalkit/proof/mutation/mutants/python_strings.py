"""Mutates the Python strings that mutmut leaves alone or treats as one opaque value."""

import ast
from collections.abc import Iterator

import libcst as cst

from evalkit.proof.mutation.mutants.edits import Edit
from evalkit.proof.mutation.mutants.layout import Place
from evalkit.proof.mutation.mutants.prompts import Prompt, is_prose, rule_edits


def prose_edits(code: str, place: Place) -> list[Edit]:
    """The prompt edits of a string, with all that is joined to it. None if it is not prose."""
    prompt = Prompt(code)
    for part in _parts(place):
        node = part.node
        if not isinstance(node, cst.SimpleString | cst.FormattedString) or "b" in node.prefix:
            return []
        escapes = "r" not in node.prefix
        if isinstance(node, cst.SimpleString):
            prompt.add_text(*_content(part, node), escapes=escapes)
        for child in part.children:
            if isinstance(child.node, cst.FormattedStringText):
                prompt.add_text(child.start, child.end, escapes=escapes)
            elif isinstance(child.node, cst.FormattedStringExpression):
                prompt.add_placeholder(child.start, child.end)
    if not is_prose(prompt):
        return []
    return [
        edit
        for edit in rule_edits(prompt)
        # Only a deletion can bring quotes or backslashes together.
        if edit.operator != "prompt.drop"
        or _parses(edit.applied_within(code, place.start, place.end))
    ]


def text_edits(code: str, place: Place) -> Iterator[Edit]:
    """Marks the text of an f-string or a triple-quoted string, as mutmut does for others."""
    node, owner = place.node, place.parent.node if place.parent else None
    if isinstance(node, cst.SimpleString) and len(node.quote) == 3:
        start, end = _content(place, node)
    elif isinstance(node, cst.FormattedStringText) and isinstance(owner, cst.FormattedString):
        start, end = place.start, place.end
    else:
        return
    text = code[start:end]
    yield Edit("string.wrap", start, end, f"XX{text}" + ("" if text.endswith("\\") else "XX"))


def _parts(place: Place) -> Iterator[Place]:
    while isinstance(place.node, cst.ConcatenatedString):
        yield place.child(place.node.left)
        place = place.child(place.node.right)
    yield place


def _content(place: Place, node: cst.SimpleString) -> tuple[int, int]:
    start = place.child(node.lpar[-1]).end if node.lpar else place.start
    return start + len(node.prefix) + len(node.quote), start + len(node.value) - len(node.quote)


def _parses(literal: str) -> bool:
    try:
        ast.parse(f"({literal})", mode="eval")
    except SyntaxError:
        return False
    return True
