"""What one check of the gate found. It is stored, so fields may be added but not changed."""

from msgspec import Struct

from evalkit.model.reasons import Colour
from evalkit.model.trial import Verdict

WAIVERS_FILE = "waivers.json"


class Finding(Struct, frozen=True):
    """`debt` is the content by which a ratchet knows it; with none, it cannot be adopted.

    `code` says what kind of finding it is. One that an older release stored has none.
    """

    file: str | None
    line: int | None
    message: str
    debt: str = ""
    code: str = ""


class CheckResult(Struct, frozen=True):
    """`summary` is the check's figure, in one line. `output` is all that a command printed.

    `unsure` counts the findings that are no failures, but parts that could not be checked.
    """

    verdict: Verdict
    summary: str
    findings: list[Finding] = []
    output: str = ""
    unsure: int = 0


class Waiver(Struct, frozen=True, forbid_unknown_fields=True):
    """`change` is a digest of exactly what was loosened. `base` is the commit that it was written
    against, which tells it from an older waiver of the same change.
    """

    id: str
    says: str
    reason: str
    change: str
    base: str


class Base(Struct):
    """What a gate was held against: the merge base of `ref`, and the waivers in force."""

    ref: str
    commit: str
    waivers: list[Waiver] = []


def verdict_of(colour: Colour) -> Verdict:
    return "pass" if colour == "green" else "fail" if colour == "red" else "error"
