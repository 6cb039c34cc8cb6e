"""Debts that a project has adopted: only findings beyond them are red."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from evalkit.evidence.checking import EvidenceReport
from evalkit.evidence.citation import Checked
from evalkit.model import secrets
from evalkit.model.check import CheckResult
from evalkit.model.digest import digest
from evalkit.model.trial import Verdict
from evalkit.store.files import FORMAT, load_report, store_report
from evalkit.suite.config import Project
from evalkit.suite.sealed_files import is_sealed

FILE = "ratchets.json"

Debt = tuple[str, str]
"""A file, and the content by which the debt is known there."""


class _Entry(Struct, frozen=True, forbid_unknown_fields=True):
    check: str
    file: str
    content: str
    count: Annotated[int, Meta(ge=1)]


class _Stored(Struct, frozen=True, forbid_unknown_fields=True):
    debts: list[_Entry]
    format: int = FORMAT


class Sighting(Struct, frozen=True):
    """One kind of debt today. `doubt` says why the list may be short; `unseen` were not tried."""

    kind: str
    found: Sequence[Debt | None]
    doubt: str = ""
    unseen: Sequence[Debt | None] = ()
    unadoptable: int = 0


class Ratchet:
    def __init__(self, project: Project) -> None:
        self._project, self.path = project, project.reports / FILE
        self.debts: dict[str, Counter[Debt]] = {}
        if stored := load_report(project, FILE, _Stored):
            for entry in stored.debts:
                owed = self.debts.setdefault(entry.check, Counter())
                owed[as_stored((entry.file, _as_known_today(project, entry)))] += entry.count

    def excuses(self, check: str, found: Iterable[Debt | None]) -> list[bool]:
        """For each finding, whether it is adopted. A second copy of a debt is new."""
        left = Counter(self.debts.get(check, ()))
        excused = []
        for debt in found:
            known = as_stored(debt) if debt else None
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

    def sighting(self, check: str, result: CheckResult) -> Sighting:
        """A finding that is no debt may be a file that could not be read."""
        others = [each.file for each in result.findings if not each.debt]
        if result.verdict == "error" and others:
            return Sighting(check, debts_of(result), doubt=result.summary)
        unseen = [debt for debt in self.debts.get(check, Counter()).elements() if debt[0] in others]
        return Sighting(check, debts_of(result), unseen=unseen, unadoptable=len(others))

    def applied_to_citations(self, report: EvidenceReport) -> EvidenceReport:
        """Without history, as in a shallow clone, the ratchet's word that one is stale stands."""
        debts = [_debt(c) or _if_stale(c) for c in report.citations]
        pairs = zip(report.citations, self.excuses("evidence", debts), strict=True)
        return replace(report, citations=[replace(c, adopted=is_old) for c, is_old in pairs])

    def save(self, debts: Mapping[str, Counter[Debt]]) -> None:
        entries = [
            _Entry(check, file, content, number)
            for check, owed in sorted(debts.items())
            for (file, content), number in sorted(owed.items())
        ]
        store_report(self._project, FILE, _Stored(entries))


def _as_known_today(project: Project, entry: _Entry) -> str:
    """A line of holdout is known by its digest, but the first release stored some as text."""
    path = project.root / entry.file
    if path.is_file() and is_sealed(project, path):
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if line.strip() == entry.content and is_sealed(project, path, number):
                return digest(entry.content)
    return entry.content


def as_stored(debt: Debt) -> Debt:
    return debt[0], secrets.hide(debt[1])


def debts_of(result: CheckResult) -> list[Debt | None]:
    return [(each.file or "", each.debt) if each.debt else None for each in result.findings]


def citation_sighting(check: str, report: EvidenceReport) -> Sighting:
    citations = report.citations
    doubtful = [c for c in citations if c.status == "unverifiable"]
    unseen = [*map(_if_stale, citations), *map(_as_weak, doubtful), *map(_as_stale, doubtful)]
    unadoptable = sum(c.status == "broken" and not (c.was or c.adopted) for c in citations)
    return Sighting(check, list(map(_debt, citations)), unseen=unseen, unadoptable=unadoptable)


def _debt(c: Checked) -> Debt | None:
    return _as_weak(c) if c.status == "weak" else _as_stale(c) if c.was else None


def _if_stale(c: Checked) -> Debt | None:
    return _as_stale(c) if c.past == "unknown" else None


def _as_weak(c: Checked) -> Debt:
    """With no anchor, the lines that it cites are all that tells one citation from another."""
    return c.doc, " · ".join(filter(None, (c.repo, c.path, c.anchor or _range(c.lines), c.commit)))


def _as_stale(c: Checked) -> Debt:
    """A debt of its own, so that an adopted weak citation turns red when it breaks."""
    return c.doc, f"stale: {_as_weak(c)[1]}"


def _range(lines: tuple[int, int] | None) -> str:
    return f"L{lines[0]}-{lines[1]}" if lines else ""
