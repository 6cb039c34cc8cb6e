"""Makes the mutants of a Python module, with mutmut's operators and a few more."""

import ast
import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState
from msgspec import structs
from mutmut.mutation.mutators import mutation_operators
from mutmut.mutation.pragma_handling import PragmaParseError, PragmaVisitor

from evalkit.core.errors import Refused
from evalkit.proof.mutants.edits import Edit, trimmed
from evalkit.proof.mutants.prompts import PromptText, is_prose, rule_edits
from evalkit.syntax.text_files import Lines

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


@dataclass(slots=True, eq=False)
class CstPlace:
    node: cst.CSTNode
    parent: "CstPlace | None"
    indent: tuple[str, ...]
    start: int
    end: int = 0
    children: list["CstPlace"] = field(default_factory=list)

    def child(self, node: cst.CSTNode) -> "CstPlace":
        return next(child for child in self.children if child.node is node)


class _PositionRecorder(CodegenState):
    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.offset = 0
        self.open = [CstPlace(module, None, (), 0)]

    def add_token(self, value: str) -> None:
        self.tokens.append(value)
        self.offset += len(value)

    def add_indent_tokens(self) -> None:
        for token in self.indent_tokens:
            self.add_token(token)

    def before_codegen(self, node: cst.CSTNode) -> None:
        parent = self.open[-1]
        place = CstPlace(node, parent, tuple(self.indent_tokens), self.offset)
        parent.children.append(place)
        self.open.append(place)

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.open.pop().end = self.offset


class Layout:
    """Finds where each node of a module lies, in one pass of libcst's code generator.

    Offsets are into `code`, which is the source but for rare white space that libcst loses.
    """

    def __init__(self, module: cst.Module, source: str) -> None:
        recorder = _PositionRecorder(module)
        module._codegen(recorder)
        self.module, self.source = module, source
        self.root = recorder.open[0].children[0]
        self.code = "".join(recorder.tokens)
        self._exact = self.code == source

    def render(self, node: cst.CSTNode, place: CstPlace) -> str:
        state = CodegenState(self.module.default_indent, self.module.default_newline)
        state.indent_tokens.extend(place.indent)
        node._codegen(state)
        return "".join(state.tokens)

    def in_source(self, start: int, end: int) -> tuple[int, int]:
        if self._exact:
            return start, min(end, len(self.source))
        first = self._locate(start)
        return first, self._locate(end - 1) + 1 if end > start else first

    def _locate(self, offset: int) -> int:
        ours, theirs = self._visible
        index = max(bisect_right(ours, offset) - 1, 0)
        return min(theirs[index] + offset - ours[index], len(self.source) - 1)

    @cached_property
    def _visible(self) -> list[list[int]]:
        texts = (self.code, self.source)
        return [[found.start() for found in re.finditer(r"[^\s\\]", text)] for text in texts]


def prose_edits(code: str, place: CstPlace) -> list[Edit]:
    """Returns the prompt edits of a string, or none if it is not prose."""
    prompt = PromptText(code)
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


def text_edits(code: str, place: CstPlace) -> Iterator[Edit]:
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


def _parts(place: CstPlace) -> Iterator[CstPlace]:
    while isinstance(place.node, cst.ConcatenatedString):
        yield place.child(place.node.left)
        place = place.child(place.node.right)
    yield place


def _content(place: CstPlace, node: cst.SimpleString) -> tuple[int, int]:
    start = place.child(node.lpar[-1]).end if node.lpar else place.start
    return start + len(node.prefix) + len(node.quote), start + len(node.value) - len(node.quote)


def _parses(literal: str) -> bool:
    try:
        ast.parse(f"({literal})", mode="eval")
    except SyntaxError:
        return False
    return True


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

    def _walk(self) -> Iterator[tuple[CstPlace, _Scope, bool]]:
        pending = [(self.layout.root, _Scope(), False)]
        self._prose: dict[CstPlace, list[Edit]] = {}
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

    def _is_off_limits(self, place: CstPlace) -> bool:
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

    def _reads(self, place: CstPlace, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(self._code, place.start, place.end))

    def _edits_at(self, place: CstPlace, scope: _Scope, in_prose: bool) -> Iterator[Edit]:
        if self._exempt and self._first_line(place) in self._exempt:
            return
        if in_prose:
            yield from self._prose.get(place, ())
            return
        for name, target, node in self._replacements(place, scope):
            yield self._splice(name, target, node)
        yield from text_edits(self._code, place)

    def _first_line(self, place: CstPlace) -> int:
        if isinstance(place.node, cst.Match):  # its own span starts at the comments above it
            place = place.child(place.node.subject)
        return self._lines.at(place.start)

    def _replacements(
        self, place: CstPlace, scope: _Scope
    ) -> Iterator[tuple[str, CstPlace, cst.CSTNode]]:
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

    def _splice(self, operator: str, place: CstPlace, node: cst.CSTNode) -> Edit:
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


def _mutates_into_a_syntax_error(place: CstPlace, scope: _Scope) -> bool:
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
    """Says whether deleting a statement could do anything other than crash."""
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
    """Yields each node that mutmut would put in this one's place, with the operator's name."""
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
    """Returns the lines that pragmas exempt, and those where a whole definition is exempt."""
    visitor = PragmaVisitor("")
    try:
        cst.MetadataWrapper(module, unsafe_skip_copy=True).visit(visitor)
    except PragmaParseError as error:
        line = re.search(r":(\d+)", str(error))
        message = " ".join(re.sub(r"at :(\d+)", r"at line \1", str(error)).split())
        raise Refused.at(file, int(line[1]) if line else None, message) from None
    return visitor.no_mutate_lines | visitor.ignore_node_lines, visitor.ignore_node_lines
