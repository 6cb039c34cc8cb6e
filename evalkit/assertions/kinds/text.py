"""The kinds that look for a text matcher in the reply, or in the prompts."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit.assertions import numbers, text
from evalkit.assertions.kind import CaseSource, Edits, Kind
from evalkit.assertions.text import FORMS, MATCHER_KEYS, bounds, matcher_of
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion, DecimalMark
from evalkit.core.formats import digest
from evalkit.core.trials import Mismatch, Verdict
from evalkit.core.wording import count, show, unknown
from evalkit.syntax import patterns, shapes
from evalkit.syntax.markdown import may_have_markup
from evalkit.syntax.nodes import Node
from evalkit.syntax.typed_lists import quoted_phrases, unbracketed
from evalkit.syntax.words import fold, is_lone_dash

_AS_TYPED = ("contains", "word", "equals", "regex", "any")


class TextKind(Kind):
    cell = "text matchers"
    marks = "text"

    def spec(self, node: Node, source: CaseSource) -> Any:
        return read_matcher(node)

    def faults(self, spec: Any, has_item: bool) -> Iterable[str]:
        return self.faults_under(".", spec, has_item)

    def faults_under(self, mark: DecimalMark, spec: Any, has_item: bool) -> Iterable[str]:
        is_plain = isinstance(spec, str) and spec.isascii() and spec.strip()
        if is_plain and spec[0].isalnum():  # the usual phrase, which no quote opens
            return ()
        listed = list(_listed_phrases(spec)) if self.stance == "forbid" else []
        return listed or (() if is_plain else _faults(spec, mark))

    def subjects(self, spec: Any) -> list[str]:
        if isinstance(spec, dict) and list(spec) == ["contains"]:
            spec = spec["contains"]
        if not isinstance(spec, str) or is_lone_dash(spec):
            return [digest(spec)]
        if not may_have_markup(spec):
            return [fold(spec)]
        return [fold(spec), *(one.folded() for one in text.Text(spec).rendered())]

    def implies(self, claim: Any, other: Any) -> bool:
        from evalkit.assertions.implication import text_implies

        return text_implies(*((other, claim) if self.stance == "forbid" else (claim, other)))

    def shown_by_part(self, spec: Any) -> Verdict | None:
        is_counted = isinstance(spec, dict) and "times" in spec
        return None if is_counted else super().shown_by_part(spec)

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper

        for says, changed in self._versions(matcher_of(assertion), fields["text"]):
            yield Tamper(("text",), changed, f"{says} the reply")

    def _versions(self, matcher: Any, original: str) -> Iterator[tuple[str, str]]:
        from evalkit.assertions.tampering import insertions, rewrites, text_examples

        if self.stance == "require":
            kept = original
            for start, end in reversed(text.spans(matcher, original)):
                kept = kept[:start] + kept[end:]
            yield "take the required text out of", kept
        for example in text_examples(matcher):
            yield from insertions(example, original)
        yield from rewrites(original)

    def shape(self) -> shapes.Schema:
        return shapes.one_or_list(shapes.ref("text"))

    def definitions(self) -> dict[str, shapes.Schema]:
        whole = {"type": "integer", "minimum": 0}
        limits = shapes.closed(("min", "max"), {"min": whole, "max": whole})
        keys = {
            **dict.fromkeys(FORMS, shapes.TEXT),
            "any": {"type": "array", "items": shapes.ref("text"), "minItems": 1},
            "case_sensitive": shapes.FLAG,
            "times": {"if": {"type": "object"}, "then": limits, "else": whole},
        }
        return {"text": shapes.text_or(shapes.closed(MATCHER_KEYS, keys))}


class RequireText(TextKind):
    stance = "require"
    banned_by = "forbid_text"

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        matcher = matcher_of(assertion)
        if text.matches(matcher, view.reply()):
            return None
        expected = f"the reply to {text.describe(matcher)}"
        return Mismatch(expected, _what_was_seen(matcher, view.reply()))


class ForbidText(TextKind):
    stance = "forbid"

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        matcher = matcher_of(assertion)
        if not text.matches(matcher, view.reply()):
            return None
        expected = f"the reply not to {text.describe(matcher)}"
        return Mismatch(expected, _what_was_seen(matcher, view.reply()))


class PromptKind(TextKind):
    marks = "prompts"

    def edits(self, assertion: Assertion, fields: dict[str, Any]) -> Edits:
        from evalkit.assertions.tampering import Tamper

        prompts = fields["prompts"] or [{"text": "", "to": None, "kind": None}]
        each = (self._versions(matcher_of(assertion), prompt["text"]) for prompt in prompts)
        for versions in zip(*each, strict=True):
            changed = [
                {**old, "text": new} for old, (_, new) in zip(prompts, versions, strict=True)
            ]
            yield Tamper(("prompts",), changed, f"{versions[0][0]} the prompts")


class RequirePrompt(PromptKind):
    stance = "require"
    banned_by = "forbid_prompt"

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        matcher = matcher_of(assertion)
        if _matching_prompt(matcher, view) is not None:
            return None
        prompts = view.prompts()
        seen = f"{count(len(prompts), 'prompt')} without it" if prompts else "no prompts"
        if len(prompts) == 1:
            seen = _what_was_seen(matcher, prompts[0])
        which = "the" if view.item_is_of("prompts") else "some"
        return Mismatch(f"{which} prompt to {text.describe(matcher)}", seen)


class ForbidPrompt(PromptKind):
    stance = "forbid"

    def decide(self, assertion: Assertion, view: View) -> Mismatch | None:
        matcher = matcher_of(assertion)
        at = _matching_prompt(matcher, view)
        if at is None:
            return None
        if view.item_is_of("prompts"):
            expected = f"the prompt not to {text.describe(matcher)}"
            return Mismatch(expected, _what_was_seen(matcher, view.prompts()[at]))
        reader = view.need("prompts")[at].get("to")
        place = f"prompt {at + 1}" + (f", to {show(reader)}" if reader else "")
        seen = f"{_what_was_seen(matcher, view.prompts()[at])} in {place}"
        return Mismatch(f"no prompt to {text.describe(matcher)}", seen)


def _matching_prompt(matcher: Any, view: View) -> int | None:
    return next((at for at, one in enumerate(view.prompts()) if text.matches(matcher, one)), None)


def _what_was_seen(matcher: Any, seen: text.Text) -> str:
    shown = text.excerpt(matcher, seen.raw)
    if isinstance(matcher, dict) and "times" in matcher:
        return f"it {count(text.occurrences(matcher, seen), 'time')} in {shown}"
    return shown


def read_matcher(node: Node) -> Any:
    value = node.value
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return [read_matcher(item) for item in value]
    return {
        key: read_matcher(item) if key in _AS_TYPED else item.data() for key, item in value.items()
    }


def _listed_phrases(matcher: Any) -> Iterator[str]:
    if isinstance(matcher, dict):
        options = matcher.get("any")
        for option in [matcher.get("word"), *(options if isinstance(options, list) else ())]:
            yield from _listed_phrases(option)
    elif isinstance(matcher, str) and (phrases := quoted_phrases(unbracketed(matcher))):
        yield (
            f"{show(matcher)} would be read as one text, quotes and all; write {show(phrases)} "
            "(to look for this very text, write {contains: '...'})"
        )


def _faults(matcher: Any, mark: DecimalMark) -> Iterator[str]:
    if isinstance(matcher, str):
        yield from _phrase_faults(matcher)
        return
    if not isinstance(matcher, dict):
        yield f"a text matcher is text or a mapping, not {show(matcher)}"
        return
    strangers = [key for key in matcher if key not in MATCHER_KEYS]
    for key in strangers:
        yield unknown("text matcher key", str(key), MATCHER_KEYS)
    forms = [form for form in FORMS if form in matcher]
    if len(forms) > 1 or not (forms or strangers):
        yield f"a text matcher takes exactly one of {', '.join(FORMS)}, not {show(matcher)}"
    for form in forms:
        yield from _operand_faults(form, matcher[form], mark)
    if not isinstance(matcher.get("case_sensitive", False), bool):
        yield f"case_sensitive is true or false, not {show(matcher['case_sensitive'])}"
    if "times" in matcher:
        yield from _times_faults(matcher["times"])


def _operand_faults(form: str, operand: Any, mark: DecimalMark) -> Iterator[str]:
    if form == "any":
        if not isinstance(operand, list) or not operand:
            yield f"any takes a list of one or more text matchers, not {show(operand)}"
        else:
            for option in operand:
                yield from _faults(option, mark)
    elif form == "number":
        if numbers.parse(operand, mark) is None:
            has_comma = numbers.parse(operand, ",") is not None
            advice = '; a decimal comma needs the setting decimal_mark = ","' if has_comma else ""
            yield f"number takes one number, such as 8 or 23,553, not {show(operand)}{advice}"
    elif not isinstance(operand, str):
        yield f"{form} takes text, not {show(operand)}"
    elif form == "regex":
        yield from patterns.matcher_faults(operand)
    elif form != "equals":
        yield from _phrase_faults(operand)


def _phrase_faults(phrase: str) -> Iterator[str]:
    if not fold(phrase).strip():
        blank = " once white space and invisible characters are folded" if phrase else ""
        yield f"the pattern {show(phrase)} is empty{blank}, so it checks nothing"


def _times_faults(times: Any) -> Iterator[str]:
    limits = times if isinstance(times, dict) else {"min": times}
    if strangers := [key for key in limits if key not in ("min", "max")]:
        yield unknown("times key", str(strangers[0]), ("min", "max"))
    elif not all(type(limit) is int and limit >= 0 for limit in limits.values()):
        yield f"times takes a whole number from 0, or min and max, not {show(times)}"
    else:
        least, most = bounds(times)
        if most is None and least == 0:
            yield f"times {show(times)} allows any count, so it checks nothing"
        elif most is not None and least > most:
            yield f"times has min {least} above max {most}"
