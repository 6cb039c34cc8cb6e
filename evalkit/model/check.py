"""What one check of the gate found. It is stored, so fields may be added but not changed."""

from msgspec import Struct

from evalkit.model.reasons import Colour
from evalkit.model.trial import Verdict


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


def verdict_of(colour: Colour) -> Verdict:
    return "pass" if colour == "green" else "fail" if colour == "red" else "error"
