"""Brings what earlier releases stored up to date. Every such rule lives here."""

from pathlib import Path

import msgspec

from evalkit.core.formats import HOLDOUT_MARK, digest
from evalkit.core.results import WAIVERS_FILE, RunHeader
from evalkit.core.trials import Trial
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project
from evalkit.system.files import write_whole


def let_git_see_waivers(reports: Path) -> None:
    """Adds the waivers' file to a reports folder's .gitignore, if that would hide it."""
    path, rule = reports / ".gitignore", f"!{WAIVERS_FILE}".encode()
    rules = path.read_bytes() if path.is_file() else b""
    if b"*" in rules.split() and rule not in rules.split():
        write_whole(path, rules.rstrip(b"\n") + b"\n" + rule + b"\n")


def current_debt(project: Project, file: str, content: str) -> str:
    """Returns the digest of a debt that is a holdout line, which old ratchets hold as text."""
    path = project.root / file
    if path.is_file() and is_sealed(project, path):
        for number, line in enumerate(path.read_text(errors="replace").splitlines(), 1):
            if line.strip() == content and is_sealed(project, path, number):
                return digest(content)
    return content


def was_filtered(header: RunHeader, trial: Trial) -> bool:
    """Says whether an old run stored this trial with some of its text replaced by `[holdout]`."""
    return not header.is_verbatim and HOLDOUT_MARK.encode() in msgspec.json.encode(trial.exchanges)
