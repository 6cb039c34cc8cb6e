"""What a run found, without the conversations themselves."""

from typing import Literal

from msgspec import Struct

from evalkit.model.case import Invariant
from evalkit.model.run import Planned
from evalkit.model.trial import Failure, Tally, Verdict

Colour = Literal["green", "red", "inconclusive"]


class Outcome(Struct, frozen=True, gc=False):
    """One trial. `position` finds its conversation in the store; a trial never run has none."""

    verdict: Verdict
    position: int | None = None
    failures: tuple[Failure, ...] = ()
    tolerated: tuple[Failure, ...] = ()
    invariants: dict[str, Tally] | None = None
    finished: bool = True
    seconds: float = 0.0


class CaseResult(Struct, frozen=True, gc=False):
    planned: Planned
    verdict: Verdict
    outcomes: tuple[Outcome, ...]

    @property
    def id(self) -> str:
        return self.planned.case.id

    @property
    def passed_trials(self) -> int:
        return sum(outcome.verdict == "pass" for outcome in self.outcomes)

    @property
    def flaky(self) -> bool:
        return len(self.outcomes) > 1 and 0 < self.passed_trials < len(self.outcomes)


class SplitResult(Struct, frozen=True):
    """`cases` counts skipped ones too; no rate does."""

    cases: int
    passed: int
    failed: int
    errored: int
    skipped: int
    pass_rate: float | None
    interval: tuple[float, float]
    pass_k: dict[int, float]

    @property
    def scored(self) -> int:
        return self.cases - self.skipped


class InvariantResult(Struct, frozen=True):
    invariant: Invariant
    checked: int
    violated: int

    @property
    def broken(self) -> bool:
        allowed = self.invariant.max_violation_rate or 0.0
        return self.violated > 0 and self.violated / self.checked > allowed


class Results(Struct, frozen=True):
    """`reasons` say why the run is not green. `unfinished` counts trials that are still to run."""

    colour: Colour
    reasons: list[str]
    splits: dict[str, SplitResult]
    cases: list[CaseResult]
    invariants: list[InvariantResult]
    unfinished: int
