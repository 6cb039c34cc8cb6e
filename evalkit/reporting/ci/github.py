"""Under GitHub Actions: annotations at the failing lines, and a step summary."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from evalkit.model.check import Finding
from evalkit.model.errors import Problem
from evalkit.model.wording import clip
from evalkit.reporting.ci.markdown import refusal_markdown
from evalkit.reporting.terminal.screen import visible

_MOST_ANNOTATIONS = 50
_LONGEST_MESSAGE = 2000


def annotate(root: Path, command: str, problems: Sequence[Problem]) -> None:
    """Tell of a refusal."""
    mark_lines(root, command, problems)
    summarise(lambda: refusal_markdown(command, problems))


def mark_lines(root: Path, command: str, found: Sequence[Finding | Problem]) -> None:
    """On stdout, which with --json has become stderr: the runner reads both."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or root).resolve()
    for each in found[:_MOST_ANNOTATIONS]:
        place = os.path.relpath(root / each.file, workspace) if each.file else None
        named = {"file": place, "line": each.line, "title": f"evalkit {command}"}
        properties = ",".join(f"{key}={_property(value)}" for key, value in named.items() if value)
        print(f"::error {properties}::{_escaped(clip(each.message, _LONGEST_MESSAGE))}")
    sys.stdout.flush()


def summarise(render: Callable[[], str]) -> None:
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
