"""The ratchet: debts that a project has adopted, so that only findings beyond them are red."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from evalkit.core import secrets
from evalkit.core.formats import FORMAT
from evalkit.core.results import CheckResult
from evalkit.core.trials import Verdict
from evalkit.evidence.citation import Checked
from evalkit.evidence.report import EvidenceReport
from evalkit.holdout.seal import seal_of
from evalkit.store.migrations import current_debt
from evalkit.store.reports import load_report, store_report
from evalkit.suite.config import Project

FILE = "ratchets.json"

Debt = tuple[str, str]
"""A file, and the content by which the debt is known there."""


class _StoredDebt(Struct, frozen=True, forbid_unknown_fields=True):
    check: str
    file: str
    content: str
    count: Annotated[int, Meta(ge=1)]


class _StoredDebts(Struct, frozen=True, forbid_unknown_fields=True):
    debts: list[_StoredDebt]
    format: int = FORMAT


class DebtSurvey(Struct, frozen=True):
    """The debts of one kind that were `found` today.

    `doubt` says why the list may be short, and `unseen` are adopted debts that were not looked for.
    """

    kind: str
    found: Sequence[Debt | None]
    doubt: str = ""
    unseen: Sequence[Debt | None] = ()
    unadoptable: int = 0


class Ratchet:
    def __init__(self, project: Project) -> None:
        self._project, self.path = project, project.reports / FILE
        self.debts: dict[str, Counter[Debt]] = {}
        if stored := load_report(project, FILE, _StoredDebts):
            for entry in stored.debts:
                owed = self.debts.setdefault(entry.check, Counter())
                content = current_debt(project, entry.file, entry.content)
                owed[self._as_stored((entry.file, content))] += entry.count

    def excuses(self, check: str, found: Iterable[Debt | None]) -> list[bool]:
        """Says, for each finding, whether it is adopted. A second copy of a debt is new."""
        left = Counter(self.debts.get(check, ()))
        excused = []
        for debt in found:
            known = self._as_stored(debt) if debt else None
            excused.append(known is not None and left[known] > 0)
            left.subtract([known] if known else [])
        return excused

    def applied_to(self, check: str, result: CheckResult) -> CheckResult:
        excused = self.excuses(check, debts_of(result))
        new = [finding for finding, old in zip(result.findings, excused, strict=True) if not old]
        if not any(excused):
            return result
        failures = len(new) - result.unsure
        verdict: Verdict = "fail" if failures else "error" if new else "pass"
        summary = f"{result.summary}; {sum(excused):,} in the ratchet, {failures:,} new"
        return replace(result, verdict=verdict, summary=summary, findings=new)

    def survey(self, check: str, result: CheckResult) -> DebtSurvey:
        """Lists a check's debts. Those in a file that could not be read count as unseen."""
        others = [each.file for each in result.findings if not each.debt]
        if result.verdict == "error" and others:
            return DebtSurvey(check, debts_of(result), doubt=result.summary)
        unseen = [debt for debt in self.debts.get(check, Counter()).elements() if debt[0] in others]
        return DebtSurvey(check, debts_of(result), unseen=unseen, unadoptable=len(others))

    def applied_to_citations(self, report: EvidenceReport) -> EvidenceReport:
        """Marks the adopted citations.

        Without git's history, an adopted stale one stays adopted.
        """
        debts = [_debt(c) or _if_stale(c) for c in report.citations]
        pairs = zip(report.citations, self.excuses("evidence", debts), strict=True)
        return replace(report, citations=[replace(c, adopted=is_old) for c, is_old in pairs])

    def save(self, debts: Mapping[str, Counter[Debt]]) -> None:
        entries = [
            _StoredDebt(check, file, content, number)
            for check, owed in sorted(debts.items())
            for (file, content), number in sorted(owed.items())
        ]
        store_report(self._project, FILE, _StoredDebts(entries))

    def counted(self, debts: Iterable[Debt | None]) -> Counter[Debt]:
        return Counter(self._as_stored(debt) for debt in debts if debt)

    def _as_stored(self, debt: Debt) -> Debt:
        """Returns a debt without secrets or holdout's text, since the ratchet is committed."""
        return debt[0], seal_of(self._project).hide(secrets.hide(debt[1]))


def debts_of(result: CheckResult) -> list[Debt | None]:
    return [(each.file or "", each.debt) if each.debt else None for each in result.findings]


def citation_debts(check: str, report: EvidenceReport) -> DebtSurvey:
    citations = report.citations
    doubtful = [c for c in citations if c.status == "unverifiable"]
    unseen = [*map(_if_stale, citations), *map(_as_weak, doubtful), *map(_as_stale, doubtful)]
    unadoptable = sum(c.status == "broken" and not (c.was or c.adopted) for c in citations)
    return DebtSurvey(check, list(map(_debt, citations)), unseen=unseen, unadoptable=unadoptable)


def _debt(c: Checked) -> Debt | None:
    return _as_weak(c) if c.status == "weak" else _as_stale(c) if c.was else None


def _if_stale(c: Checked) -> Debt | None:
    return _as_stale(c) if c.past == "unknown" else None


def _as_weak(c: Checked) -> Debt:
    """Returns a citation's debt. With no anchor, its lines are all that tell it from another."""
    return c.doc, " · ".join(filter(None, (c.repo, c.path, c.anchor or _range(c.lines), c.commit)))


def _as_stale(c: Checked) -> Debt:
    """Returns a separate debt, so that an adopted weak citation turns red when it breaks."""
    return c.doc, f"stale: {_as_weak(c)[1]}"


def _range(lines: tuple[int, int] | None) -> str:
    return f"L{lines[0]}-{lines[1]}" if lines else ""
