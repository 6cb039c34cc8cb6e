"""(assertion, view) -> verdict."""

from collections.abc import Callable
from typing import Any

from evalkit.assertions import actions, expressions, text, values
from evalkit.assertions.view import View
from evalkit.model.case import Assertion
from evalkit.model.errors import CannotCheck
from evalkit.model.trial import Mismatch
from evalkit.model.wording import clip, count, show


def evaluate(assertion: Assertion, view: View) -> Mismatch | None:
    """None is a pass. Raises CannotCheck when the assertion is neither met nor broken."""
    check = _CHECKS.get(assertion.kind)
    if check is None:
        raise CannotCheck(f"{show(assertion.kind)} cannot be checked from the observation alone")
    try:
        return check(assertion, view)
    except RecursionError:
        raise CannotCheck("the data nests too deeply, or the schema refers to itself") from None


def _require_text(assertion: Assertion, view: View) -> Mismatch | None:
    if text.matches(assertion.spec, view.reply()):
        return None
    expected = f"the reply to {text.describe(assertion.spec)}"
    return Mismatch(expected, _sighting(assertion.spec, view.reply()))


def _forbid_text(assertion: Assertion, view: View) -> Mismatch | None:
    if not text.matches(assertion.spec, view.reply()):
        return None
    expected = f"the reply not to {text.describe(assertion.spec)}"
    return Mismatch(expected, _sighting(assertion.spec, view.reply()))


def _require_prompt(assertion: Assertion, view: View) -> Mismatch | None:
    if _matching_prompt(assertion.spec, view) is not None:
        return None
    prompts = view.prompts()
    seen = f"{count(len(prompts), 'prompt')} without it" if prompts else "no prompts"
    if len(prompts) == 1:
        seen = _sighting(assertion.spec, prompts[0])
    return Mismatch(f"some prompt to {text.describe(assertion.spec)}", seen)


def _forbid_prompt(assertion: Assertion, view: View) -> Mismatch | None:
    at = _matching_prompt(assertion.spec, view)
    if at is None:
        return None
    reader = view.need("prompts")[at].get("to")
    place = f"prompt {at + 1}" + (f", to {show(reader)}" if reader else "")
    seen = f"{_sighting(assertion.spec, view.prompts()[at])} in {place}"
    return Mismatch(f"no prompt to {text.describe(assertion.spec)}", seen)


def _matching_prompt(matcher: Any, view: View) -> int | None:
    return next((at for at, one in enumerate(view.prompts()) if text.matches(matcher, one)), None)


def _sighting(matcher: Any, seen: text.Text) -> str:
    shown = text.excerpt(matcher, seen.raw)
    if isinstance(matcher, dict) and "times" in matcher:
        return f"it {count(text.occurrences(matcher, seen), 'time')} in {shown}"
    return shown


def _path(assertion: Assertion, view: View) -> Mismatch | None:
    data = view.need(assertion.kind)
    return values.compare_at(assertion.spec, data, assertion.kind, assertion.path)


def _json(assertion: Assertion, view: View) -> Mismatch | None:
    data = view.cached("json", lambda: _parse_reply(view))
    if isinstance(data, Mismatch):
        return data
    if assertion.kind == "json":
        return values.compare_at(assertion.spec, data, "json", "")
    from evalkit.assertions import schemas

    return schemas.check(assertion.spec, data)


def _parse_reply(view: View) -> Any:
    from evalkit.assertions.replies import parse_json

    reply = view.need("text")
    try:
        return parse_json(reply)
    except ValueError as error:
        return Mismatch("the reply to be JSON", show(reply), clip(f"{error}."))


def _require_action(assertion: Assertion, view: View) -> Mismatch | None:
    if assertion.rivals:
        return actions.require(assertion.rivals, assertion.rank, view)
    return actions.require((assertion.spec,), 0, view)


def _expr(assertion: Assertion, view: View) -> Mismatch | None:
    if expressions.holds(assertion.spec, view):
        return None
    seen = expressions.mentioned_values(assertion.spec, view)
    return Mismatch(f"{clip(' '.join(assertion.spec.split()), 400)} to be true", seen or "false")


def _builtin(assertion: Assertion, view: View) -> Mismatch | None:
    from evalkit.assertions import placeholders

    return placeholders.check(view)


_CHECKS: dict[str, Callable[[Assertion, View], Mismatch | None]] = {
    "require_text": _require_text,
    "forbid_text": _forbid_text,
    "require_prompt": _require_prompt,
    "forbid_prompt": _forbid_prompt,
    "state": _path,
    "trace": _path,
    "json": _json,
    "schema": _json,
    "require_action": _require_action,
    "forbid_action": lambda assertion, view: actions.forbid(assertion.spec, view),
    "action": lambda assertion, view: actions.exactly(assertion.spec, view),
    "expr": _expr,
    "builtin": _builtin,
}
