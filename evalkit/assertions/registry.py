"""Every kind of assertion: its key in a case file, and its class under kinds/."""

import functools
import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

from evalkit.assertions.kind import AskingKind, Kind, Outside
from evalkit.assertions.view import NotWhole, View
from evalkit.core.cases import Assertion, Case, Invariant, Suite
from evalkit.core.errors import CannotCheck
from evalkit.core.trials import Mismatch
from evalkit.core.wording import show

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
    "require_command": "commands:RequireCommand",
    "forbid_command": "commands:ForbidCommand",
    "require_skill": "commands:RequireSkill",
    "forbid_skill": "commands:ForbidSkill",
    "changed": "workspace:Changed",
    "forbid_change": "workspace:ForbidChange",
    "files": "workspace:Files",
    "verify": "workspace:Verify",
    "expr": "expr:Expression",
    "python": "python:Function",
    "judge": "judge:Rubric",
    "builtin": "builtin:Builtin",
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

    Raises CannotCheck if it cannot tell. Of a field that is not whole, a verdict stands only if
    nothing that was missed could change it.
    """
    kind = kind_named(assertion.kind)
    try:
        found = _decide(kind, assertion, view, outside)
    except NotWhole as gap:
        found = _decide(kind, assertion, view.as_seen(), outside)
        is_settled = kind.shown_by_part(assertion.spec) == ("fail" if found else "pass")
        if not is_settled and not _is_for_another_host(assertion.spec, str(gap)):
            raise
    if not found and kind.stance == "forbid" and "asides" in view.fields:
        _refuse_calls_in_words(kind.action_names(assertion.spec), view.fields["asides"])
    return found


def _is_for_another_host(spec: Any, gap: str) -> bool:
    """Says whether a request's matcher spells out a host that no unread connection went to."""
    url = spec.get("url") if isinstance(spec, dict) else None
    host = re.match(r"https?://([\w.-]+)(:\d+)?(/|$)", url) if isinstance(url, str) else None
    return host is not None and host[1].lower().replace("127.0.0.1", "localhost") not in gap


def _refuse_calls_in_words(names: list[str], asides: str) -> None:
    for name in names:
        if found := re.search(rf"(?m)^.*?(?<![^\W_])(?<![^\W_]_){re.escape(name)}\b.*", asides):
            raise NotWhole(
                f"no request offered the tool {name}, yet the model wrote {show(found[0])}, so it "
                "may have been called through text or code; have the agent report its actions"
            )


def _decide(
    kind: Kind, assertion: Assertion, view: View, outside: Outside | None
) -> Mismatch | None:
    if outside and isinstance(kind, AskingKind):
        return kind.ask(assertion, view, outside)
    try:
        return kind.decide(assertion, view)
    except RecursionError:
        raise CannotCheck("the data nests too deeply, or the schema refers to itself") from None
