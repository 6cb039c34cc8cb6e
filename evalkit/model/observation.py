"""What an adapter saw of one turn."""

from typing import Any, Literal, TypedDict

Status = Literal["ok", "error", "unknown"]
STATUSES = ("ok", "error", "unknown")
FIELDS = ("text", "state", "actions", "prompts", "trace", "usage")

Observation = dict[str, Any]
"""JSON data under the keys of FIELDS. A field that was not observed has no key."""


class Action(TypedDict):
    name: str
    args: Any
    status: Status | None
    result: Any


class Prompt(TypedDict):
    text: str
    to: str | None
    kind: str | None
