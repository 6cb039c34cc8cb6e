"""The nested names of a file, and those that Python source defines."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field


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


def python_outline(text: str) -> Outline:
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
        if isinstance(child, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)):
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
