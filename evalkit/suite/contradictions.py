"""Finds cases that require and forbid the same thing, and so could never pass."""

from collections.abc import Sequence

from evalkit.assertions.registry import kind_named
from evalkit.model.case import Assertion, Case
from evalkit.model.errors import Problem
from evalkit.model.wording import show


def contradictions(case: Case) -> list[Problem]:
    problems, everywhere = [], case.assertions
    for turn in case.turns:
        if turn.assertions:
            problems += _between(turn.assertions, turn.assertions)
            everywhere += turn.assertions
    return problems + _between(case.assertions, everywhere)


def _between(own: Sequence[Assertion], others: Sequence[Assertion]) -> list[Problem]:
    bans = {
        (ban.kind, kind.subjects(ban.spec)[0]): ban
        for ban in own
        if (kind := kind_named(ban.kind)).stance == "forbid"
    }
    return [
        Problem.in_cell(
            ban.file,
            ban.line,
            ban.cell,
            f"{ban.kind} forbids {show(ban.spec)}, which "
            f"{demand.kind} on line {demand.line} requires; no reply can do both",
            safe=f"{ban.kind} is not valid",
        )
        for demand in (others if bans else ())
        if (kind := kind_named(demand.kind)).banned_by
        for subject in kind.subjects(demand.spec)
        if (ban := bans.get((kind.banned_by, subject)))
    ]
