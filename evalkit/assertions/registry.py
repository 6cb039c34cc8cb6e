"""Every kind of assertion: its key in a case file, and its class under kinds/."""

import functools
from collections.abc import Iterable
from importlib import import_module

from evalkit.assertions.kind import Kind
from evalkit.model.case import Assertion, Suite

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
    "expr": "expr:Expression",
    "python": "python:Function",
    "judge": "judge:Rubric",
    "builtin": "builtin:NoPlaceholders",
}


@functools.cache
def kind_named(name: str) -> Kind:
    """Imported when first used. Any other name gives a kind that can never be checked."""
    if name not in KINDS:
        return Kind(name)
    module, _, attribute = KINDS[name].partition(":")
    kind: Kind = getattr(import_module(f"evalkit.assertions.kinds.{module}"), attribute)(name)
    return kind


def judged(assertions: Iterable[Assertion]) -> set[str]:
    """The ids of those that need the judge."""
    return {each.id for each in assertions if kind_named(each.kind).needs_judge}


def needs_judge(suite: Suite) -> bool:
    own = (judged(case.all_assertions()) for case in suite.cases)
    return any(own) or any(judged(invariant.assertions) for invariant in suite.invariants)
