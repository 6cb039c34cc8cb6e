"""Under GitHub Actions: annotations at the failing lines, and a step summary."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.commands.report import Report
from evalkit.core.errors import Problem
from evalkit.core.results import Finding
from evalkit.core.wording import clip
from evalkit.gate import findings
from evalkit.reporting.markdown import markdown, refusal_markdown
from evalkit.reporting.screen import visible
from evalkit.system import git

_MOST_ANNOTATIONS = 50
_LONGEST_MESSAGE = 2000


def annotate(root: Path, command: str, problems: Sequence[Problem]) -> None:
    """Tells GitHub of a refusal."""
    _mark_lines(root, command, problems)
    _summarise(lambda: refusal_markdown(command, problems))


def announce(command: str, report: Report) -> None:
    """Tells GitHub what a command found."""
    contents = report.for_display()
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
    _mark_lines(contents.project.root, command, found)
    _summarise(lambda: markdown(contents))


def _broken_invariants(contents: Report) -> list[Finding]:
    """Returns the invariants that are over their rate, for which no one case is to blame."""
    return [
        Finding(each.invariant.file, each.invariant.line, each.reason())
        for each in (contents.results.invariants if contents.results else ())
        if each.broken and each.invariant.max_violation_rate is not None
    ]


def _mark_lines(root: Path, command: str, found: Sequence[Finding | Problem]) -> None:
    """Prints annotations on stdout, which with --json has become stderr: GitHub reads both."""
    # GitHub links a path from the repository's top, wherever the job checked that out.
    top = git.ask(root, "rev-parse", "--show-superproject-working-tree", "--show-toplevel")
    workspace = Path(
        top.split("\n")[0] if top else os.environ.get("GITHUB_WORKSPACE") or root
    ).resolve()
    for each in found[:_MOST_ANNOTATIONS]:
        place = os.path.relpath(root / each.file, workspace) if each.file else None
        named = {"file": place, "line": each.line, "title": f"evalkit {command}"}
        properties = ",".join(f"{key}={_property(value)}" for key, value in named.items() if value)
        print(f"::error {properties}::{_escaped(clip(each.message, _LONGEST_MESSAGE))}")
    sys.stdout.flush()


def _summarise(render: Callable[[], str]) -> None:
    """Adds to the step summary. If that fails, the verdict stays as it is."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(path, "a", encoding="utf-8") as stream:
            stream.write(f"{render()}\n")


def disarmed(text: str) -> str:
    """Puts a zero-width space into whatever GitHub's runner would take for a command."""
    return re.sub(r"(?m)(^[^\S\n]*:(?=:)|#(?=#\[))", "\\1\u200b", text)


def _escaped(text: str) -> str:
    return disarmed(visible(text)).replace("%", "%25").replace("\n", "%0A")


def _property(value: object) -> str:
    return _escaped(str(value)).replace(":", "%3A").replace(",", "%2C")
