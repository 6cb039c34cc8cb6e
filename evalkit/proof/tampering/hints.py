"""Reads an expression or a Python check for the paths and values that may break it."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from evalkit.assertions import cel_syntax
from evalkit.assertions.expressions import mentions, value_of
from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering.edits import places
from evalkit.assertions.tampering.pattern_examples import pattern_examples
from evalkit.assertions.view import FIELDS, OBSERVED, View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck

_EDITABLE = (*OBSERVED, "before", "history", "seconds")
_SUPPLIED = ("input", "given", "expected")
_MOST_TERMS = 200

Steps = tuple[str, ...]
Term = Steps | str | int | float
"""A path, or a literal."""


class Hints:
    """What an assertion names. `near` gives each path the literals that stand after it."""

    def __init__(self, assertion: Assertion, each: str, folders: Sequence[Path]) -> None:
        source = kind_named(assertion.kind).expression(assertion.spec)
        terms = _of_expression(source) if source else _of_check(assertion.spec, folders)
        self.near: dict[Steps, list[Any]] = {}
        self._literals: list[Any] = []
        self.words: set[str] = set()
        latest: list[Any] = []
        for term in islice(chain(_of_expression(each), terms), _MOST_TERMS):
            if isinstance(term, tuple):
                latest = self.near.setdefault(term, [])
                self.words.update(term)
            else:
                values = list(dict.fromkeys(_around(term)))
                latest += values
                self._literals += values
                self.words.add(str(term))
        # A function may read more than its source shows.
        named = {*mentions(source)} if source else {*self.words, *OBSERVED, *_SUPPLIED}
        named |= mentions(each) | ({"actions"} if "action_names" in named else set())
        self.fields = [name for name in _EDITABLE if name in named]
        self._supplied = [name for name in _SUPPLIED if name in named]

    def literals(self, fields: dict[str, Any]) -> list[Any]:
        """What must not be repeated is often in the input, or in what the case supplies."""
        found = list(dict.fromkeys(self._literals))
        for name in (name for name in self._supplied if name in fields):
            leaves = (v for _, v in places(fields[name], ()) if not isinstance(v, dict | list))
            found += islice(leaves, 20)
        return found


def _around(literal: str | int | float) -> Iterator[Any]:
    yield literal
    if not isinstance(literal, str):
        yield from (literal + 1, literal - 1)
    elif re.search(r"[\\\[(|*+?]", literal):
        yield from pattern_examples(literal)


def _of_expression(source: str) -> Iterator[Term]:
    tokens, names = cel_syntax.tokens(source), set(cel_syntax.names(source))
    for at, token in enumerate(tokens):
        if at in names:
            if token not in ("in", "null"):
                yield tuple(cel_syntax.path_at(source, at))
        elif cel_syntax.is_string(token) or (token.isdecimal() and tokens[at - 1] != "."):
            if token.isdecimal():
                fraction = f".{tokens[at + 2]}" if tokens[at + 1] == "." else ""
                token = ("-" if tokens[at - 1] == "-" else "") + token + fraction
            try:
                literal = value_of(token, View({}))
            except CannotCheck:
                continue
            if isinstance(literal, str | int | float):
                yield literal


def _of_check(target: str, folders: Sequence[Path]) -> Iterator[Term]:
    """The function, and the constants and helpers that it names. Nothing is imported."""
    module, _, name = target.partition(":")
    waiting, known = [(module, name.partition(".")[0])], set()
    while waiting:
        if (wanted := waiting.pop(0)) in known:
            continue
        known.add(wanted)
        module, name = wanted
        for statement in _statements(module, folders):
            if isinstance(statement, ast.ImportFrom):
                package = module.split(".")[: -statement.level] if statement.level else []
                home = ".".join(filter(None, [*package, statement.module]))
                waiting += [(home, a.name) for a in statement.names if (a.asname or a.name) == name]
            elif _defines(statement, name):
                yield from _terms(statement)
                waiting += [(module, n.id) for n in ast.walk(statement) if isinstance(n, ast.Name)]


def _statements(module: str, folders: Sequence[Path]) -> list[ast.stmt]:
    stem = module.replace(".", "/")
    files = (folder / f"{stem}{end}" for folder in folders for end in (".py", "/__init__.py"))
    try:
        return next((ast.parse(file.read_bytes()).body for file in files if file.is_file()), [])
    except (OSError, SyntaxError, ValueError):
        return []


def _defines(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name == name
    return any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
        for node in ast.walk(statement)
    )


def _terms(node: ast.AST) -> Iterator[Term]:
    match node:
        case ast.Expr(value=ast.Constant()):
            return  # a docstring
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            yield -number
        case ast.Constant(value=str() | int() | float() as literal):
            if not isinstance(literal, bool):
                yield literal
        case _ if len(steps := _steps(node)) > 1:
            # The turn is a parameter, with any name.
            yield steps[1:] if steps[1] in FIELDS else steps
        case ast.Call(func=ast.Attribute(value=owner), args=arguments):
            yield from (term for part in (owner, *arguments) for term in _terms(part))
        case _:
            yield from (term for part in ast.iter_child_nodes(node) for term in _terms(part))


def _steps(node: ast.AST) -> Steps:
    """Of a path such as turn.state["order"].get("id"); otherwise none."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case (
            ast.Attribute(value=owner, attr=key)
            | ast.Subscript(value=owner, slice=ast.Constant(value=key))
            | ast.Call(
                func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(value=key), *_]
            )
        ) if steps := _steps(owner):
            return (*steps, str(key))
    return ()
