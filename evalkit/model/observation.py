"""What an adapter saw of one turn."""

from typing import Any, Literal, NotRequired, TypedDict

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
    not_captured: NotRequired[list[str]]
    """Which of `args` and `result` a trace left out. They are then None."""


class Prompt(TypedDict):
    text: str
    to: str | None
    kind: str | None


_TOKEN_COUNTS = (
    ("total_tokens",),
    ("input_tokens", "output_tokens"),
    ("prompt_tokens", "completion_tokens"),
    ("tokens",),
)


def tokens_in(observation: Observation) -> int:
    """The tokens that `usage` reports, under any of the usual names."""
    usage = observation.get("usage")
    for names in _TOKEN_COUNTS if isinstance(usage, dict) else ():
        if found := [observation["usage"][n] for n in names if n in observation["usage"]]:
            return sum(number for number in found if type(number) is int)
    return 0
