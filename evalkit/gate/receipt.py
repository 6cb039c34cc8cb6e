"""The receipt: what the last gate found, and for exactly which content."""

import hashlib
import os
from pathlib import Path

from msgspec import Struct

from evalkit.model.check import Finding
from evalkit.model.digest import digest
from evalkit.model.errors import Refused
from evalkit.model.results import Colour
from evalkit.model.trial import Verdict
from evalkit.rules import ratchet
from evalkit.runner import baseline
from evalkit.runner.stored import read_json
from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS, source_files, unignored_files
from evalkit.suite.load import data_files

FILE = "gate.json"


class Outcome(Struct, frozen=True):
    """One check. A skipped one has its reason as `summary`; `command` shows more."""

    name: str
    verdict: Verdict
    summary: str
    findings: list[Finding] = []
    command: str = ""
    seconds: float = 0.0


class Receipt(Struct, frozen=True, kw_only=True):
    """`whole` says that no check was left out by --only. `runs` maps splits to stored runs."""

    colour: Colour
    reasons: list[str]
    whole: bool
    content: str
    finished: str
    commit: str | None
    checks: list[Outcome]
    runs: dict[str, str] = {}


def void_receipt(project: Project) -> None:
    if project.root.is_relative_to(project.reports.resolve()):
        message = "reports must be a folder of its own, since the gate does not hash it"
        raise Refused([project.file.problem(("reports",), message)])
    (project.reports / FILE).unlink(missing_ok=True)


def load_receipt(project: Project) -> Receipt | None:
    path = project.reports / FILE
    return read_json(path, Receipt, project.name_of(path)) if path.exists() else None


def objection(project: Project) -> str:
    """Why the receipt does not vouch for the project as it is now, or "" if it does."""
    try:
        receipt = load_receipt(project)
        if receipt is None:
            return "there is no receipt: no gate has finished here since the last one began"
        if not receipt.whole:
            return "the last gate ran only some of the checks"
        if receipt.colour != "green":
            return f"the last gate was {receipt.colour}: {'; '.join(receipt.reasons)}"
        is_same = receipt.content == content_hash(content_of(project))
    except Refused as refusal:
        return str(refusal)
    return "" if is_same else f"the content changed since the gate passed, at {receipt.finished}"


def content_of(project: Project) -> dict[str, str]:
    """A digest for each file. What decides a verdict counts even if git ignores it."""
    root, config, reports = project.root, project.config, Path(os.path.normpath(project.reports))
    files = {
        root / name for name in unignored_files(root) if TOOL_FOLDERS.isdisjoint(name.split("/"))
    }
    files.update(data_files(root / config.cases), data_files(root / config.probes))
    files.update(source_files(project), [root / project.file.name])
    files = {file for file in files if not file.is_relative_to(reports)}
    files.update(reports / name for name in (baseline.FILE, ratchet.FILE))
    return {project.name_of(file): _describe(file) for file in files if os.path.lexists(file)}


def content_hash(content: dict[str, str]) -> str:
    return digest(sorted((os.fsencode(name), about) for name, about in content.items()), 64)


def _describe(file: Path) -> str:
    link = ascii(os.readlink(file)) if file.is_symlink() else ""
    if not file.is_file():
        return link
    with file.open("rb") as stream:
        is_program = bool(os.fstat(stream.fileno()).st_mode & 0o100)
        return f"{link} {is_program} {hashlib.file_digest(stream, 'sha256').hexdigest()}"
