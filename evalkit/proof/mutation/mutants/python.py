"""Walks a Python module, and makes an edit for each fault that can be planted in it."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import libcst as cst
from msgspec import structs
from mutmut.mutation.mutators import mutation_operators
from mutmut.mutation.pragma_handling import PragmaParseError, PragmaVisitor

from evalkit.core.errors import Refused
from evalkit.proof.mutation.mutants.edits import Edit, trimmed
from evalkit.proof.mutation.mutants.layout import Layout, Place
from evalkit.proof.mutation.mutants.python_strings import prose_edits, text_edits
from evalkit.syntax.offsets import Lines

_NEVER = (
    cst.Annotation,
    cst.TypeAlias,
    cst.TypeParameters,
    cst.Import,
    cst.ImportFrom,
    cst.BaseParenthesizableWhitespace,
    cst.TrailingWhitespace,
    cst.EmptyLine,
)
_METADATA = re.compile(r"__\w+__\s*(?:[:=]|\+=)|__all__\b|\w+\s*:\s*(?:\w+\.)?TypeAlias\b")
_TYPE_CHECKING = re.compile(r"\(?(?:\w+\.)?TYPE_CHECKING\)?")
_MAIN = re.compile(r"""\(?(?:__name__\s*[=!]=\s*.__main__.|.__main__.\s*[=!]=\s*__name__)\)?""")
_JOINED = re.compile(r"\w\w")


@dataclass
class _Scope:
    name: str = ""
    is_function: bool = False
    bound: set[str] = field(default_factory=set)


def python_edits(file: str, source: str) -> list[Edit]:
    with warnings.catch_warnings(action="ignore"):  # such as the user's invalid escapes
        try:
            return list(_Mutator(file, source).edits())
        except (RecursionError, MemoryError):
            raise Refused.at(
                file, None, "is nested too deeply to mutate: leave it out of sources"
            ) from None


class _Mutator:
    def __init__(self, file: str, source: str) -> None:
        self.layout = Layout(_parse(file, source), source)
        self._code = self.layout.code
        self._lines = Lines(self._code)
        self._exempt, self._exempt_blocks = (
            pragma_lines(file, self.layout.module) if "no mutate" in source else (set(), set())
        )

    def edits(self) -> Iterator[Edit]:
        for place, scope, in_prose in self._walk():
            for edit in self._edits_at(place, scope, in_prose):
                if self._exempt.isdisjoint(self._lines.spanned(edit.start, edit.end)):
                    yield self._finished(edit, scope)

    def _walk(self) -> Iterator[tuple[Place, _Scope, bool]]:
        pending = [(self.layout.root, _Scope(), False)]
        self._prose: dict[Place, list[Edit]] = {}
        while pending:
            place, scope, in_prose = pending.pop()
            node = place.node
            if self._is_off_limits(place):
                continue
            if not isinstance(node, cst.BaseString):
                in_prose = False
            elif not in_prose and (edits := prose_edits(self._code, place)):
                self._prose[place], in_prose = edits, True
            yield place, scope, in_prose
            scope.bound.update(_bound_by(node))
            if isinstance(node, cst.FunctionDef | cst.ClassDef):
                is_function = isinstance(node, cst.FunctionDef)
                scope = _Scope(f"{scope.name}.{node.name.value}", is_function)
            pending += ((child, scope, in_prose) for child in reversed(place.children))

    def _is_off_limits(self, place: Place) -> bool:
        node, parent = place.node, place.parent
        if isinstance(node, _NEVER):
            return True
        if isinstance(node, cst.Expr) and isinstance(node.value, cst.BaseString):
            return True
        if isinstance(node, cst.BaseSmallStatement):
            return bool(_METADATA.match(self._code, place.start))
        if isinstance(node, cst.FunctionDef | cst.ClassDef):
            return self._lines.at(place.child(node.name).start) in self._exempt_blocks
        if parent and isinstance(parent.node, cst.If) and node is not parent.node.orelse:
            test = parent.child(parent.node.test)
            return self._reads(test, _TYPE_CHECKING) or (place is test and self._reads(test, _MAIN))
        return False

    def _reads(self, place: Place, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(self._code, place.start, place.end))

    def _edits_at(self, place: Place, scope: _Scope, in_prose: bool) -> Iterator[Edit]:
        if self._exempt and self._first_line(place) in self._exempt:
            return
        if in_prose:
            yield from self._prose.get(place, ())
            return
        for name, target, node in self._replacements(place, scope):
            yield self._splice(name, target, node)
        yield from text_edits(self._code, place)

    def _first_line(self, place: Place) -> int:
        if isinstance(place.node, cst.Match):  # its own span starts at the comments above it
            place = place.child(place.node.subject)
        return self._lines.at(place.start)

    def _replacements(
        self, place: Place, scope: _Scope
    ) -> Iterator[tuple[str, Place, cst.CSTNode]]:
        node = place.node
        if not _mutates_into_a_syntax_error(place, scope):
            for name, mutated in replacements(node):
                if isinstance(node, cst.BaseSmallStatement):
                    mutated = mutated.with_changes(semicolon=node.semicolon)
                yield name, place, mutated
        owner = place.parent.node if place.parent else None
        if isinstance(owner, cst.If | cst.While) and node is owner.test:
            if isinstance(owner, cst.If):
                yield "condition.true", place, cst.Name("True")
            yield "condition.false", place, cst.Name("False")
        if isinstance(node, cst.BaseSmallStatement) and _is_deletable(node, scope):
            yield "statement.delete", place, cst.Pass(semicolon=node.semicolon)

    def _splice(self, operator: str, place: Place, node: cst.CSTNode) -> Edit:
        old, new = self._code[place.start : place.end], self.layout.render(node, place)
        # `if(x):` must not become `ifTrue:`.
        if _JOINED.match(self._code[place.start - 1 : place.start] + new[:1]):
            new = " " + new
        if _JOINED.match(new[-1:] + self._code[place.end : place.end + 1]):
            new += " "
        if operator.startswith(("condition.", "statement.")):
            return Edit(operator, place.start, place.end, new)
        return trimmed(operator, place.start, old, new)

    def _finished(self, edit: Edit, scope: _Scope) -> Edit:
        anchor = edit.anchor
        if not anchor:
            first, last = self._lines.bounds(edit.start)
            column = len(self._code[first : edit.start].lstrip())
            anchor = f"{self._code[first:last]} {column} {edit.replacement}"
        start, end = self.layout.in_source(edit.start, edit.end)
        rule_start, rule_end = self.layout.in_source(edit.rule_start, edit.rule_end)
        return structs.replace(
            edit,
            start=start,
            end=end,
            rule_start=rule_start,
            rule_end=rule_end,
            anchor=f"{scope.name} {anchor}",
        )


def _parse(file: str, source: str) -> cst.Module:
    try:
        ast.parse(source)  # it names the right line, and stops at nesting that would crash libcst
        return cst.parse_module(source)
    except SyntaxError as error:
        line, reason = error.lineno, error.msg
    except cst.ParserSyntaxError as error:
        line, reason = error.raw_line, error.message
    except (ValueError, cst.CSTValidationError) as error:
        line, reason = None, str(error)
    raise Refused.at(file, line or 1, f"does not parse as Python: {reason}")


def _mutates_into_a_syntax_error(place: Place, scope: _Scope) -> bool:
    if isinstance(place.node, cst.Break):
        return not scope.is_function  # it would become `return`
    if isinstance(place.node, cst.UnaryOperation):  # `case +1` is no pattern
        above = place.parent
        while above and isinstance(above.node, cst.BinaryOperation):
            above = above.parent
        return above is not None and isinstance(
            above.node, cst.MatchValue | cst.MatchMappingElement
        )
    return False


def _is_deletable(node: cst.BaseSmallStatement, scope: _Scope) -> bool:
    """Deleting the first binding of a name could only crash."""
    if isinstance(node, cst.Expr):
        return isinstance(node.value, cst.Call | cst.Await)
    if isinstance(node, cst.Assign) or (isinstance(node, cst.AnnAssign) and node.value):
        return scope.bound.issuperset(_bound_by(node))
    return isinstance(node, cst.AugAssign | cst.Return | cst.Raise)


def _bound_by(node: cst.CSTNode) -> list[str]:
    if isinstance(node, cst.Assign):
        return [name for target in node.targets for name in _names(target.target)]
    if isinstance(node, cst.For | cst.NamedExpr):
        return _names(node.target)
    if isinstance(node, cst.AnnAssign) and node.value:
        return _names(node.target)
    if isinstance(node, cst.Param | cst.NameItem | cst.AsName):
        return _names(node.name)
    return []


def _names(target: cst.CSTNode) -> list[str]:
    if isinstance(target, cst.Tuple | cst.List):
        return [name for element in target.elements for name in _names(element.value)]
    return [target.value] if isinstance(target, cst.Name) else []


Operator = Callable[[Any], Iterable[cst.CSTNode]]


def replacements(node: cst.CSTNode) -> Iterator[tuple[str, cst.CSTNode]]:
    """Each node that mutmut would put in this one's place, with the operator's name."""
    kind: type = type(node)
    for name, operator in _operators_for(kind):
        try:
            for mutated in operator(node):
                yield name, mutated
        except cst.CSTValidationError:
            continue  # the result would not be Python


@cache
def _operators_for(kind: type) -> list[tuple[str, Operator]]:
    # The table offers every node to "operator", which is slow to turn one down.
    return [
        (name, operator)
        for accepted, name, operator in mutation_operators
        if issubclass(kind, accepted) and (name != "operator" or hasattr(kind, "operator"))
    ]


def pragma_lines(file: str, module: cst.Module) -> tuple[set[int], set[int]]:
    """The lines that pragmas exempt, and those among them where a whole definition is exempt."""
    visitor = PragmaVisitor("")
    try:
        cst.MetadataWrapper(module, unsafe_skip_copy=True).visit(visitor)
    except PragmaParseError as error:
        line = re.search(r":(\d+)", str(error))
        message = " ".join(re.sub(r"at :(\d+)", r"at line \1", str(error)).split())
        raise Refused.at(file, int(line[1]) if line else None, message) from None
    return visitor.no_mutate_lines | visitor.ignore_node_lines, visitor.ignore_node_lines
