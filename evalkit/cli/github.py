"""Tells GitHub Actions what a command found."""

from evalkit.cli.common import Made
from evalkit.gate import findings
from evalkit.model.check import Finding
from evalkit.reporting.dossier import Dossier
from evalkit.reporting.github import mark_lines, summarise
from evalkit.reporting.markdown import markdown
from evalkit.runner.scoreboard import describe_violation


def announce(command: str, made: Made) -> None:
    dossier = Dossier(made.project, **made.parts)
    if dossier.receipt:
        checks = [check for check in dossier.receipt.checks if check.verdict in ("fail", "error")]
        found = [
            finding
            for check in checks
            for finding in check.findings or [Finding(None, None, f"{check.name}: {check.summary}")]
        ]
    else:
        found = [
            *(findings.of_run(dossier.results) if dossier.results else ()),
            *(findings.of_probing(dossier.probes) if dossier.probes else ()),
            *(findings.of_mutation(dossier.mutation) if dossier.mutation else ()),
            *(findings.of_evidence(dossier.evidence) if dossier.evidence else ()),
        ]
    found = [*_broken_invariants(dossier), *found]
    headline = dossier.headline()
    if not found and headline.colour != "green":
        found = [Finding(None, None, headline.text)]
    mark_lines(dossier.project.root, command, found)
    summarise(lambda: markdown(dossier))


def _broken_invariants(dossier: Dossier) -> list[Finding]:
    """Those that are over their rate: no single case is to blame, so none points at them."""
    return [
        Finding(each.invariant.file, each.invariant.line, describe_violation(each))
        for each in (dossier.results.invariants if dossier.results else ())
        if each.broken and each.invariant.max_violation_rate is not None
    ]
