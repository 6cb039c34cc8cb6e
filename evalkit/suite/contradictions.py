"""Finds cases that require and forbid the same thing, and so could never pass."""

from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.checks.text import fold
from evalkit.model.case import Assertion, Case
from evalkit.model.errors import Problem
from evalkit.model.wording import show

_OPPOSITES = {
    "forbid_text": ("require_text",),
    "forbid_prompt": ("require_prompt",),
    "forbid_action": ("require_action", "action"),
}


def contradictions(case: Case) -> Iterator[Problem]:
    for turn in case.turns:
        if turn.assertions:
            yield from _between(turn.assertions, turn.assertions)
    yield from _between(case.assertions, list(case.all_assertions()))


def _between(bans: Sequence[Assertion], others: Sequence[Assertion]) -> Iterator[Problem]:
    demands: dict[str, dict[str, Assertion]] = {}
    for ban in bans:
        kinds = _OPPOSITES.get(ban.kind)
        if kinds is None:
            continue
        if ban.kind not in demands:
            demands[ban.kind] = {
                thing: other for other in others if other.kind in kinds for thing in _things(other)
            }
        if demand := demands[ban.kind].get(next(_things(ban))):
            yield Problem(
                ban.file,
                ban.line,
                f"{ban.cell + ': ' if ban.cell else ''}{ban.kind} forbids {show(ban.spec)}, which "
                f"{demand.kind} on line {demand.line} requires; no reply can do both",
            )


def _things(assertion: Assertion) -> Iterator[str]:
    """What the assertion speaks of, most exact first, in a form that can be compared."""
    spec = assertion.spec
    if not assertion.kind.endswith("action"):
        if isinstance(spec, dict) and list(spec) == ["contains"]:
            spec = spec["contains"]
        yield fold(spec) if isinstance(spec, str) else repr(spec)
        return
    matchers: Any = spec.get("is", spec) if isinstance(spec, dict) else spec
    for matcher in matchers if isinstance(matchers, list) else [matchers]:
        if not isinstance(matcher, dict):
            matcher = {"name": matcher}
        yield repr(sorted(matcher.items()))
        yield repr([("name", matcher.get("name"))])
