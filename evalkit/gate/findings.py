"""Lists what is red in each kind of result, as places with messages."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from evalkit.core.results import CaseResult, Finding, Results
from evalkit.core.trials import Failure

if TYPE_CHECKING:
    from evalkit.evidence.citation import Checked
    from evalkit.evidence.report import EvidenceReport
    from evalkit.proof.findings import Hollow, ProbeResult, Unproven
    from evalkit.proof.mutation.report import MutationReport
    from evalkit.proof.probes.report import ProbeReport


def counted_failures(case: CaseResult) -> list[Failure]:
    """Returns a case's failures before its errors. If it passed, only invariants count."""
    failures = [failure for outcome in case.outcomes for failure in outcome.failures]
    counted = [failure for failure in failures if case.verdict != "pass" or failure.invariant]
    return sorted(counted, key=lambda failure: failure.verdict != "fail")


def of_run(results: Results) -> list[Finding]:
    return [] if results.colour == "green" else of_cases(results)


def of_cases(results: Results) -> list[Finding]:
    return [
        Finding(first.file, first.line, f"{case.id}: {first.message}", code=f"case_{first.verdict}")
        for case in results.cases
        if not case.planned.sealed
        for first in counted_failures(case)[:1]
    ]


def of_probing(report: "ProbeReport") -> list[Finding]:
    found: list[tuple[Hollow | Unproven | ProbeResult, str, str]]
    found = [(each, each.case, "hollow") for each in report.hollow if not each.adopted]
    found += [(each, each.assertion, "unproven") for each in report.unproven if not each.adopted]
    missed = (probe for probe in report.probes if probe.outcome != "caught")
    found += [(probe, f"{probe.id} is {probe.outcome}", probe.outcome) for probe in missed]
    return [
        Finding(each.file, each.line, f"{name}: {each.message}", code=code)
        for each, name, code in found
    ]


def of_mutation(report: "MutationReport") -> list[Finding]:
    return [
        Finding(
            row.mutant.file,
            row.mutant.line,
            f"{row.mutant.id} is not caught:\n{row.diff}",
            code=outcome,
        )
        for outcome in (("survived", "inert") if report.colour == "red" else ())
        for row in report.rows
        if row.result.outcome == outcome
    ]


def of_evidence(report: "EvidenceReport") -> list[Finding]:
    doubtful = [each for each in report.citations if each.status == "unverifiable"]
    return [
        Finding(c.doc, c.line, f"{c.status}: {c.message}", code=c.code or c.status)
        for c in report.red + doubtful
    ]


def in_ratchet(found: "Iterable[Hollow | Unproven | Checked]") -> str:
    adopted = sum(each.adopted for each in found)
    return f"; {adopted:,} in the ratchet" if adopted else ""
