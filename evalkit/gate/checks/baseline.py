"""The `baseline` check: no case was changed or dropped, and none regressed."""

from evalkit.gate.context import GateContext, NothingToCheck
from evalkit.model.case import SPLITS
from evalkit.model.check import CheckResult, Finding
from evalkit.model.errors import Refused
from evalkit.model.wording import count
from evalkit.repo_checks.base import Check
from evalkit.store.baseline import FILE, Baseline, as_written
from evalkit.store.comparison import changes_between
from evalkit.suite.selection import in_split


class HoldsBaseline(Check[GateContext]):
    name, command = "baseline", "run"
    needs_agent = True

    def examine(self, gate: GateContext) -> CheckResult:
        if gate.baseline is None:
            run = "evalkit run --split all" if in_split(gate.suite, "holdout") else "evalkit run"
            advice = f"make one with `{run}` and `evalkit baseline`"
            raise NothingToCheck(f"there is no baseline; {advice}")
        findings, unguarded = _edits_since(gate.baseline, gate)
        reasons = ["cases were changed, skipped or removed"] if findings else []

        try:
            dev = gate.results("dev")
        except (NothingToCheck, Refused):
            if findings:
                return CheckResult("fail", reasons[0], findings)
            raise
        comparisons = [results.baseline for _, results in gate.runs.values() if results.baseline]
        for comparison in comparisons:
            reasons += comparison.breaches
            if comparison is dev.baseline and comparison.breaches:
                advice = "passed in the baseline, and now fails; `evalkit run {}`"
                regressed = comparison.splits["dev"].regressed
                findings += _findings(gate, "regressed", {n: advice.format(n) for n in regressed})
        notes = list(dict.fromkeys(text for each in comparisons for text in each.notes))
        if reasons:
            return CheckResult("fail", "; ".join(reasons + notes), findings)
        if doubts := [doubt for each in comparisons for doubt in each.doubts]:
            return CheckResult("error", "; ".join(doubts))
        compared = sum(changes.compared for each in comparisons for changes in each.splits.values())
        if dev.colour == "inconclusive" or not compared:
            cause = dev.reasons[0] if dev.reasons else "no case has a verdict in both"
            return CheckResult("error", f"could not compare with the baseline: {cause}")
        if unguarded:
            notes.append(f"{count(unguarded, 'newer case')} not in it yet")
        return CheckResult(
            "pass", "; ".join([f"its rule holds on {count(compared, 'case')}", *notes])
        )


def _edits_since(baseline: Baseline, gate: GateContext) -> tuple[list[Finding], int]:
    """The cases that no longer test what they did, and the number of new ones."""
    written, findings, new = as_written(gate.suite), [], 0
    for split in SPLITS:
        changes = changes_between(baseline.of(split), written.of(split), written.of(split))
        new += len(changes.new)
        again = "`evalkit run`" if split == "dev" else "`evalkit run --split all`"
        advice = f"since the baseline; undo that, or accept it: {again}, then `evalkit baseline`"
        for kind in ("changed", "skipped", "removed"):
            names = getattr(changes, kind)
            if split == "dev":
                findings += _findings(gate, kind, dict.fromkeys(names, f"was {kind} {advice}"))
            elif names:
                news = f"{count(len(names), 'holdout case')} {kind} {advice}"
                findings.append(Finding(_file(gate), None, news, code=kind))
    return findings, new


def _findings(gate: GateContext, code: str, news: dict[str, str]) -> list[Finding]:
    """At each dev case, or at the baseline for one that is gone."""
    places = {c.id: (c.file, c.line) for c in in_split(gate.suite, "dev") if c.id in news}
    return [
        Finding(file, line, f"{name} {text}", code=code)
        for name, text in news.items()
        for file, line in [places.get(name) or (_file(gate), None)]
    ]


def _file(gate: GateContext) -> str:
    return gate.project.name_of(gate.project.reports / FILE)
