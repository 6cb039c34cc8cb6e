"""What is stored of fuzzing. Reports read it, so it does without Hypothesis."""

from typing import Literal

from msgspec import Struct

from evalkit.core.results import Fingerprints

REPORT_FILE = "fuzz.json"


class Keeper(Struct, frozen=True):
    """What holds an invariant, whatever the model says. `reason` is its `trusts_model`."""

    id: str
    kept_by: Literal["code", "model"] | None
    is_broken: bool
    reason: str


class Keepers(Struct, frozen=True):
    """What is stored of a search with a fuzzed model."""

    fingerprints: Fingerprints | None
    conversations: int
    invariants: list[Keeper]
