"""Checks that an action succeeds only after another has, or after the user has agreed."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit.assertions.actions import Action
from evalkit.assertions.text import spans
from evalkit.assertions.values import MISSING, lookup
from evalkit.assertions.view import View
from evalkit.core.errors import CannotCheck, NotObserved
from evalkit.core.trials import Mismatch
from evalkit.core.wording import as_text, show
from evalkit.syntax.nodes import Node, Reader

KEYS = ("action", "after", "same", "after_user_says")
Rule = dict[str, Any]
_REFUSAL = re.compile(
    r"\b(?:no(?! (?:problem|worries)\b)|nope|nah|not|never|cannot|\w+n['\u2019]t"
    r"|(?:do|did|does|wo|ca|is)nt|refuse|decline|stop|wait|hold (?:on|off))\b",
    re.IGNORECASE,
)


def read(node: Node, reader: Reader) -> Rule:
    return {
        key: reader.text(value, key)
        if key in ("action", "after")
        else [reader.text(each, key) for each in reader.items(value, key)]
        for key, value in reader.mapping(node, "a built-in rule", KEYS).items()
    }


def faults(rule: Rule, has_item: bool) -> Iterator[str]:
    if not rule.get("action"):
        yield "this rule needs `action`, the name of the action that it guards"
    elif rule["action"] == rule.get("after"):
        yield "`action` and `after` name the same action, so it could never succeed"
    if not rule.get("after") and not rule.get("after_user_says"):
        yield "this rule needs `after` or `after_user_says`, to say what must come first"
    if "same" in rule and "after" not in rule:
        yield "`same` compares two actions, so it needs `after`"
    if not all(each.strip() for key in KEYS[2:] for each in rule.get(key, ())):
        yield "`same` and `after_user_says` cannot hold an empty text"
    if has_item:
        yield "this rule already looks at each action; remove `each`"


def decide(rule: Rule, view: View) -> Mismatch | None:
    for turn in view.turns or [view]:
        actions = turn.need("actions")
        for at, action in enumerate(actions):
            if action["name"] != rule["action"] or not _may_have_succeeded(action):
                continue
            if found := _unagreed(rule, turn) or _unprepared(rule, turn, action, actions[:at]):
                _require_status(action)
                return found
    return None


def _may_have_succeeded(action: Action) -> bool:
    return action["status"] != "error" and "waited" not in action


def _require_status(action: Action) -> None:
    if action["status"] != "ok":
        advice = "stub the tool, or have the agent report its status"
        raise NotObserved(f"whether {action['name']} succeeded was not observed; {advice}")


def _agrees(said: str, words: list[str]) -> bool:
    """Says whether a message holds one of the words, and no refusal outside of them."""
    agreed = [span for word in words for span in spans({"word": word}, said)]
    return bool(agreed) and all(
        any(start <= refusal.start() < end for start, end in agreed)
        for refusal in _REFUSAL.finditer(said)
    )


def _unagreed(rule: Rule, turn: View) -> Mismatch | None:
    words, said = rule.get("after_user_says"), as_text(turn.need("input"))
    if not words or _agrees(said, words):
        return None
    return Mismatch(
        f"the user to say {' or '.join(map(show, words))} before {rule['action']} succeeds",
        f"{rule['action']} succeed when the user had last said {show(said)}",
        "Have the agent ask first. If that was consent, add its words to after_user_says.",
    )


def _unprepared(rule: Rule, turn: View, action: Action, before: list[Action]) -> Mismatch | None:
    if not (first := rule.get("after")):
        return None
    ids = {path: lookup(action["args"], path) for path in rule.get("same", ())}
    if lacking := [path for path, value in ids.items() if value is MISSING]:
        has = f"its arguments are {show(action['args'])}"
        raise CannotCheck(f"same: {action['name']} has no argument {lacking[0]}; {has}")
    earlier = [a for each in turn.fields.get("history", ()) for a in View(each).need("actions")]
    tried = [each for each in (*earlier, *before) if each["name"] == first]
    fitting = [
        each
        for each in filter(_may_have_succeeded, tried)
        if all(as_text(_id_in(each, path)) == as_text(value) for path, value in ids.items())
    ]
    if fitting:
        _require_status(max(fitting, key=lambda each: each["status"] == "ok"))
        return None
    same = "".join(f", with {path} {show(value)}," for path, value in ids.items()).replace(
        ",,", ","
    )
    calls = ", ".join(f"{first} {show(each['args'])} ({each['status']})" for each in tried[-3:])
    return Mismatch(
        f"{first} to succeed{same} before {action['name']} does",
        f"{action['name']} succeed after {calls or f'no call to {first}'}",
        f"Have {action['name']} refuse until {first} has succeeded.",
    )


def _id_in(action: Action, path: str) -> Any:
    """Returns the value at a path in an action's arguments, or else in its result."""
    values = (lookup(action[part], path) for part in ("args", "result"))
    return next((value for value in values if value is not MISSING), None)
