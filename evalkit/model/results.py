"""What a run found, without the conversations themselves."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from evalkit.model import seal
from evalkit.model.case import Invariant
from evalkit.model.reasons import Colour as Colour
from evalkit.model.reasons import Reason
from evalkit.model.run import Planned
from evalkit.model.trial import Failure, Tally, Verdict


class Outcome(Struct, frozen=True, gc=False):
    """One trial. `position` finds its conversation in the store; a trial never run has none."""

    verdict: Verdict
    position: int | None = None
    failures: tuple[Failure, ...] = ()
    tolerated: tuple[Failure, ...] = ()
    invariants: dict[str, Tally] | None = None
    finished: bool = True
    seconds: float = 0.0
    is_untapped: bool = False


class CaseResult(Struct, frozen=True, gc=False):
    """`fresh` holds the verdicts of further trials, which were run to confirm a flip."""

    planned: Planned
    verdict: Verdict
    outcomes: tuple[Outcome, ...]
    fresh: tuple[Verdict, ...] = ()

    @property
    def id(self) -> str:
        return self.planned.case.id

    @property
    def passed_trials(self) -> int:
        return sum(outcome.verdict == "pass" for outcome in self.outcomes)

    @property
    def telling_trial(self) -> int:
        """The first whose verdict is the case's."""
        return next((n for n, each in enumerate(self.outcomes) if each.verdict == self.verdict), 0)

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

    def reason(self) -> Reason:
        allowed = self.invariant.max_violation_rate
        code = "invariant_violated" if allowed is None else "violation_rate_high"
        facts = {"violated": self.violated, "checked": self.checked, "allowed": allowed}
        return Reason.of(code, id=self.invariant.id, **facts)


class Tallies:
    """Adds up, over trials, how often each invariant was checked and violated."""

    def __init__(self) -> None:
        self._checked: Counter[str] = Counter()
        self._violated: Counter[str] = Counter()

    @property
    def checks(self) -> int:
        return self._checked.total()

    def add(self, of_trial: Mapping[str, Tally]) -> None:
        for name, tally in of_trial.items():
            self._checked[name] += tally.checked
            self._violated[name] += tally.violated

    def results(self, invariants: Iterable[Invariant]) -> list[InvariantResult]:
        return [InvariantResult(i, self._checked[i.id], self._violated[i.id]) for i in invariants]


class Changes(Struct, frozen=True):
    """One split against a baseline. `compared` cases are unchanged, with a verdict both times."""

    regressed: list[str]
    fixed: list[str]
    new: list[str]
    changed: list[str]
    removed: list[str]
    skipped: list[str]
    compared: int
    p_value: float
    p_drop: float


CHANGE_KINDS = ("regressed", "fixed", "new", "changed", "removed", "skipped")


class Recheck(Struct, frozen=True):
    case: str
    answer: str
    failed: int
    trials: int


class Comparison(Struct, frozen=True):
    """Holdout cases go by digest; `ids` names those that are revealed. `breaches` are red.

    `doubts` are inconclusive. `rechecks` are what fresh trials said of the dev cases that flipped.
    """

    splits: dict[str, Changes]
    ids: dict[str, str]
    notes: list[str]
    breaches: list[Reason]
    doubts: list[Reason] = []
    rechecks: list[Recheck] = []

    def names(self, split: str, kind: str) -> list[str]:
        """The ids that may be shown."""
        found: list[str] = getattr(self.splits[split], kind)
        if split == "dev":
            return [seal.MARK if seal.holds_case(name) else name for name in found]
        return [self.ids[name] for name in found if name in self.ids]


class Gap(Struct, frozen=True):
    difference: float
    interval: tuple[float, float]
    says: str


class HoldoutUse(Struct, frozen=True):
    """`earlier` counts the uses from before the holdout cases last changed."""

    scored: int
    revealed: int
    earlier: int


class Usage(Struct, frozen=True):
    """The latencies are of one turn, in seconds.

    `cost` is in US dollars. It is None if no model's reply was seen, or for the reason `unpriced`.
    """

    calls: int = 0
    cache_hits: int = 0
    tokens: int = 0
    latency_median: float | None = None
    latency_p95: float | None = None
    replayed: int = 0
    cost: float | None = None
    unpriced: str | None = None


class Results(Struct, frozen=True):
    """`reasons` say why the run is not green. `unfinished` counts trials that are still to run."""

    colour: Colour
    reasons: list[Reason]
    splits: dict[str, SplitResult]
    cases: list[CaseResult]
    invariants: list[InvariantResult]
    unfinished: int
    usage: Usage = Usage()
    baseline: Comparison | None = None
    holdout_use: HoldoutUse | None = None
    tape_notes: tuple[str, ...] = ()

    @property
    def is_untapped(self) -> bool:
        """Whether there was a tap, and no request came through it."""
        ran = (each for case in self.cases for each in case.outcomes if each.position is not None)
        return {each.is_untapped for each in ran} == {True}
