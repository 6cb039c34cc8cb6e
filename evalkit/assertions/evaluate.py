"""(assertion, view) -> verdict."""

from evalkit.assertions.kind import AskingKind, Outside
from evalkit.assertions.registry import kind_named
from evalkit.assertions.view import View
from evalkit.model.case import Assertion
from evalkit.model.errors import CannotCheck
from evalkit.model.trial import Mismatch


def evaluate(assertion: Assertion, view: View, outside: Outside | None = None) -> Mismatch | None:
    """None is a pass. Raises CannotCheck when the assertion is neither met nor broken."""
    kind = kind_named(assertion.kind)
    if outside and isinstance(kind, AskingKind):
        return kind.ask(assertion, view, outside)
    try:
        return kind.decide(assertion, view)
    except RecursionError:
        raise CannotCheck("the data nests too deeply, or the schema refers to itself") from None
