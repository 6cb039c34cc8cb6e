"""What the proof checks find. These values are stored, so fields may be added but not changed."""

from typing import Any, Literal

from msgspec import Struct

from evalkit.core.confirmation import FailureCounts

GATE_PREFIX = "gate:"

ProbeOutcome = Literal[
    "caught", "missed", "inert", "crashed", "stale", "control_red", "undecided", "diverged"
]
MutantOutcome = Literal[
    "caught", "survived", "inert", "crashed", "timeout", "undecided", "diverged"
]
Level = Literal["witnessed", "tampered", "unproven"]


class Hollow(Struct, frozen=True):
    """A case that would stay green with the agent dead. `message` says what to add."""

    case: str
    decoy: str
    file: str
    line: int
    message: str
    adopted: bool = False


class Unproven(Struct, frozen=True):
    """`owner` is a case's or an invariant's id, or "coverage"."""

    assertion: str
    owner: str
    file: str
    line: int
    message: str
    adopted: bool = False


class BlindSpot(Struct, frozen=True):
    """Something that the agent produces, and that no assertion looks at."""

    field: str
    message: str


class Tampering(Struct, frozen=True):
    """`broken` maps each assertion that could be made to fail to the edit that did it."""

    broken: dict[str, str]
    unproven: list[Unproven]
    blind_spots: list[BlindSpot]


class Mutant(Struct, frozen=True, omit_defaults=True):
    """Replaces `original`, found at `start`, by `replacement`.

    Offsets count characters of the file decoded as UTF-8, with its BOM and line endings kept.
    A prompt's mutant has the text of the sentence or list item that it changes as `rule`.
    """

    id: str
    file: str
    line: int
    operator: str
    start: int
    original: str
    replacement: str
    rule: str = ""
    rule_start: int = 0

    def applied_to(self, text: str) -> str:
        return text[: self.start] + self.replacement + text[self.start + len(self.original) :]


class Paste(Struct, frozen=True):
    """A case, or with `in_turn` one of its turns. `replaces` says that it has the key already."""

    file: str
    line: int
    in_turn: bool
    replaces: bool


class Change(Struct, frozen=True, omit_defaults=True):
    """One way in which a conversation differs from its control. `field` is a dotted path.

    `paste` says where the `suggestion` goes. One that an older release stored has none.
    """

    case: str
    turn: int
    field: str
    control: str
    seen: str
    suggestion: dict[str, Any] | None = None
    paste: Paste | None = None


class LeftOut(Struct, frozen=True):
    """A case that did not pass the control, and so proves nothing."""

    case: str
    file: str
    line: int
    message: str


class Witness(Struct, frozen=True):
    """An assertion that a fault made fail, a case that shows it, and how often it did."""

    assertion: str
    case: str
    counts: FailureCounts

    def __str__(self) -> str:
        return f"{self.assertion} {self.counts}"


class ProbeResult(Struct, frozen=True):
    """`caught_by` holds assertion ids, and `failed` the cases and invariants that went red."""

    id: str
    outcome: ProbeOutcome
    file: str
    line: int
    says: str
    breaks: list[str]
    message: str
    caught_by: list[str] = []
    failed: list[str] = []
    changes: list[Change] = []
    witnesses: list[Witness] = []
    diff: str = ""


class MutantResult(Struct, frozen=True):
    id: str
    outcome: MutantOutcome
    caught_by: list[str] = []
    failed: list[str] = []
    changes: list[Change] = []
    message: str = ""
    witnesses: list[Witness] = []


class Proof(Struct, frozen=True):
    """The ledger's line for one invariant or assertion."""

    id: str
    proof: Level
    by: list[str]
