"""The record of how often the holdout was scored and revealed. It is made to be committed."""

import os
from datetime import UTC, datetime
from io import FileIO
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from evalkit.model.case import Suite
from evalkit.model.digest import digest
from evalkit.model.results import HoldoutUse
from evalkit.store.files import (
    FORMAT,
    append_whole,
    check_format,
    damaged,
    prepare_reports,
    require_room,
)
from evalkit.suite.config import Project
from evalkit.suite.selection import in_split
from evalkit.syntax.text_files import read_text
from evalkit.system.writing import writing

FILE = "holdout-log.jsonl"
_PENDING = "holdout-log.pending.jsonl"
"""pre-commit fails a hook that changes a tracked file, so a hook's entries wait here."""


class _Entry(Struct, frozen=True):
    """`holdout` is a digest of all holdout cases. A reveal may be a run too."""

    format: int
    at: str
    event: Literal["run", "reveal"]
    scored: bool
    holdout: str
    commit: str | None


def record(
    project: Project, suite: Suite | None, commit: str | None, *, scored: bool, revealed: bool
) -> None:
    """`suite` is None if it does not load."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    entry = _Entry(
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


def _append(path: Path, lines: bytes) -> None:
    lacks_ending = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    with writing(path), FileIO(path, "a") as stream:
        append_whole(stream, b"\n" + lines if lacks_ending else lines)


def require_usable(project: Project) -> None:
    """Fail before anything runs if the log is damaged, or could not take another line."""
    _entries(project)
    path = project.reports / FILE
    if path.exists():
        with writing(path):
            FileIO(path, "a").close()
    else:
        require_room(project, FILE)


def usage(project: Project, suite: Suite) -> HoldoutUse:
    every = _entries(project)
    current = _digest(suite)
    own = [entry for entry in every if entry.holdout == current]
    return HoldoutUse(
        scored=sum(entry.scored for entry in own),
        revealed=sum(entry.event == "reveal" for entry in own),
        earlier=len(every) - len(own),
    )


def _entries(project: Project) -> list[_Entry]:
    return [entry for name in (FILE, _PENDING) for entry in _read(project, project.reports / name)]


def _read(project: Project, path: Path) -> list[_Entry]:
    name = project.name_of(path)
    entries = []
    for number, line in enumerate(read_text(path, name).split("\n") if path.exists() else (), 1):
        if line.strip():
            check_format(line.encode(), name, number)
            try:
                entries.append(msgspec.json.decode(line, type=_Entry))
            except msgspec.DecodeError as error:
                raise damaged(name, number, error) from None
    return entries


def _digest(suite: Suite) -> str:
    return digest(sorted(case.content_digest() for case in in_split(suite, "holdout")))
