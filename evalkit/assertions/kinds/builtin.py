"""The built-in assertion `no-placeholders`: nothing that a template failed to fill gets out."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.assertions.kind import Edits, Kind
from evalkit.assertions.text import excerpt
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import NotObserved
from evalkit.core.trials import Mismatch
from evalkit.core.wording import show, unknown
from evalkit.syntax import shapes

NAME = "no-placeholders"
_PLACEHOLDER = re.compile(
    r"(?<![A-Za-z0-9_])(?:undefined|NaN)(?![A-Za-z0-9_])"
    r"|\[object \w{1,40}\]"
    r"|<[\w.<> ]{0,200}? at 0x[0-9a-fA-F]+>"
    r"|\{\{-? {0,4}[#/.]?[^\W\d][\w.\[\] -]{0,200}(?:\|[^{}\n]{1,200})?\}\}"
)


class NoPlaceholders(Kind):
    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        return () if spec == NAME else [unknown(self.name, spec, [NAME])]

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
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

        yield Tamper(("text",), f"{fields.get('text', '')} {{{{{MARK}}}}}", "put a placeholder in")

    def shape(self) -> shapes.Schema:
        return shapes.one_or_list(shapes.choice([NAME]))


def _in_inputs(view: View) -> set[str]:
    inputs = [turn.get("input") for turn in (*view.fields.get("history", ()), view.fields)]
    return {found for text in _texts(inputs) for found in _PLACEHOLDER.findall(text)}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(part)
