"""Finds where each node of a Python module lies, in one pass of libcst's code generator."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property

import libcst as cst
from libcst._nodes.internal import CodegenState


@dataclass(slots=True, eq=False)
class Place:
    node: cst.CSTNode
    parent: "Place | None"
    indent: tuple[str, ...]
    start: int
    end: int = 0
    children: list["Place"] = field(default_factory=list)

    def child(self, node: cst.CSTNode) -> "Place":
        return next(child for child in self.children if child.node is node)


class _Recorder(CodegenState):
    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.offset = 0
        self.open = [Place(module, None, (), 0)]

    def add_token(self, value: str) -> None:
        self.tokens.append(value)
        self.offset += len(value)

    def add_indent_tokens(self) -> None:
        for token in self.indent_tokens:
            self.add_token(token)

    def before_codegen(self, node: cst.CSTNode) -> None:
        parent = self.open[-1]
        place = Place(node, parent, tuple(self.indent_tokens), self.offset)
        parent.children.append(place)
        self.open.append(place)

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.open.pop().end = self.offset


class Layout:
    """Offsets are into `code`, which is the source but for rare white space that libcst loses."""

    def __init__(self, module: cst.Module, source: str) -> None:
        recorder = _Recorder(module)
        module._codegen(recorder)
        self.module, self.source = module, source
        self.root = recorder.open[0].children[0]
        self.code = "".join(recorder.tokens)
        self._exact = self.code == source

    def render(self, node: cst.CSTNode, place: Place) -> str:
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
