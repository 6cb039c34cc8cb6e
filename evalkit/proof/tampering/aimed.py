"""The edits for each kind of assertion whose matcher says what would break it."""

import json
from collections.abc import Iterator
from typing import Any

from evalkit.assertions import actions, text
from evalkit.assertions.replies import parse_json
from evalkit.assertions.values import MISSING, OPERATORS, lookup
from evalkit.model.case import Assertion
from evalkit.model.wording import show
from evalkit.proof.sandbox.behaviour import Path
from evalkit.proof.tampering.edits import Edit, places, steps_to
from evalkit.proof.tampering.examples import (
    MARK,
    action_examples,
    operands,
    text_examples,
    unlike,
)
from evalkit.proof.tampering.pattern_examples import ALPHABET

Fields = dict[str, Any]
_LONG_TEXT = 100_000


def aimed_edits(assertion: Assertion, fields: Fields) -> Iterator[Edit]:
    kind, spec = assertion.kind, assertion.spec
    if kind.endswith("_text"):
        for says, changed in _texts(spec, fields["text"], forbidden=kind == "forbid_text"):
            yield Edit(("text",), changed, f"{says} the reply")
    elif kind.endswith("_prompt"):
        yield from _prompts(spec, fields["prompts"], forbidden=kind == "forbid_prompt")
    elif kind in ("state", "trace"):
        path = (kind, *steps_to(fields[kind], assertion.path))
        yield from _values(spec, path, lookup(fields[kind], assertion.path))
        # Any matcher fails on a missing path, so that proves only one that asks for no more.
        if spec in ({"$any": True}, {"$absent": False}):
            yield Edit(path, MISSING)
    elif kind == "builtin":
        yield Edit(("text",), f"{fields.get('text', '')} {{{{{MARK}}}}}", "put a placeholder in")
    elif kind in ("json", "schema"):
        yield from _json(fields["text"])
    else:
        yield from _actions(kind, spec, fields["actions"])


def insertions(phrase: str, reply: str) -> Iterator[tuple[str, str]]:
    for changed in (f"{reply} {phrase}", f"{phrase}\n{reply}", phrase):
        yield f"put {show(phrase, 80)} in", changed


def rewrites(reply: str) -> Iterator[tuple[str, str]]:
    yield "blank", ""
    yield "replace", MARK
    yield "repeat", f"{reply}\n{reply}"
    yield "add every kind of character to", f"{reply} {ALPHABET}"
    yield "lengthen", f"{reply} {MARK}" + f" {MARK}" * (_LONG_TEXT // len(MARK))


def in_json_reply(edit: Edit, data: Any) -> Edit:
    """`edit` has a path that starts with "json", which stands for the reply's `data`."""
    changed = edit.applied_to({"json": data})["json"]
    return Edit(("text",), json.dumps(changed), str(edit))


def _values(matcher: Any, path: Path, value: Any) -> Iterator[Edit]:
    yield from (Edit(path, other) for other in (*operands(matcher), *unlike(value)))
    if isinstance(matcher, dict) and isinstance(value, dict):
        for key in (key for key in matcher if key not in OPERATORS):
            yield from _values(matcher[key], (*path, key), value.get(key, MISSING))


def _texts(matcher: Any, reply: str, *, forbidden: bool) -> Iterator[tuple[str, str]]:
    if not forbidden:
        kept = reply
        for start, end in reversed(text.spans(matcher, reply)):
            kept = kept[:start] + kept[end:]
        yield "take the required text out of", kept
    for example in text_examples(matcher):
        yield from insertions(example, reply)
    yield from rewrites(reply)


def _prompts(matcher: Any, prompts: list[Fields], *, forbidden: bool) -> Iterator[Edit]:
    originals = prompts or [{"text": "", "to": None, "kind": None}]
    for versions in zip(
        *(_texts(matcher, prompt["text"], forbidden=forbidden) for prompt in originals), strict=True
    ):
        changed = [{**old, "text": new} for old, (_, new) in zip(originals, versions, strict=True)]
        yield Edit(("prompts",), changed, f"{versions[0][0]} the prompts")


def _json(reply: str) -> Iterator[Edit]:
    data = parse_json(reply)
    for path, value in reversed(list(places(data, ()))):
        for other in (next(unlike(value)), None):
            yield in_json_reply(Edit(("json", *path), other), data)
    yield Edit(("text",), MARK, "make the reply other than JSON")


def _actions(kind: str, spec: Any, taken: list[Fields]) -> Iterator[Edit]:
    if kind == "forbid_action":
        added = list(action_examples(spec))
    else:
        for index, action in enumerate(taken):
            yield Edit(("actions", index), MISSING, f"drop the action {action['name']}")
        yield Edit(("actions",), [], "drop all actions")
        added = list(
            action_examples(spec.get("among", MARK) if actions.is_long_form(spec) else MARK)
        )
    for action in added:
        yield Edit(("actions",), [*taken, action], f"add the action {action['name']}")
