"""The log of how often holdout was scored and revealed. It is meant to be committed."""

import os
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from evalkit.core.cases import Suite
from evalkit.core.formats import FORMAT, digest
from evalkit.core.results import HoldoutUse
from evalkit.suite.config import Project
from evalkit.suite.selection import in_split
from evalkit.syntax.text_files import read_text
from evalkit.system import git
from evalkit.system.files import (
    append_whole,
    check_format,
    damaged,
    prepare_reports,
    require_writable,
    writing,
)

FILE = "holdout-log.jsonl"
_PENDING = "holdout-log.pending.jsonl"
"""pre-commit fails a hook that changes a tracked file, so a hook's entries wait here."""


class _LogLine(Struct, frozen=True):
    """One use of holdout. `holdout` is a digest of all its cases. A reveal may be a run too."""

    format: int
    at: str
    event: Literal["run", "reveal"]
    scored: bool
    holdout: str
    commit: str | None


def record(
    project: Project, suite: Suite | None, commit: str | None, *, scored: bool, revealed: bool
) -> None:
    """Adds a line to the log. `suite` is None if the cases do not load."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    entry = _LogLine(
        FORMAT,
        now,
        "reveal" if revealed else "run",
        scored,
        _digest(suite) if suite else "",
        commit,
    )
    prepare_reports(project.reports)
    line, pending = msgspec.json.encode(entry) + b"\n", project.reports / _PENDING
    if os.environ.get("PRE_COMMIT"):
        _append(pending, line)
    else:
        _append(project.reports / FILE, (pending.read_bytes() if pending.exists() else b"") + line)
        pending.unlink(missing_ok=True)


def record_reveal(project: Project, suite: Suite | None) -> None:
    """Logs that holdout cases were shown, though none was run."""
    record(project, suite, git.head_commit(project.root), scored=False, revealed=True)


def _append(path: Path, lines: bytes) -> None:
    lacks_ending = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    with writing(path), FileIO(path, "a") as stream:
        append_whole(stream, b"\n" + lines if lacks_ending else lines)


def require_usable(project: Project) -> None:
    """Fails before anything runs if the log is damaged, or could not take another line."""
    _entries(project)
    path = project.reports / FILE
    if path.exists():
        with writing(path):
            FileIO(path, "a").close()
    else:
        require_writable(path)


def usage(project: Project, suite: Suite) -> HoldoutUse:
    every = _entries(project)
    current = _digest(suite)
    own = [entry for entry in every if entry.holdout == current]
    return HoldoutUse(
        scored=sum(entry.scored for entry in own),
        revealed=sum(entry.event == "reveal" for entry in own),
        earlier=len(every) - len(own),
    )


def _entries(project: Project) -> list[_LogLine]:
    return [entry for name in (FILE, _PENDING) for entry in _read(project, project.reports / name)]


def _read(project: Project, path: Path) -> list[_LogLine]:
    name = project.name_of(path)
    entries = []
    for number, line in enumerate(read_text(path, name).split("\n") if path.exists() else (), 1):
        if line.strip():
            check_format(line.encode(), name, number)
            try:
                entries.append(msgspec.json.decode(line, type=_LogLine))
            except msgspec.DecodeError as error:
                raise damaged(name, number, error) from None
    return entries


def _digest(suite: Suite) -> str:
    return digest(sorted(case.content_digest() for case in in_split(suite, "holdout")))
