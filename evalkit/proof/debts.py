"""The content by which a ratchet knows a hollow case or an unproven assertion."""

from collections.abc import Iterable

from evalkit.checks.ratchet import Debt
from evalkit.core.cases import Assertion, Suite
from evalkit.core.formats import digest
from evalkit.proof.findings import Hollow, Unproven

HOLLOW, UNPROVEN = "hollow cases", "unproven assertions"


def hollow_debts(suite: Suite, found: Iterable[Hollow]) -> list[Debt]:
    cases = {case.id: case for case in suite.cases}
    return [(each.file, f"{each.case} {cases[each.case].content_digest()}") for each in found]


def unproven_debts(suite: Suite, found: Iterable[Unproven]) -> list[Debt]:
    """An assertion's id gives only its place, where another could stand tomorrow."""
    claims = {a.id: (a, "") for case in suite.cases for a in case.all_assertions()}
    claims |= {a.id: (a, each.when) for each in suite.invariants for a in each.assertions}
    return [
        claim_debt(u.file, u.owner, *claims[u.assertion])
        if u.assertion in claims
        else (u.file, u.assertion)
        for u in found
    ]


def claim_debt(file: str, owner: str, claim: Assertion, when: str = "") -> Debt:
    return file, f"{owner} {claim.kind} {digest([claim.path, claim.spec, when])}"
