"""Writes the assertion that would have noticed a change."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from evalkit.assertions.difference import MISSING
from evalkit.assertions.registry import evaluate
from evalkit.assertions.view import View
from evalkit.model.case import Assertion
from evalkit.model.errors import CannotCheck
from evalkit.model.observation import Observation
from evalkit.proof.sandbox.behaviour import Path, dotted

_WORD = re.compile(r"[A-Za-z0-9_'’]+|\S")
_PHRASE_WORDS = 4
_LONGEST = 300

Candidate = tuple[str, str, Any]
"""A kind of assertion, its path, and its matcher."""


def suggest(path: Path, control: Observation, seen: Observation) -> dict[str, Any] | None:
    """Keys to paste into a case. They are known to pass on `control` and to fail on `seen`."""
    for kind, place, spec in _candidates(path, control, seen):
        assertion = Assertion("", kind, spec, path=place)
        try:
            tells_apart = evaluate(assertion, View(seen)) and not evaluate(assertion, View(control))
        except CannotCheck:
            continue
        if tells_apart and len(msgspec.json.encode(spec)) <= _LONGEST:
            return {kind: {place: spec} if place else spec}
    return None


def _candidates(path: Path, control: Observation, seen: Observation) -> Iterator[Candidate]:
    field = str(path[0])
    if field not in control or field not in seen:
        return
    ours, theirs = control[field], seen[field]
    if field in ("state", "trace") and len(path) > 1:
        value = _at(ours, path[1:])
        yield field, dotted(path[1:]), {"$absent": True} if value is MISSING else value
        if value is not MISSING:
            yield field, dotted(path[1:]), {"$exact": value}
    elif field == "actions":
        yield "action", "", [action["name"] for action in ours]
        if len(path) > 2:
            action, key = _at(ours, path[1:2]), path[2]
            inner = path[3] if len(path) > 3 else None
            if isinstance(inner, str) and inner in action[key]:
                part = {inner: action[key][inner]}
                yield "require_action", "", {"name": action["name"], key: part}
            yield "require_action", "", {"name": action["name"], key: {"$exact": action[key]}}
    elif field == "text":
        yield from _phrases("text", ours, theirs)
        yield "require_text", "", {"equals": ours, "case_sensitive": True}
    elif field == "prompts":
        texts = ("\n".join(prompt["text"] for prompt in prompts) for prompts in (ours, theirs))
        yield from _phrases("prompt", *texts)


def _phrases(noun: str, ours: str, theirs: str) -> Iterator[Candidate]:
    lost, gained = _differing_phrase(ours, theirs), _differing_phrase(theirs, ours)
    for verb, phrase in (("require", lost), ("forbid", gained)):
        if phrase:
            yield f"{verb}_{noun}", "", phrase
    if lost:
        yield f"require_{noun}", "", {"contains": lost, "case_sensitive": True}


def _differing_phrase(text: str, other: str) -> str:
    """A few words of `text`, from where it stops agreeing with `other`."""
    words, others = list(_WORD.finditer(text)), _WORD.findall(other)
    shared = 0
    while shared < min(len(words), len(others)) and words[shared][0] == others[shared]:
        shared += 1
    if shared >= len(words):
        return ""
    first = max(0, min(shared, len(words) - _PHRASE_WORDS))
    for last in range(min(shared + _PHRASE_WORDS, len(words)) - 1, len(words)):
        phrase = text[words[first].start() : words[last].end()]
        if phrase not in other or len(phrase) > _LONGEST:
            break
    return phrase


def _at(data: Any, path: Path) -> Any:
    for step in path:
        if isinstance(data, dict) and step not in data:
            return MISSING
        data = data[step]
    return data
