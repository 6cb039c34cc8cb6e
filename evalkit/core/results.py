"""What a run set out to do, and what it and the gate's checks found.

Most of these values are stored, so a field may be added but never changed.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from msgspec import Struct

from evalkit.core.cases import Case, Invariant
from evalkit.core.reasons import Colour, Reason
from evalkit.core.trials import Failure, Tally, Verdict

TapeMode = Literal["replay", "update", "record", "off"]
TAPE_MODES: tuple[TapeMode, ...] = get_args(TapeMode)

WAIVERS_FILE = "waivers.json"


class Planned(Struct, frozen=True, omit_defaults=True, gc=False):
    """A case in a run, with its number of trials and its digests.

    Of a `sealed` case there is only a digest of its id, and what its verdict needs. In a shard,
    `place` is its place among the cases of all shards.
    """

    case: Case
    trials: int
    content: str
    script: str
    sealed: bool = False
    place: int = 0


class Fingerprints(Struct, frozen=True):
    cases: str
    sources: str
    adapter: str


class Policy(Struct, frozen=True):
    min_pass_rate: dict[str, float]
    max_error_rate: float


class Shard(Struct, frozen=True):
    """Part `number` of `of` parts. `selection` is a digest of the `size` names in all parts."""

    number: int
    of: int
    selection: str
    size: int
    is_of_whole: bool


class RunHeader(Struct, frozen=True, kw_only=True):
    """What a run was asked to do. `whole` says that it left out no case of its split."""

    started: str
    commit: str | None
    dirty: bool | None = None
    """The project differed from `commit`. None if that is not known."""
    adapter: str
    adapter_type: str
    fingerprints: Fingerprints
    split: str
    whole: bool
    k: int | None
    policy: Policy
    invariants: tuple[Invariant, ...]
    revealed: bool = False
    is_verbatim: bool = False
    """False in old runs, whose dev replies were stored through the holdout filter."""
    shard: Shard | None = None
    tape: TapeMode = "off"
    is_tape_named: bool = False
    is_agent_taped: bool = False
    sandbox: str = ""
    """Says why the sandbox was off, or nothing if it was not."""
    files: dict[str, str] = {}
    """A digest of each file that differed from `commit` when the run began. Old runs have none."""
    is_regraded: bool = False

    @property
    def is_replayed(self) -> bool:
        """Says whether tapes answered the agent, so that no dev verdict is due to chance."""
        return self.tape == "replay" and self.is_agent_taped


class TrialOutcome(Struct, frozen=True, gc=False):
    """The verdicts of one trial. `position` finds its conversation in the store, if it ran."""

    verdict: Verdict
    position: int | None = None
    failures: tuple[Failure, ...] = ()
    tolerated: tuple[Failure, ...] = ()
    invariants: dict[str, Tally] | None = None
    finished: bool = True
    seconds: float = 0.0
    is_untapped: bool = False


class CaseResult(Struct, frozen=True, gc=False):
    """The verdict on one case. `fresh` holds further trials, run to confirm a regression."""

    planned: Planned
    verdict: Verdict
    outcomes: tuple[TrialOutcome, ...]
    fresh: tuple[Verdict, ...] = ()

    @property
    def id(self) -> str:
        return self.planned.case.id

    @property
    def passed_trials(self) -> int:
        return sum(outcome.verdict == "pass" for outcome in self.outcomes)

    @property
    def telling_trial(self) -> int:
        """Returns the number of the first trial whose verdict is also the case's."""
        return next((n for n, each in enumerate(self.outcomes) if each.verdict == self.verdict), 0)

    @property
    def flaky(self) -> bool:
        return len(self.outcomes) > 1 and 0 < self.passed_trials < len(self.outcomes)


class SplitResult(Struct, frozen=True):
    """The totals of one split. `cases` includes skipped cases, and the rates do not."""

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
    """How one split differs from a baseline.

    `compared` counts the unchanged cases that passed or failed both times.
    """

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


class BaselineComparison(Struct, frozen=True):
    """How a run differs from a baseline.

    Holdout cases go by their opaque names, and `ids` maps those that were revealed. `breaches` make
    the run red, and `doubts` inconclusive. `rechecks` say what fresh trials showed of the dev cases
    that regressed.
    """

    splits: dict[str, Changes]
    ids: dict[str, str]
    notes: list[str]
    breaches: list[Reason]
    doubts: list[Reason] = []
    rechecks: list[Recheck] = []

    def names(self, split: str, kind: str) -> list[str]:
        """Returns the ids of one kind of change, without those of sealed cases."""
        found: list[str] = getattr(self.splits[split], kind)
        return found if split == "dev" else [self.ids[name] for name in found if name in self.ids]


class Gap(Struct, frozen=True):
    difference: float
    interval: tuple[float, float]
    says: str


class HoldoutUse(Struct, frozen=True):
    """How often today's holdout was scored and revealed. `earlier` counts older holdouts' uses."""

    scored: int
    revealed: int
    earlier: int


class Usage(Struct, frozen=True):
    """What a run cost. The latencies are those of one turn, in seconds.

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
    """A run's verdicts.

    `reasons` say why it is not green, and `unfinished` counts missing trials.
    """

    colour: Colour
    reasons: list[Reason]
    splits: dict[str, SplitResult]
    cases: list[CaseResult]
    invariants: list[InvariantResult]
    unfinished: int
    usage: Usage = Usage()
    baseline: BaselineComparison | None = None
    holdout_use: HoldoutUse | None = None
    tape_notes: tuple[str, ...] = ()
    sandbox: str = ""

    @property
    def is_untapped(self) -> bool:
        """Says whether the agent has a tap that no request came through."""
        ran = (each for case in self.cases for each in case.outcomes if each.position is not None)
        return {each.is_untapped for each in ran} == {True}


class Finding(Struct, frozen=True):
    """One thing that a check found wrong. `code` says what kind of finding it is.

    `debt` is the text by which the ratchet recognises it. Without one, it cannot be adopted.
    """

    file: str | None
    line: int | None
    message: str
    debt: str = ""
    code: str = ""


class CheckResult(Struct, frozen=True):
    """What one check found. `summary` is one line, and `output` all that a command printed.

    `unsure` counts the findings that are no failures, but parts that could not be checked.
    """

    verdict: Verdict
    summary: str
    findings: list[Finding] = []
    output: str = ""
    unsure: int = 0


class Waiver(Struct, frozen=True, forbid_unknown_fields=True):
    """A reviewed reason for one loosening.

    `change` is a digest of exactly what was loosened. `base` is the commit that the waiver was
    written against, which tells it from an older waiver of the same change.
    """

    id: str
    says: str
    reason: str
    change: str
    base: str


class BaseCommit(Struct):
    """The commit that a gate was compared with, which is the merge base of `ref`."""

    ref: str
    commit: str
    waivers: list[Waiver] = []


def verdict_of(colour: Colour) -> Verdict:
    return "pass" if colour == "green" else "fail" if colour == "red" else "error"
