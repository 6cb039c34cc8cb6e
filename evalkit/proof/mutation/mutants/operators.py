"""All that is taken from mutmut. These are its internals, so its version is pinned."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import libcst as cst
from mutmut.mutation.mutators import mutation_operators
from mutmut.mutation.pragma_handling import PragmaParseError, PragmaVisitor

from evalkit.model.errors import Refused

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
