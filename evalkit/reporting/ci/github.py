"""Under GitHub Actions: annotations at the failing lines, and a step summary."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.gate import findings
from evalkit.model.check import Finding
from evalkit.model.errors import Problem
from evalkit.model.wording import clip
from evalkit.reporting.ci.markdown import markdown, refusal_markdown
from evalkit.reporting.contents import ReportContents
from evalkit.reporting.terminal.screen import visible
from evalkit.system import git
from evalkit.workspace.values import ProjectResults

_MOST_ANNOTATIONS = 50
_LONGEST_MESSAGE = 2000


def annotate(root: Path, command: str, problems: Sequence[Problem]) -> None:
    """Tell of a refusal."""
    _mark_lines(root, command, problems)
    _summarise(lambda: refusal_markdown(command, problems))


def announce(command: str, results: ProjectResults) -> None:
    """Tell of what a command found."""
    contents = ReportContents(results)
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


def _broken_invariants(contents: ReportContents) -> list[Finding]:
    """Those that are over their rate: no single case is to blame, so none points at them."""
    return [
        Finding(each.invariant.file, each.invariant.line, each.reason())
        for each in (contents.results.invariants if contents.results else ())
        if each.broken and each.invariant.max_violation_rate is not None
    ]


def _mark_lines(root: Path, command: str, found: Sequence[Finding | Problem]) -> None:
    """On stdout, which with --json has become stderr: the runner reads both."""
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
    """A summary that cannot be written must not change the verdict."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(path, "a", encoding="utf-8") as stream:
            stream.write(f"{render()}\n")


def disarmed(text: str) -> str:
    """A zero-width space goes into whatever the runner would take for a command."""
    return re.sub(r"(?m)(^[^\S\n]*:(?=:)|#(?=#\[))", "\\1\u200b", text)


def _escaped(text: str) -> str:
    return disarmed(visible(text)).replace("%", "%25").replace("\n", "%0A")


def _property(value: object) -> str:
    return _escaped(str(value)).replace(":", "%3A").replace(",", "%2C")
