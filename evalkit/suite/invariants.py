"""Builds invariants from a file's nodes."""

from evalkit.assertions.expressions import mentions
from evalkit.assertions.registry import kind_named
from evalkit.assertions.validate import faults
from evalkit.model.case import Invariant
from evalkit.suite.assertions import AssertionReader
from evalkit.suite.keys import INVARIANT_KEYS
from evalkit.syntax.nodes import Node


def read_invariant(node: Node, assertions: AssertionReader) -> Invariant | None:
    reader = assertions.reader
    known_problems = len(reader.problems)
    fields = reader.mapping(node, "an invariant", INVARIANT_KEYS)
    if isinstance(node.value, dict) and "id" not in fields and "builtin" not in fields:
        reader.refuse(node, "this invariant has no id; reports and probes name it by one")
    name = reader.text(fields.get("id") or fields.get("builtin"), "id").strip()
    has_item = "each" in fields
    when, each = reader.text(fields.get("when"), "when"), reader.text(fields.get("each"), "each")
    for key, source, sees_item in (("when", when, has_item), ("each", each, False)):
        for fault in faults("expr", source, has_item=sees_item) if source else ():
            reader.invalid(fields[key], key, f"{key}: {fault}")
    claims = assertions.read(name, [fields], has_item=has_item)
    at = reader.choice(fields.get("at"), "at", ("turn", "end"))
    rate = fields.get("max_violation_rate")
    max_violation_rate = reader.rate(rate, "max_violation_rate") if rate else None
    says = reader.text(fields.get("says"), "says")
    if len(reader.problems) > known_problems:
        return None
    if not claims:
        reader.refuse(node, f"invariant {name} has no assertion, so it could never fail; add one")
    sources = [when, each, *(kind_named(claim.kind).expression(claim.spec) for claim in claims)]
    looks_back = any("before" in mentions(source) for source in sources if source)
    return Invariant(
        id=name,
        assertions=claims,
        file=reader.file,
        line=node.line,
        says=says,
        when=when,
        each=each,
        at="end" if at == "end" else "turn",
        max_violation_rate=max_violation_rate,
        first_turn=2 if looks_back else 1,
    )
