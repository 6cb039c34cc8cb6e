"""Tells GitHub Actions what a command found."""

from evalkit.cli.common import Made
from evalkit.gate import findings
from evalkit.model.check import Finding
from evalkit.reporting.ci.github import mark_lines, summarise
from evalkit.reporting.ci.markdown import markdown
from evalkit.reporting.contents import ReportContents
from evalkit.store.scoreboard import describe_violation


def announce(command: str, made: Made) -> None:
    contents = ReportContents(made.project, **made.parts)
    if contents.receipt:
        checks = [check for check in contents.receipt.checks if check.verdict in ("fail", "error")]
        found = [
            finding
            for check in checks
            for finding in check.findings or [Finding(None, None, f"{check.name}: {check.summary}")]
        ]
    else:
        found = [
            *(findings.of_run(contents.results) if contents.results else ()),
            *(findings.of_probing(contents.probes) if contents.probes else ()),
            *(findings.of_mutation(contents.mutation) if contents.mutation else ()),
            *(findings.of_evidence(contents.evidence) if contents.evidence else ()),
        ]
    found = [*_broken_invariants(contents), *found]
    headline = contents.headline()
    if not found and headline.colour != "green":
        found = [Finding(None, None, headline.text)]
    mark_lines(contents.project.root, command, found)
    summarise(lambda: markdown(contents))


def _broken_invariants(contents: ReportContents) -> list[Finding]:
    """Those that are over their rate: no single case is to blame, so none points at them."""
    return [
        Finding(each.invariant.file, each.invariant.line, describe_violation(each))
        for each in (contents.results.invariants if contents.results else ())
        if each.broken and each.invariant.max_violation_rate is not None
    ]
