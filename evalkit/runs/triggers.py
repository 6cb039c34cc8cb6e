"""Counts how often a skill was loaded, in the cases that require or forbid it."""

from collections.abc import Iterator

from msgspec import Struct

from evalkit.core.results import Results
from evalkit.core.trials import AGENT


class TriggerRate(Struct, frozen=True):
    """Of the `trials` in which it could be told, the skill was `loaded` in so many."""

    case: str
    skill: object
    should_trigger: bool
    loaded: int
    trials: int
    rate: float


def trigger_rates(results: Results) -> Iterator[TriggerRate]:
    for case in (case for case in results.cases if not case.planned.sealed):
        for claim in case.planned.case.all_assertions():
            if claim.kind not in ("require_skill", "forbid_skill"):
                continue
            ran = (each for each in case.outcomes if each.position is not None)
            found = ({f.assertion: f.verdict for f in each.failures} for each in ran)
            verdicts = [each.get(claim.id, "pass") for each in found if AGENT not in each]
            if told := len(verdicts) - verdicts.count("error"):
                is_wanted = claim.kind == "require_skill"
                loaded = verdicts.count("pass" if is_wanted else "fail")
                yield TriggerRate(case.id, claim.spec, is_wanted, loaded, told, loaded / told)
