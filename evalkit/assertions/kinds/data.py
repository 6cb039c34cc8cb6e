"""The kinds that look at data: the state, the trace, or the reply read as JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.assertions.implication import is_same, leaves, value_implies
from evalkit.assertions.kind import NO_SPEC, CaseSource, Edits, Item, Kind
from evalkit.assertions.values import (
    MISSING,
    OPERATORS,
    ORDERINGS,
    compare_at,
    kind_of,
    lookup,
    parse_json,
)
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.trials import Mismatch
from evalkit.core.wording import clip, show, unknown
from evalkit.syntax import patterns, shapes
from evalkit.syntax.nodes import Node

# Keys of JSON data that only look like operators.
_DATA_KEYS = ("$ref", "$schema", "$id", "$defs")


class ValueKind(Kind):
    cell = "structure"

    def claims(self, assertion: Assertion) -> list[Any]:
        return list(leaves(assertion.path, assertion.spec))

    def implies(self, claim: Any, other: Any) -> bool:
        return bool(claim[0] == other[0]) and value_implies(claim[1], other[1])

    def spec(self, node: Node, source: CaseSource) -> Any:
        return read_value(node)

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        return value_faults(spec)

    def definitions(self) -> dict[str, shapes.Schema]:
        """Describes any data, in which a key that starts with a dollar sign is an operator."""
        value = shapes.ref("value")
        shape = {
            "items": value,
            "properties": dict.fromkeys((*OPERATORS, *_DATA_KEYS), value),
            "patternProperties": {"^([^$]|$)": value},
            "additionalProperties": False,
        }
        return {"value": shape}


class AtPaths(ValueKind):
    """The `state` and `trace` assertions, which match values at dotted paths."""

    takes_paths = True

    def read(self, node: Node, source: CaseSource) -> list[Item]:
        reader, name = source.reader, self.name
        if node.value == {}:
            reader.refuse_empty(node, name, "name at least one path")
        paths = reader.mapping(node, name)
        for path, item in paths.items():
            if "" in path.split(".") or path.startswith("$"):
                reader.invalid(item, name, f"{name} takes dotted paths as keys, not {show(path)}")
        return [(item, path, self.spec(item, source)) for path, item in paths.items()]

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        return compare_at(assertion.spec, view.need(self.name), self.name, assertion.path)

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper, steps_to, value_edits

        data = fields[self.name]
        path = (self.name, *steps_to(data, assertion.path))
        yield from value_edits(assertion.spec, path, lookup(data, assertion.path))
        # Any matcher fails on a missing path, so that proves only one that asks for no more.
        if assertion.spec in ({"$any": True}, {"$absent": False}):
            yield Tamper(path, MISSING)

    def shape(self) -> shapes.Schema:
        return shapes.mapping_of(shapes.ref("value"))


class JsonReply(ValueKind):
    is_single = True

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        data = view.cached("json", lambda: _parse_reply(view))
        return data if isinstance(data, Mismatch) else self._compare(assertion.spec, data)

    def _compare(self, spec: Any, data: Any) -> Mismatch | None:
        return compare_at(spec, data, "json", "")

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import MARK, Tamper, in_json_reply, places, unlike

        data = parse_json(fields["text"])
        for path, value in reversed(list(places(data, ("json",)))):
            for other in (next(unlike(value)), None):
                yield in_json_reply(Tamper(path, other), data)
        yield Tamper(("text",), MARK, "make the reply other than JSON")

    def shape(self) -> shapes.Schema:
        return shapes.ref("value")


class SchemaOfReply(JsonReply):
    def claims(self, assertion: Assertion) -> list[Any]:
        return [assertion.spec]

    def implies(self, claim: Any, other: Any) -> bool:
        return is_same(claim, other)

    def spec(self, node: Node, source: CaseSource) -> Any:
        schema = source.schema_file(node) if isinstance(node.value, str) else node.data()
        return NO_SPEC if schema is None else schema

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        from evalkit.assertions import schemas

        return schemas.faults(spec)

    def _compare(self, spec: Any, data: Any) -> Mismatch | None:
        from evalkit.assertions import schemas

        return schemas.check(spec, data)

    def shape(self) -> shapes.Schema:
        return {"type": ["string", "object", "boolean"]}


def _parse_reply(view: View) -> Any:
    reply = view.need("text")
    try:
        return parse_json(reply)
    except ValueError as error:
        return Mismatch("the reply to be JSON", show(reply), clip(f"{error}."))


def read_value(node: Node) -> Any:
    value = node.value
    if isinstance(value, list):
        return [read_value(item) for item in value]
    if isinstance(value, dict):
        return {
            key: item.value if key == "$regex" and isinstance(item.value, str) else read_value(item)
            for key, item in value.items()
        }
    return node.data()


def value_faults(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, list):
        for item in matcher:
            yield from value_faults(item)
    elif isinstance(matcher, dict):
        yield from _mixture_faults(matcher)
        for key, operand in matcher.items():
            if key in OPERATORS:
                yield from operand_faults(key, operand)
            elif str(key).startswith("$") and key not in _DATA_KEYS:
                yield unknown("operator", key, OPERATORS)
            else:
                yield from value_faults(operand)
    elif matcher != matcher:
        yield "NaN equals nothing, so it cannot be matched"


def _mixture_faults(matcher: dict[str, Any]) -> Iterator[str]:
    plain = [key for key in matcher if not str(key).startswith("$")]
    if matcher.get("$absent") is True and len(matcher) > 1:
        yield "`$absent: true` stands alone: an absent value can match nothing else"
    for name in ("$regex", "$unordered", *ORDERINGS):
        if plain and name in matcher:
            yield f"{name} cannot stand beside the key {show(plain[0])}: it never fits a mapping"
    if plain and not isinstance(matcher.get("$exact", True), bool):
        yield f"move the key {show(plain[0])} inside $exact, or write `$exact: true` beside it"
    if isinstance(matcher.get("$exact"), bool) and not plain:
        yield "`$exact: true` needs keys beside it; for an empty mapping write `$exact: {}`"


def operand_faults(name: str, operand: Any) -> Iterator[str]:
    if name in ORDERINGS:
        if kind_of(operand) not in ("a number", "a string") or operand != operand:
            yield f"{name} takes a number or text, not {show(operand)}"
    elif name == "$regex":
        is_text = isinstance(operand, str)
        yield from (
            patterns.matcher_faults(operand)
            if is_text
            else [f"$regex takes text, not {show(operand)}"]
        )
    elif name == "$any" and operand is not True:
        yield f"$any takes true, not {show(operand)}; for a choice of values use $in"
    elif name == "$absent" and not isinstance(operand, bool):
        yield f"$absent takes true or false, not {show(operand)}"
    elif name in ("$in", "$unordered") and not isinstance(operand, list):
        yield f"{name} takes a list, not {show(operand)}"
    elif name == "$in" and not operand:
        yield "$in is empty, so nothing can match it"
    elif name == "$contains" and operand == "":
        yield "$contains is empty, so it checks nothing"
    else:
        yield from value_faults(operand)
