"""What a report shows: a project's results, under one headline."""

from msgspec import Struct

from evalkit.model.check import Waiver
from evalkit.model.results import CaseResult, Colour, Outcome
from evalkit.model.trial import Trial
from evalkit.model.wording import count
from evalkit.workspace.gathering import WORST_FIRST, trend
from evalkit.workspace.gathering import Point as Point
from evalkit.workspace.values import ProjectResults


class Headline(Struct, frozen=True):
    colour: Colour
    text: str


class ReportContents(ProjectResults):
    def __init__(self, results: ProjectResults) -> None:
        super().__init__(**vars(results))

    @property
    def skipped_checks(self) -> dict[str, str]:
        """Every report prints these reasons."""
        checks = self.receipt.checks if self.receipt else ()
        return self.project.config.gate.skip | {
            c.name: c.summary for c in checks if c.verdict == "skip"
        }

    @property
    def waivers(self) -> list[Waiver]:
        """Every report prints their reasons too."""
        return self.receipt.base.waivers if self.receipt and self.receipt.base else []

    @property
    def outdated(self) -> dict[str, str]:
        """What is stale and bears on the verdict. Fuzzing is no part of the gate."""
        return {part: why for part, why in self.stale.items() if part != "fuzz"}

    def headline(self) -> Headline:
        """The worst verdict of any part. A green that is out of date vouches for nothing."""
        receipt = self.receipt
        if receipt and receipt.whole and "gate" not in self.stale and receipt.colour != "green":
            return Headline(receipt.colour, f"Do not ship: {'; '.join(receipt.reasons)}.")
        parts = (receipt, self.results, self.probes, self.mutation)
        verdicts = [(part.colour, "; ".join(part.reasons)) for part in parts if part]
        verdicts += [self.evidence.verdict()] if self.evidence else []
        if worse := sum(each.is_worse for each in self.later):
            verdicts.append(("inconclusive", f"{count(worse, 'case')} did not pass a later run"))
        if not verdicts:
            return Headline("inconclusive", "No case or check has been run.")
        colour = min((colour for colour, _ in verdicts), key=WORST_FIRST.index)
        if colour != "green":
            reasons = dict.fromkeys(why for each, why in verdicts if each != "green")
            return Headline(colour, f"Do not ship: {'; '.join(reasons)}.")
        if self.outdated:
            return Headline("inconclusive", "It was green, but some results are out of date.")
        if receipt and receipt.whole:
            return Headline(
                "green", f"The gate passed on this content{receipt.on_tapes}: it may be delivered."
            )
        return Headline("green", "All that ran is green. The whole gate is not part of this.")

    def trial(self, case: CaseResult, outcome: Outcome) -> Trial | None:
        """None if it is sealed, or never ran."""
        if outcome.position is None or case.planned.sealed:
            return None
        return self.runs[case.planned.case.split].trials.at(outcome.position)

    def trend(self) -> list[Point]:
        return trend(self)
