"""Tells GitHub Actions what a command found."""

from evalkit.cli.common import Made
from evalkit.gate import findings
from evalkit.model.check import Finding
from evalkit.reporting.dossier import Dossier
from evalkit.reporting.github import annotate, summarise
from evalkit.reporting.markdown import markdown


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
    headline = dossier.headline()
    if not found and headline.colour != "green":
        found = [Finding(None, None, headline.text)]
    annotate(dossier.project.root, command, found)
    summarise(lambda: markdown(dossier))
