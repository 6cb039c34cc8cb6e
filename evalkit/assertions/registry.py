"""Every kind of assertion: its key in a case file, and its class under kinds/."""

import functools
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

from evalkit.assertions.kind import AskingKind, Kind, Outside
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion, Case, Invariant, Suite
from evalkit.core.errors import CannotCheck
from evalkit.core.trials import Mismatch

KINDS = {
    "require_text": "text:RequireText",
    "forbid_text": "text:ForbidText",
    "require_prompt": "text:RequirePrompt",
    "forbid_prompt": "text:ForbidPrompt",
    "state": "data:AtPaths",
    "trace": "data:AtPaths",
    "json": "data:JsonReply",
    "schema": "data:SchemaOfReply",
    "require_action": "actions:RequireAction",
    "forbid_action": "actions:ForbidAction",
    "action": "actions:ExactActions",
    "require_request": "requests:RequireRequest",
    "forbid_request": "requests:ForbidRequest",
    "expr": "expr:Expression",
    "python": "python:Function",
    "judge": "judge:Rubric",
    "builtin": "builtin:NoPlaceholders",
}


@functools.cache
def kind_named(name: str) -> Kind:
    """Returns a kind, imported on first use.

    An unknown name gives one that can never be checked.
    """
    if name not in KINDS:
        return Kind(name)
    module, _, attribute = KINDS[name].partition(":")
    kind: Kind = getattr(import_module(f"evalkit.assertions.kinds.{module}"), attribute)(name)
    return kind


def judged(assertions: Iterable[Assertion]) -> set[str]:
    """Returns the ids of the assertions that need the judge."""
    return {each.id for each in assertions if kind_named(each.kind).needs_judge}


def rests_on_observation(case: Case, invariants: Sequence[Invariant]) -> bool:
    """Says whether a case's verdict follows from what was observed alone."""
    assertions = [*case.all_assertions(), *(a for each in invariants for a in each.assertions)]
    scopes = (each.when + each.each for each in invariants)
    return all(map(kind_named("expr").rests_on_observation, filter(None, scopes))) and all(
        kind_named(each.kind).rests_on_observation(each.spec) for each in assertions
    )


def needs_judge(suite: Suite) -> bool:
    own = (judged(case.all_assertions()) for case in suite.cases)
    return any(own) or any(judged(invariant.assertions) for invariant in suite.invariants)


def faults(kind: str, spec: Any, *, has_item: bool = False) -> list[str]:
    return list(kind_named(kind).faults(spec, has_item))


def evaluate(assertion: Assertion, view: View, outside: Outside | None = None) -> Mismatch | None:
    """Returns how the view misses the assertion, or None for a pass.

    Raises CannotCheck if it cannot tell.
    """
    kind = kind_named(assertion.kind)
    if outside and isinstance(kind, AskingKind):
        return kind.ask(assertion, view, outside)
    try:
        return kind.decide(assertion, view)
    except RecursionError:
        raise CannotCheck("the data nests too deeply, or the schema refers to itself") from None
