"""The built-in assertions: `no-placeholders`, and the rules on what must precede an action."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.assertions import preconditions
from evalkit.assertions.kind import CaseSource, Edits, Kind
from evalkit.assertions.text import excerpt
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import NotObserved
from evalkit.core.trials import Mismatch
from evalkit.core.wording import show, unknown
from evalkit.syntax import shapes
from evalkit.syntax.nodes import Node

NAME = "no-placeholders"
_PLACEHOLDER = re.compile(
    r"(?<![A-Za-z0-9_])(?:undefined|NaN)(?![A-Za-z0-9_])"
    r"|\[object \w{1,40}\]"
    r"|<[\w.<> ]{0,200}? at 0x[0-9a-fA-F]+>"
    r"|\{\{-? {0,4}[#/.]?[^\W\d][\w.\[\] -]{0,200}(?:\|[^{}\n]{1,200})?\}\}"
)


class Builtin(Kind):
    def spec(self, node: Node, source: CaseSource) -> Any:
        if isinstance(node.value, dict):
            return preconditions.read(node, source.reader)
        return super().spec(node, source)

    def action_names(self, spec: Any) -> list[str]:
        keys = ("action", "after") if isinstance(spec, dict) else ()
        return [spec[key] for key in keys if spec.get(key)]

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        if isinstance(spec, dict):
            return preconditions.faults(spec, has_item)
        return () if spec == NAME else [unknown(self.name, spec, [NAME])]

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        if isinstance(assertion.spec, dict):
            return preconditions.decide(assertion.spec, view)
        fields = view.fields
        if "text" not in fields and "prompts" not in fields:
            raise NotObserved(
                "neither `text` nor `prompts` was observed; have the agent report one"
            )
        texts = [("the reply", fields["text"])] if "text" in fields else []
        texts += [(f"prompt {n}", p["text"]) for n, p in enumerate(fields.get("prompts", ()), 1)]
        for place, text in texts:
            for found in _PLACEHOLDER.finditer(text):
                if found[0] not in view.cached(NAME, lambda: _in_inputs(view)):
                    seen = f"{show(found[0])} in {place}: {excerpt(found[0], text)}"
                    advice = "Some value was missing, or was not turned into text."
                    return Mismatch("no placeholder that the input did not hold", seen, advice)
        return None

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import MARK, Tamper

        if isinstance(spec := assertion.spec, dict):
            args = dict.fromkeys(spec.get("same", ()), MARK)
            action = {"name": spec["action"], "args": args, "status": "ok", "result": None}
            alone = fields | {"history": [], "input": MARK, "actions": [action]}
            yield Tamper((), alone, f"let {spec['action']} succeed with nothing before it")
        else:
            text = f"{fields.get('text', '')} {{{{{MARK}}}}}"
            yield Tamper(("text",), text, "put a placeholder in")

    def shape(self) -> shapes.Schema:
        texts = shapes.one_or_list(shapes.TEXT)
        keys = dict(zip(preconditions.KEYS, (shapes.TEXT, shapes.TEXT, texts, texts), strict=True))
        rule = shapes.closed(keys, keys, "action") | shapes.having_any(("after", "after_user_says"))
        either = {"if": {"type": "object"}, "then": rule, "else": shapes.choice([NAME])}
        return shapes.one_or_list(either)


def _in_inputs(view: View) -> set[str]:
    inputs = [turn.get("input") for turn in (*view.fields.get("history", ()), view.fields)]
    return {found for text in _texts(inputs) for found in _PLACEHOLDER.findall(text)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(part)
