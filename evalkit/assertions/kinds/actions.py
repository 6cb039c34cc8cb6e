"""The kinds that look at what the agent did."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.assertions import actions
from evalkit.assertions.actions import LONG_FORM_KEYS, as_list, is_long_form
from evalkit.assertions.implication import value_implies
from evalkit.assertions.kind import CaseSource, Edits, Kind
from evalkit.assertions.kinds.data import operand_faults, read_value, value_faults
from evalkit.assertions.values import MISSING, OPERATORS
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.formats import digest
from evalkit.core.trials import STATUSES, Mismatch
from evalkit.core.wording import show, unknown
from evalkit.syntax import shapes
from evalkit.syntax.nodes import Node

_KEYS = ("name", "args", "status", "result", "server", "actor")
_CHOICES = {"order": ("strict", "any"), "others": ("forbid", "allow")}


class ActionKind(Kind):
    cell = "actions"
    is_about_actions = True

    def spec(self, node: Node, source: CaseSource) -> Any:
        return _read(node)

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        return _faults(spec)

    def subjects(self, spec: Any) -> list[str]:
        found = []
        for matcher in as_list(spec.get("is", spec) if isinstance(spec, dict) else spec):
            fields = matcher if isinstance(matcher, dict) else {"name": matcher}
            found += [digest(fields), digest({"name": fields.get("name")})]
        return found

    def implies(self, claim: Any, other: Any) -> bool:
        if not self.stance:
            return super().implies(claim, other)
        pair = [{"name": each} if isinstance(each, str) else each for each in (claim, other)]
        if any("name" not in each for each in pair):
            return super().implies(claim, other)
        return value_implies(*(reversed(pair) if self.stance == "forbid" else pair))

    def action_names(self, spec: Any) -> list[str]:
        if isinstance(spec, dict):
            spec = [spec.get(key) for key in ("is", "among", "name", "$in", "$not")]
        if isinstance(spec, list):
            return list(dict.fromkeys(name for item in spec for name in self.action_names(item)))
        return [spec] if isinstance(spec, str) else []

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import MARK, Tamper, action_examples

        added, taken = assertion.spec, fields["actions"]
        if self.stance != "forbid":
            for index, action in enumerate(taken):
                yield Tamper(("actions", index), MISSING, f"drop the action {action['name']}")
            yield Tamper(("actions",), [], "drop all actions")
            added = added.get("among", MARK) if is_long_form(added) else MARK
        for action in action_examples(added):
            yield Tamper(("actions",), [*taken, action], f"add the action {action['name']}")
        # Under `each: actions`, only a change to an action that the rule picks can break it.
        unlike: list[dict[str, Any]] = [{"status": each} for each in STATUSES]
        unlike += [{"args": {}}, {"result": MARK}]
        for other in action_examples(added) if self.stance == "forbid" else unlike:
            for index, action in enumerate(taken):
                changed = {**action, **other, "name": action["name"]}
                yield Tamper(("actions", index), changed, f"change the action {action['name']}")

    def shape(self) -> shapes.Schema:
        return shapes.one_or_list(shapes.ref("action"))

    def definitions(self) -> dict[str, shapes.Schema]:
        keys = {
            **dict.fromkeys(_KEYS, shapes.ref("value")),
            "$not": shapes.ref("action"),
            "$in": {"type": "array", "items": shapes.ref("action"), "minItems": 1},
            "$any": {"const": True},
        }
        return {"action": shapes.text_or(shapes.closed(keys, keys))}


class RequireAction(ActionKind):
    stance = "require"
    banned_by = "forbid_action"
    is_grouped = True

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        return actions.require(assertion.group or (assertion.spec,), assertion.rank, view)


class ForbidAction(ActionKind):
    stance = "forbid"

    def forbids_attempts(self, spec: Any) -> bool:
        if isinstance(spec, str):
            return True
        inner = [*spec.get("$in", ()), *([spec["$not"]] if "$not" in spec else ())]
        return "status" not in spec and all(map(self.forbids_attempts, inner))

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        return actions.forbid(assertion.spec, view)


class ExactActions(ActionKind):
    banned_by = "forbid_action"
    is_single = True

    def faults(self, spec: Any, has_item: bool) -> Iterator[str]:
        form = spec if is_long_form(spec) else {"is": spec}
        for key, operand in form.items():
            if key in ("is", "among"):
                for matcher in as_list(operand):
                    yield from _faults(matcher)
            elif key not in _CHOICES:
                yield unknown("key of `action`", str(key), LONG_FORM_KEYS)
            elif operand not in _CHOICES[key]:
                yield unknown(f"value of {key}", str(operand), _CHOICES[key])
        if "is" not in form:
            yield "the long form of `action` needs `is`, the list of actions"
        if form.get("among") == []:
            yield "among is empty, so it picks no action"
        if form.get("is") == [] and form.get("others") == "allow":
            yield "`is: []` with `others: allow` accepts any actions, so it checks nothing"

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        return actions.exactly(assertion.spec, view)

    def shape(self) -> shapes.Schema:
        listed = shapes.one_or_list(shapes.ref("action"), least=0)
        choices = {key: shapes.choice(words) for key, words in _CHOICES.items()}
        long_form = shapes.closed(LONG_FORM_KEYS, {"is": listed, "among": listed, **choices}, "is")
        return {"if": shapes.having_any(LONG_FORM_KEYS), "then": long_form, "else": listed}


def _read(node: Node) -> Any:
    """Reads an action matcher, in which names stay the text that was typed."""
    value = node.value
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return [_read(item) for item in value]
    matcher = read_value(node)
    for key, item in value.items():
        if key in ("is", "among") or (key == "name" and isinstance(item.value, str)):
            matcher[key] = _read(item)
    return matcher


def _faults(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, str):
        if not matcher.strip():
            yield "an action's name cannot be empty"
        return
    if not isinstance(matcher, dict) or not matcher:
        yield f"an action matcher is a name, or a mapping such as {{name: x}}, not {show(matcher)}"
        return
    for key, operand in matcher.items():
        if key == "$not":
            yield from _faults(operand)
        elif key == "$in" and isinstance(operand, list) and operand:
            for option in operand:
                yield from _faults(option)
        elif key in ("$in", "$any"):
            yield from operand_faults(key, operand)
        elif key in OPERATORS:
            yield f"{key} cannot match a whole action; put it under name, args or result"
        elif key not in _KEYS:
            yield unknown("action key", str(key), _KEYS)
        else:
            yield from value_faults(operand)
            yield from _field_faults(key, operand)


def _field_faults(key: str, matcher: Any) -> Iterator[str]:
    if key not in ("name", "status"):
        return
    if isinstance(matcher, dict) and matcher and all(str(one)[:1] == "$" for one in matcher):
        options = matcher.get("$in")
        for option in options if isinstance(options, list) else ():
            yield from _field_faults(key, option)
        if "$not" in matcher:
            yield from _field_faults(key, matcher["$not"])
    elif not isinstance(matcher, str):
        if key == "name" or matcher is not None:
            yield f"an action's {key} is text, not {show(matcher)}; for a choice use $in"
    elif key == "name":
        yield from _faults(matcher)
    elif matcher not in STATUSES:
        yield unknown("status", matcher, STATUSES)
