"""The nested names of a file: Python's definitions, and the keys of JSON, YAML and TOML."""

import ast
import re
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalkit.model.errors import Problem, Refused
from evalkit.suite.settings import Key, SettingsFile
from evalkit.syntax.code.languages import PYTHON_SUFFIXES
from evalkit.syntax.nodes import Node

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# Files such as tsconfig.json have comments and trailing commas. The group keeps strings whole.
_COMMENT = r"//[^\n]*+|/\*(?:[^*]|\*(?!/))*+(?:\*/)?"
_JSON_EXTRAS = re.compile(rf'("(?:[^"\\\n]++|\\.)*+"?)|{_COMMENT}|,(?=(?:\s|{_COMMENT})*+[\]}}])')


@dataclass
class Outline:
    """`bases` are the classes that it inherits from, by name."""

    line: int = 0
    children: dict[str, list["Outline"]] = field(default_factory=dict)
    bases: list[str] = field(default_factory=list)

    def add(self, name: str, child: "Outline") -> None:
        self.children.setdefault(name, []).append(child)

    def below(self, steps: Sequence[str]) -> Iterator["Outline"]:
        """What the steps lead to. A key may itself contain dots."""
        if not steps:
            yield self
        for size in range(1, len(steps) + 1):
            for child in self.children.get(".".join(steps[:size]), ()):
                yield from child.below(steps[size:])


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
            return _of_python(text)
        if suffix == "toml":
            return _of_toml(tomllib.loads(text), (), SettingsFile(name, text))
        if suffix in ("json", "yaml", "yml"):
            return _of_documents(name, text, suffix)
    except (SyntaxError, ValueError, RecursionError, MemoryError, Refused):
        pass
    return None


def _of_python(text: str) -> Outline:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    outline = Outline()
    _add_definitions(module, outline, None)
    for scopes in outline.children.values():
        for scope in scopes:
            for base in [each for each in scope.bases if each in outline.children]:
                parent = outline.children[base][0]
                scope.children = parent.children | scope.children
    return outline


def _add_definitions(node: ast.AST, scope: Outline, owner: Outline | None) -> None:
    """`owner` is the class that `self.name = ...` gives an attribute to."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, (ast.ClassDef, *_FUNCTIONS)):
            inner = Outline(child.lineno)
            scope.add(child.name, inner)
            if isinstance(child, ast.ClassDef):
                inner.bases = [ast.unparse(base) for base in child.bases]
            _add_definitions(child, inner, inner if isinstance(child, ast.ClassDef) else owner)
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            scope.add(child.id, Outline(child.lineno))
        elif isinstance(child, ast.Attribute) and isinstance(child.ctx, ast.Store):
            if owner and ast.unparse(child.value) in ("self", "cls"):
                owner.add(child.attr, Outline(child.lineno))
        elif isinstance(child, (ast.Tuple, ast.List)) or not isinstance(child, ast.expr):
            _add_definitions(child, scope, owner)


def _of_toml(value: Any, key: Key, file: SettingsFile) -> Outline:
    outline = Outline(file.line(key))
    items = enumerate(value) if isinstance(value, list) else ()
    for name, item in value.items() if isinstance(value, dict) else items:
        _attach(outline, name, _of_toml(item, (*key, name), file))
    return outline


def _of_documents(name: str, text: str, suffix: str) -> Outline | None:
    from evalkit.syntax.json_nodes import read_json
    from evalkit.syntax.yaml_nodes import read_yaml

    if suffix == "json":
        text = _JSON_EXTRAS.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    problems: list[Problem] = []
    documents = (read_json if suffix == "json" else read_yaml)(text, name, problems)
    outline = Outline()
    for document in documents:
        for key, children in _of_node(document).children.items():
            outline.children.setdefault(key, []).extend(children)
    return outline if documents else None


def _of_node(node: Node) -> Outline:
    outline, value = Outline(node.key_line or node.line), node.value
    items = enumerate(value) if isinstance(value, list) else ()
    for name, item in value.items() if isinstance(value, dict) else items:
        _attach(outline, name, _of_node(item))
    return outline


def _attach(parent: Outline, name: str | int, child: Outline) -> None:
    """A path may leave out the index of a list: `steps.run` for `steps.0.run`."""
    parent.add(str(name), child)
    for key, members in child.children.items() if isinstance(name, int) else ():
        if not key.isdecimal():
            parent.children.setdefault(key, []).extend(members)
