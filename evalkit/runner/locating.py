"""Finds the turn that caused a failure."""

from collections.abc import Iterable
from contextlib import suppress

from evalkit.assertions.registry import evaluate, kind_named
from evalkit.model.case import Case, Invariant
from evalkit.model.errors import CannotCheck
from evalkit.model.trial import Failure, Trial
from evalkit.model.user import until_id
from evalkit.runner.views import turn_views


def turn_at_fault(
    case: Case, invariants: Iterable[Invariant], trial: Trial, failure: Failure
) -> int | None:
    """A claim about the whole conversation is stored under the last turn, whichever broke it.

    None if no one turn did, as when a required text is in none of them.
    """
    if failure.code == "user":
        return None
    rule = next((i for i in invariants if i.id == failure.invariant and i.at == "end"), None)
    claims = rule.assertions if rule else case.assertions
    claim = next((each for each in claims if each.id == failure.assertion), None)
    if claim is None or len(trial.exchanges) < 2:
        return failure.turn
    kind = kind_named(claim.kind)
    if kind.takes_paths or claim.id == until_id(case.id):  # these look at the last turn
        return failure.turn
    if failure.verdict == "fail" and kind.shown_by_part(claim.spec) == "fail":
        for view in () if rule and rule.each else turn_views(case, trial.exchanges):
            with suppress(CannotCheck):
                if evaluate(claim, view):
                    return int(view.fields["turn"])
    return None
