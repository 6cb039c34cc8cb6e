"""What the seam is given."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from evalkit.adapters.base import AdapterSpec, Variant
from evalkit.model.case import Case, Invariant
from evalkit.model.taping import Taping


class Job(Struct, frozen=True, kw_only=True):
    """Plain data. `trials` pairs a case with a trial number; `root` is the unchanged project."""

    trials: Sequence[tuple[Case, int]]
    invariants: Sequence[Invariant]
    adapter: AdapterSpec
    variant: Variant
    root: str
    concurrency: int
    timeout: float
    max_calls: int | None = None
    max_cost: float | None = None
    judge: AdapterSpec | None = None
    user: AdapterSpec | None = None
    cache: str | None = None
    holdout_ids: frozenset[str] = frozenset()
    tape: Taping = Taping()
    scheduler: str | None = None
    in_process: bool = False
    start_timeout: float | None = None
    grading_timeout: float | None = None
    known_to_pass: Mapping[str, bytes] = {}
    """For some cases, the signature of a conversation that needs no grading again."""
    trusts_tap: bool = False
    """A control has been run, so a trial without traffic need not show that the tap is used."""
