"""Finds cases that require and forbid the same thing, and so could never pass."""

from collections.abc import Sequence
from typing import Any

from evalkit.assertions.text import fold
from evalkit.model.case import Assertion, Case
from evalkit.model.errors import Problem
from evalkit.model.wording import show

_BANNED_BY = {
    "require_text": "forbid_text",
    "require_prompt": "forbid_prompt",
    "require_action": "forbid_action",
    "action": "forbid_action",
}
_BANS = frozenset(_BANNED_BY.values())


def contradictions(case: Case) -> list[Problem]:
    problems, everywhere = [], case.assertions
    for turn in case.turns:
        if turn.assertions:
            problems += _between(turn.assertions, turn.assertions)
            everywhere += turn.assertions
    return problems + _between(case.assertions, everywhere)


def _between(own: Sequence[Assertion], others: Sequence[Assertion]) -> list[Problem]:
    bans = {(ban.kind, _things(ban)[0]): ban for ban in own if ban.kind in _BANS}
    return [
        Problem(
            ban.file,
            ban.line,
            f"{ban.cell + ': ' if ban.cell else ''}{ban.kind} forbids {show(ban.spec)}, which "
            f"{demand.kind} on line {demand.line} requires; no reply can do both",
        )
        for demand in (others if bans else ())
        if demand.kind in _BANNED_BY
        for thing in _things(demand)
        if (ban := bans.get((_BANNED_BY[demand.kind], thing)))
    ]


def _things(assertion: Assertion) -> list[str]:
    """What the assertion speaks of, most exact first, in a form that can be compared."""
    spec = assertion.spec
    if not assertion.kind.endswith("action"):
        if isinstance(spec, dict) and list(spec) == ["contains"]:
            spec = spec["contains"]
        return [fold(spec) if isinstance(spec, str) else repr(spec)]
    matchers: Any = spec.get("is", spec) if isinstance(spec, dict) else spec
    things = []
    for matcher in matchers if isinstance(matchers, list) else [matchers]:
        fields = matcher if isinstance(matcher, dict) else {"name": matcher}
        things += [repr(sorted(fields.items())), repr([("name", fields.get("name"))])]
    return things
