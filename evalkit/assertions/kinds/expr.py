"""The `expr` assertion: a CEL expression that must be true."""

from collections.abc import Iterable
from typing import Any

from evalkit.assertions import expressions
from evalkit.assertions.implication import conjuncts
from evalkit.assertions.kind import Kind
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.trials import Mismatch
from evalkit.core.wording import clip, show


class Expression(Kind):
    is_open = True

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        if not isinstance(spec, str) or not spec.strip():
            return [f"an expression is text that is not empty, not {show(spec)}"]
        return expressions.faults(spec, has_item)

    def expression(self, spec: str) -> str:
        return spec

    def claims(self, assertion: Assertion) -> list[Any]:
        return conjuncts(assertion.spec)

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        source = assertion.spec
        if expressions.holds(source, view):
            return None
        seen = expressions.mentioned_values(source, view)
        return Mismatch(f"{clip(' '.join(source.split()), 400)} to be true", seen or "false")
