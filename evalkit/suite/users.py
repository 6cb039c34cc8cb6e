"""Reads `user:`, a user who reacts."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evalkit.assertions.kinds.text import read_matcher
from evalkit.assertions.registry import faults
from evalkit.model.user import MAX_TURNS, USUAL_TURNS, Cue, User
from evalkit.suite.assertions import AssertionReader
from evalkit.suite.keys import CUE_KEYS, USER_KEYS
from evalkit.syntax.nodes import Node
from evalkit.syntax.reader import Fields, Reader

ReadInput = Callable[[Fields], Any]


class ReadUser(NamedTuple):
    """`opening` is the first input, or the goal that stands for it. `line` is that of `until`."""

    user: User
    opening: Node | None
    line: int


def read_user(assertions: AssertionReader, node: Node, read_input: ReadInput) -> ReadUser:
    reader = assertions.reader
    fields = reader.mapping(node, "user", USER_KEYS)
    get = fields.get
    if not isinstance(node.value, dict):
        return ReadUser(User(), None, node.line)
    if ("answers" in fields) == ("goal" in fields):
        reader.refuse(node, "a user has either answers, or a goal for a model to play", safe=True)
    elif "answers" in fields and "opening" not in fields:
        reader.refuse(node, "this user has no opening; give the first input", safe=True)
    elif "answers" in fields and "persona" in fields:
        reader.refuse(fields["persona"], "a persona goes with a goal, not answers", safe=True)
    elif "goal" in fields and assertions.project.config.user is None:
        advice = 'name a model adapter in the settings, as in user = "customer"'
        reader.refuse(
            fields["goal"], f"no model is configured to play the user; {advice}", safe=True
        )
    until = reader.text(get("until"), "until")
    for fault in faults("expr", until) if until else ():
        reader.invalid(fields["until"], "until", f"until: {fault}")
    cues = reader.items(fields["answers"], "answers") if "answers" in fields else ()
    user = User(
        tuple(_cue(reader, each, read_input) for each in cues),
        reader.text(get("goal"), "goal"),
        reader.text(get("persona"), "persona"),
        until,
        reader.whole_number(get("max_turns"), "max_turns", MAX_TURNS) or USUAL_TURNS,
        "opening" in fields,
    )
    return ReadUser(user, get("opening") or get("goal"), (get("until") or node).line)


def _cue(reader: Reader, node: Node, read_input: ReadInput) -> Cue:
    fields = reader.mapping(node, "an answer", CUE_KEYS)
    if "say" not in fields:
        if isinstance(node.value, dict):
            reader.refuse(node, "this answer has nothing to say; add `say`", safe=True)
        return Cue(None, "")
    when = read_matcher(fields["when"]) if "when" in fields else None
    for fault in faults("require_text", when) if "when" in fields else ():
        reader.invalid(fields["when"], "when", f"when: {fault}")
    return Cue(when, read_input({"input": fields["say"]}))
