"""Keeps holdout out of what a project's own command printed."""

import re

from msgspec.structs import replace

from evalkit.model.case import Case, Suite
from evalkit.model.check import CheckResult
from evalkit.model.wording import as_text
from evalkit.suite.selection import in_split

_WITHHELD = "(a line that quotes a holdout case is left out)"
_SHORTEST = 6  # anything shorter turns up by chance
_OPENING = 40  # programs cut long values short


def screened(result: CheckResult, suite: Suite) -> CheckResult:
    """Best effort: it knows a case by its id, or by how a line of its input starts."""
    dev, holdout = (
        {mark for case in in_split(suite, split) for mark in _marks(case)}
        for split in ("dev", "holdout")
    )
    if not (quoted := [mark for mark in holdout - dev if mark in result.output]):
        return result
    is_quoting = re.compile("|".join(map(re.escape, quoted))).search

    def screen(text: str) -> str:
        return "\n".join(_WITHHELD if is_quoting(line) else line for line in text.split("\n"))

    findings = [replace(each, message=screen(each.message)) for each in result.findings]
    return replace(result, findings=findings, output=screen(result.output))


def _marks(case: Case) -> list[str]:
    lines = [line for said in case.inputs for line in as_text(said).splitlines()]
    marks = [case.id, *(line.strip()[:_OPENING] for line in lines)]
    return [mark for mark in marks if len(mark.encode()) >= _SHORTEST]
