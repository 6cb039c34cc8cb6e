"""The kinds that look at the requests that the agent sent to anything but its model."""

from collections.abc import Iterator
from typing import Any

from evalkit.assertions import actions
from evalkit.assertions.kind import CaseSource, Edits, Kind
from evalkit.assertions.kinds.data import read_value, value_faults
from evalkit.assertions.values import MISSING
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.trials import Mismatch
from evalkit.core.wording import show, unknown
from evalkit.syntax import shapes
from evalkit.syntax.nodes import Node
from evalkit.syntax.url_patterns import route_faults

_KEYS = ("method", "url", "json", "status")


class RequestKind(Kind):
    cell = "structure"
    is_about_actions = True

    def spec(self, node: Node, source: CaseSource) -> Any:
        if isinstance(node.value, str):
            method, _, url = node.value.strip().rpartition(" ")
            return {"method": method, "url": url} if method not in ("", "*") else {"url": url}
        return read_value(node)

    def faults(self, spec: Any, has_item: bool) -> Iterator[str]:
        if not isinstance(spec, dict) or not spec:
            yield f"a request matcher is a mapping such as {{method: POST}}, not {show(spec)}"
            return
        for key, operand in spec.items():
            if key == "$not" or (key == "$in" and isinstance(operand, list) and operand):
                for option in operand if key == "$in" else [operand]:
                    yield from self.faults(option, has_item)
            elif key not in _KEYS:
                yield unknown("request key", str(key), _KEYS)
            elif key == "json" or isinstance(operand, dict):
                yield from value_faults(operand)
            elif key != "status":
                yield from route_faults(**{key: str(operand)})
            elif operand != "unknown" and operand not in range(100, 600):
                yield f"a request's status is a number or unknown, not {show(operand)}"

    def implies(self, claim: Any, other: Any) -> bool:
        from evalkit.assertions.implication import value_implies

        return value_implies(*((other, claim) if self.stance == "forbid" else (claim, other)))

    def shape(self) -> shapes.Schema:
        keys = dict.fromkeys((*_KEYS, "$not", "$in"), shapes.ANYTHING)
        return shapes.one_or_list(shapes.text_or(shapes.closed(keys, keys)))


class RequireRequest(RequestKind):
    stance = "require"
    banned_by = "forbid_request"
    is_grouped = True

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        matchers = assertion.group or (assertion.spec,)
        return actions.require(matchers, assertion.rank, view, "requests")

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper

        for index, sent in enumerate(fields["requests"]):
            yield Tamper(("requests", index), MISSING, f"drop the request to {sent['url']}")
        yield Tamper(("requests",), [], "drop all requests")


class ForbidRequest(RequestKind):
    stance = "forbid"

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        return actions.forbid(assertion.spec, view, "requests")

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper, request_example, value_example

        sent = fields["requests"]
        for matcher in assertion.spec.get("$in", [assertion.spec]):
            found = {} if "$not" in matcher else value_example(matcher)
            yield Tamper(("requests",), [*sent, request_example() | found], "add a request")
            # Under `each: requests`, only a change to one that the rule picks can break it.
            for index, each in enumerate(sent):
                yield Tamper(("requests", index), each | found, "change a request")
