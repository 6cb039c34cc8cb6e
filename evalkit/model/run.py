"""What a run set out to do. It is stored, so fields may be added but never changed."""

from msgspec import Struct

from evalkit.model.case import Case, Invariant
from evalkit.model.taping import TapeMode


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
    """Part `number` of `of`. `selection` is a digest of the `size` names in all parts."""

    number: int
    of: int
    selection: str
    size: int
    is_of_whole: bool


class RunHeader(Struct, frozen=True, kw_only=True):
    """`whole` says that no case of the split was left out; `k` is the override, if any."""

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
    may_be_pruned: bool = False
    """The first release kept every run, so its runs are left alone."""
    shard: Shard | None = None
    tape: TapeMode = "off"
    is_tape_named: bool = False
    is_agent_taped: bool = False

    @property
    def is_replayed(self) -> bool:
        """Then no flip of a dev case is chance."""
        return self.tape == "replay" and self.is_agent_taped
