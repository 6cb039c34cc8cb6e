"""What a workspace takes and gives. Every command loads this file, so it imports little."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from evalkit.model.reasons import Reason
from evalkit.model.results import CaseResult, Colour, Comparison, Results
from evalkit.model.run import RunHeader
from evalkit.model.taping import TapeMode
from evalkit.model.trial import Trial, Verdict
from evalkit.model.wording import as_text
from evalkit.store.files import prepare_reports
from evalkit.suite.config import Project

if TYPE_CHECKING:
    from evalkit.evidence.checking import EvidenceReport
    from evalkit.gate.receipt import Receipt
    from evalkit.proof.fuzzing.keepers import Keepers
    from evalkit.proof.mutation.report import MutationReport
    from evalkit.proof.probes.report import ProbeReport
    from evalkit.store.stored_runs import StoredRun

RunMode = Literal["new", "resume", "failed", "regrade"]


class AgentOptions(Struct, frozen=True, kw_only=True):
    """How the agent is called. `env` reaches it only in the gate's work."""

    adapter: str | None = None
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    cache: bool = False
    tape: TapeMode | None = None
    in_process: bool = False
    scheduler: str | None = None
    env: dict[str, str] = {}

    def cache_folder(self, project: Project) -> str | None:
        if not self.cache:
            return None
        prepare_reports(project.reports)
        return str(project.reports / "cache")


class FinishedRun(Struct, frozen=True):
    """After an `interrupt`, the results are those of the trials that had finished."""

    project: Project
    stored: StoredRun
    results: Results
    interrupt: KeyboardInterrupt | None = None
    stop: str = ""
    """Which limit left trials unfinished, if any are."""


class Mutated(Struct, frozen=True):
    report: MutationReport
    shard_folder: str = ""


class NewBaseline(Struct, frozen=True):
    file: str
    run: str
    cases: dict[str, int]
    notes: list[str]


class Reply(Struct, frozen=True):
    """What one run got in the turn at which a case went wrong in either."""

    verdict: Verdict
    input: Any = None
    reply: str = ""
    actions: list[str] = []
    message: str = ""

    @property
    def asked(self) -> str:
        return as_text(self.input)


class Difference(Struct, frozen=True):
    """A dev case with another verdict in each of two runs."""

    case: str
    file: str
    line: int
    sides: list[Reply]


class Compared(Struct, frozen=True):
    """Two runs, the earlier first. `flipped` of the `compared` cases changed their verdict."""

    colour: Colour
    reasons: list[Reason]
    runs: list[str]
    results: list[Results]
    changes: Comparison
    compared: int
    flipped: int
    p_value: float
    p_drop: float
    adapters: list[str]
    differences: list[Difference]

    @property
    def labels(self) -> list[str]:
        return self.adapters if len(set(self.adapters)) > 1 else ["before", "after"]


class Shown(Struct, frozen=True):
    run: StoredRun
    case: CaseResult
    trial: Trial

    @property
    def passed(self) -> list[str]:
        """The case's own assertions. Those that a crash kept from being checked are not."""
        case, trial = self.case.planned.case, self.trial
        checked = [each for turn in case.turns[: len(trial.exchanges)] for each in turn.assertions]
        checked += () if trial.fault else case.assertions
        failed = {failure.assertion for failure in trial.failures}
        return [each.id for each in checked if each.id not in failed]


class Inventory(Struct, frozen=True):
    """What a valid project holds. `cases` counts by split."""

    cases: dict[str, int]
    assertions: int
    invariants: int
    probes: int


class Later(Struct, frozen=True):
    """A case that was run again, after the whole run in which its verdict was `before`."""

    case: CaseResult
    before: Verdict | None
    header: RunHeader

    @property
    def is_worse(self) -> bool:
        return self.case.verdict in ("fail", "error") and self.before not in ("fail", "error")


@dataclass
class ProjectResults:
    """`runs` gives each split's run, and `results` joins them. Any part may be missing.

    `stale` says why a part is older than the project. Its keys are the splits, and "gate",
    "probes", "mutation", "evidence" and "fuzz". `removed` are the splits whose run in the gate is
    no longer stored. `head` is today's commit, if the project does not differ from it.
    """

    project: Project
    runs: dict[str, StoredRun] = field(default_factory=dict)
    results: Results | None = None
    receipt: Receipt | None = None
    probes: ProbeReport | None = None
    mutation: MutationReport | None = None
    evidence: EvidenceReport | None = None
    stale: dict[str, str] = field(default_factory=dict)
    keepers: Keepers | None = None
    later: list[Later] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    head: str | None = None
    compared: list[Compared] = field(default_factory=list)
