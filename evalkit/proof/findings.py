"""What probes, mutants and fuzzing find, and the level of proof that this gives each assertion.

The values are stored, so fields may be added but not changed.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

from msgspec import Struct

from evalkit.checks.ratchet import Debt
from evalkit.core import secrets
from evalkit.core.cases import Assertion, Case, Invariant, Suite
from evalkit.core.confirmation import FailureCounts
from evalkit.core.formats import digest
from evalkit.core.results import Fingerprints
from evalkit.holdout.seal import seal_of
from evalkit.suite.config import Project

GATE_PREFIX = "gate:"

ProbeOutcome = Literal[
    "caught", "missed", "inert", "crashed", "stale", "control_red", "undecided", "diverged"
]
MutantOutcome = Literal[
    "caught", "survived", "inert", "crashed", "timeout", "undecided", "diverged"
]
Standing = Literal["broken", "held", "not_reached", "rests_on_model"]
Level = Literal["witnessed", "tampered", "unproven"]

HOLLOW, UNPROVEN = "hollow cases", "unproven assertions"

_CONTEXT = 100
_LINE = 1000
"""Text is hidden before it is cut: half of a secret would not be known."""

FUZZ_FILE = "fuzz.json"


class Hollow(Struct, frozen=True):
    """A case that would stay green with the agent dead. `message` says what to add."""

    case: str
    decoy: str
    file: str
    line: int
    message: str
    adopted: bool = False


class Unproven(Struct, frozen=True):
    """An assertion that could not be made to fail.

    `owner` is a case's or an invariant's id, or "coverage".
    """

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
    """What tampering found.

    `broken` maps each assertion that could be made to fail to the edit that did it.
    """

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
    """Where a suggested assertion goes: in a case or, with `in_turn`, in one of its turns.

    `replaces` says that the key is there already.
    """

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
    """The outcome of one probe.

    `caught_by` holds assertion ids, and `failed` the cases and invariants that went red.
    """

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
    """How well one invariant or assertion has been shown able to fail, and by which faults."""

    id: str
    proof: Level
    by: list[str]


class Ledger:
    """Gives each invariant and assertion its level of proof, from the faults that it caught."""

    def __init__(
        self,
        tampered: Collection[str] = (),
        probes: Iterable[ProbeResult] = (),
        mutants: Iterable[MutantResult] = (),
    ) -> None:
        self._tampered = tampered
        self._witnesses: dict[str, list[str]] = {}
        faults = [(f"probe:{probe.id}", probe.caught_by) for probe in probes]
        faults += [(f"mutant:{mutant.id}", mutant.caught_by) for mutant in mutants]
        self._order = {name: place for place, (name, _) in enumerate(faults)}
        for name, assertions in faults:
            for assertion in assertions:
                self._witnesses.setdefault(assertion, []).append(name)

    def is_witnessed(self, assertion: str) -> bool:
        return assertion in self._witnesses

    def of_invariants(self, invariants: Sequence[Invariant]) -> list[Proof]:
        return [self._proof(each.id, [a.id for a in each.assertions]) for each in invariants]

    def of_assertions(self, cases: Sequence[Case], invariants: Sequence[Invariant]) -> list[Proof]:
        assertions = [a for case in cases for a in case.all_assertions()]
        assertions += [a for invariant in invariants for a in invariant.assertions]
        return [self._proof(assertion.id, [assertion.id]) for assertion in assertions]

    def _proof(self, name: str, assertions: Sequence[str]) -> Proof:
        by = {fault for each in assertions for fault in self._witnesses.get(each, ())}
        if by:
            return Proof(name, "witnessed", sorted(by, key=self._order.__getitem__))
        if any(each in self._tampered for each in assertions):
            return Proof(name, "tampered", [])
        return Proof(name, "unproven", [])


def hollow_debts(suite: Suite, found: Iterable[Hollow]) -> list[Debt]:
    cases = {case.id: case for case in suite.cases}
    return [(each.file, f"{each.case} {cases[each.case].content_digest()}") for each in found]


def unproven_debts(suite: Suite, found: Iterable[Unproven]) -> list[Debt]:
    """Returns what a ratchet stores of unproven assertions: their content, and not their ids."""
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


def edit_diff(project: Project, text: str, start: int, original: str, replacement: str) -> str:
    """Shows a fault as the lines that it changes, before and after."""

    def hide(part: str) -> str:
        return seal_of(project).hide(secrets.hide(part))

    end = start + len(original)
    before = hide(text[text.rfind("\n", 0, start) + 1 : start][-_LINE:])[-_CONTEXT:]
    before = before.removeprefix("\ufeff").lstrip()
    after = hide(text[end : end + _LINE].partition("\n")[0])[:_CONTEXT]
    if original.endswith("\n"):
        after = ""
    return "\n".join(
        f"{sign} {line}".rstrip()
        for sign, middle in (("-", original), ("+", replacement))
        for line in f"{before}{middle}{after}".splitlines() or [""]
    )


class FuzzedInvariant(Struct, frozen=True):
    """What fuzzing the model showed of one invariant. `reason` is its `trusts_model`."""

    id: str
    kept_by: Literal["code", "model"] | None
    is_broken: bool
    reason: str
    held_in: int = 0
    """The number of conversations in which it held, or 0 if it has not held."""

    @property
    def standing(self) -> Standing:
        if self.kept_by == "model":
            return "rests_on_model"
        # Only files of earlier releases say "code".
        is_held = self.held_in or self.kept_by == "code"
        return "broken" if self.is_broken else "held" if is_held else "not_reached"


class FuzzSummary(Struct, frozen=True):
    """What is stored of a search with a fuzzed model."""

    fingerprints: Fingerprints | None
    conversations: int
    invariants: list[FuzzedInvariant]
    sandbox: str = ""
