"""The `base` check: nothing is looser than at the base, unless it is waived."""

from contextlib import closing

from evalkit.gate.base.comparison import Comparison
from evalkit.gate.base.promises import ORDER, Promises
from evalkit.gate.base.waivers import in_force
from evalkit.gate.context import GateContext
from evalkit.model.check import Base, CheckResult, Finding
from evalkit.model.wording import count
from evalkit.repo_checks.base import Check

_NEWS = {
    "broken": "the old promise is broken today",
    "unchecked": "the old promise could not be checked",
    "unguarded": "the old promise still holds, but is no longer guarded",
}


class HoldsBase(Check[GateContext]):
    name = "base"

    def __init__(self, base: Base) -> None:
        self._base = base

    def examine(self, gate: GateContext) -> CheckResult:
        base = self._base
        at = f"{base.ref} ({base.commit[:7]})"
        with closing(Comparison(gate, base.commit)) as found:
            waived = in_force(gate.project, found)
            due = [each for each in found.loosenings if each.id not in waived]
            promises = Promises(gate, found, due)
            news = [(each, *promises.news_of(each)) for each in due]
        base.waivers = list(waived.values())
        if found.is_new:
            return CheckResult("pass", f"evalkit was not set up at {at}: nothing to loosen")
        aside = f"; {len(waived):,} waived" if waived else ""
        if not due:
            return CheckResult(
                "pass", f"nothing {'else ' if waived else ''}is looser than at {at}{aside}"
            )
        findings = []
        for each, standing, seen in sorted(news, key=lambda each: ORDER.index(each[1])):
            lines = [
                f"{each.says}  [{each.id}]",
                ": ".join(filter(None, (_NEWS.get(standing), seen))),
            ]
            findings.append(
                Finding(each.file, each.line, "\n".join(filter(None, lines)), code=standing)
            )
        broken = sum(finding.code == "broken" for finding in findings)
        figure = f"{count(len(due), 'loosening')} since {at}" + (
            f", {broken:,} broken today" if broken else ""
        )
        return CheckResult("fail", figure + aside, findings)
