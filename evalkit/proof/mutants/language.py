"""Describes a language to the mutator, in the node types of its tree-sitter grammar."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import tree_sitter

from evalkit.proof.mutants.edits import Edit


class TreeNode:
    """A node that knows its parent, and its span in characters. Comments are no children."""

    def __init__(
        self, node: tree_sitter.Node, source: str, parent: "TreeNode | None" = None
    ) -> None:
        self.node, self.source, self.parent = node, source, parent
        self.type = node.type
        self.start, self.end = node.start_byte // 2, node.end_byte // 2

    @classmethod
    def parsed(cls, source: str, grammar: object) -> "TreeNode":
        # With a letter for each character past U+FFFF, every character takes two bytes.
        narrow = re.sub("[\U00010000-\U0010ffff]", "x", source).encode("utf-16-le")
        parser = tree_sitter.Parser(tree_sitter.Language(grammar))
        return cls(parser.parse(narrow, encoding="utf16le").root_node, source)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def children(self) -> list["TreeNode"]:
        return [
            TreeNode(node, self.source, self)
            for node in self.node.children
            if node.is_error or not node.is_extra
        ]

    def field(self, name: str) -> "TreeNode | None":
        node = self.node.child_by_field_name(name)
        return TreeNode(node, self.source, self) if node else None

    def is_field(self, name: str) -> bool:
        return self.parent is not None and self.parent.node.child_by_field_name(name) == self.node

    def around(self, start: int, end: int) -> str:
        """Returns the type of the smallest node that holds a span."""
        return (self.node.descendant_for_byte_range(start * 2, end * 2) or self.node).type

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.match(self.source, self.start, self.end))

    def edit(self, operator: str, replacement: str) -> Edit:
        return Edit(operator, self.start, self.end, replacement)


Operator = Callable[[TreeNode], Iterator[Edit]]


@dataclass(frozen=True)
class Language:
    """All that the mutator needs to know of one language.

    Each edit of an operator must leave code that parses.
    """

    grammars: Mapping[str, Callable[[], object]]
    """By the file's suffix."""
    without_logic: re.Pattern[str]
    """Finds the names of files that only declare types."""
    operators: Mapping[str, Sequence[Operator]]
    further_operators: Mapping[str, Sequence[Operator]]
    """These come second, so a mutant that both tables make has the id from the first."""
    is_off_limits: Callable[[TreeNode], bool]
    """Whether all of a node is left alone, as types and imports are."""
    blocks: frozenset[str]
    """The nodes that hold statements or members, each of which can be parsed without the rest."""
    texts: frozenset[str]
    """The nodes within which a prompt's edit is known to parse."""
    scope_name: Callable[[TreeNode], str]
    """The name of the function or class that a node defines, if any. It is part of an id."""


def swap(operator: str, field: str | None, table: Mapping[str, str]) -> Operator:
    """Replaces the token in a node's field, or the node itself, as the table says."""

    def edits(place: TreeNode) -> Iterator[Edit]:
        token = place.field(field) if field else place
        if token and token.text in table:
            yield token.edit(operator, table[token.text])

    return edits


def both_ways(*pairs: str) -> dict[str, str]:
    """Builds a table for `swap` from pairs such as "+ -"."""
    table = dict(map(str.split, pairs))
    return table | {second: first for first, second in table.items()}


def force(field: str, *values: str) -> Operator:
    """Replaces the condition in a node's field by each value. Its brackets stay."""

    def edits(place: TreeNode) -> Iterator[Edit]:
        condition = place.field(field)
        if condition and condition.type == "parenthesized_expression":
            condition = condition.children[1]
        if condition and condition.text != ";":
            yield from (condition.edit(f"condition.{value}", value) for value in values)

    return edits
