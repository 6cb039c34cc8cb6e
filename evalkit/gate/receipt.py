"""The receipt: what the last gate found, and for exactly which content."""

import json
import os
import re
import site
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from evalkit.checks import ratchet
from evalkit.core.errors import Refused
from evalkit.core.formats import digest
from evalkit.core.reasons import Colour, Reason
from evalkit.core.results import WAIVERS_FILE, BaseCommit, Finding, TapeMode
from evalkit.core.trials import Verdict
from evalkit.core.wording import listed, show
from evalkit.gate.registry import check_names
from evalkit.store import baseline
from evalkit.suite.config import Project
from evalkit.suite.files import (
    TOOL_FOLDERS,
    expand,
    file_digest,
    outside_files,
    relative_name,
    unignored_files,
)
from evalkit.suite.load import data_files
from evalkit.system import git
from evalkit.system.files import read_json, write_whole, writing
from evalkit.tapes.modes import FOLDER, tapes_in

FILE = "gate.json"
DECIDING_REPORTS = (baseline.FILE, ratchet.FILE, WAIVERS_FILE)
_FULL_HISTORY = "`git fetch --unshallow`, or `fetch-depth: 0` for GitHub's checkout"


def base_of(project: Project, ref: str | None) -> BaseCommit | None:
    """Returns the merge base with `ref`, or else with the configured base, if there is either."""
    setting = project.config.gate.base
    if ref is None and setting and setting.startswith(("HEAD", "@")):
        message = "a base that moves with each commit holds nothing; name a branch"
        raise Refused([project.file.problem(("gate", "base"), message)])
    ref = setting if ref is None else ref
    if ref is None:
        return None
    # Whoever is gated can commit to a local branch, so its upstream is the better witness.
    branch = f"refs/heads/{ref.removeprefix('refs/heads/')}"
    rows = git.ask(project.root, "for-each-ref", "--format=%(refname) %(upstream:short)", branch)
    upstream = dict(row.split(" ") for row in (rows or "").splitlines()).get(branch)
    if upstream and git.ask(project.root, "merge-base", upstream, "HEAD"):
        ref = upstream
    return BaseCommit(ref, _merge_base(project.root, ref))


def _merge_base(root: Path, ref: str) -> str:
    try:
        is_shallow = git.run(root, "rev-parse", "--is-shallow-repository").strip() == b"true"
    except (git.GitUnavailable, git.GitFailed) as error:
        raise Refused(f"a base needs a git repository: {error}") from None
    commit = git.ask(root, "rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        advice = f"fetch it ({_FULL_HISTORY})" if is_shallow else "correct it, or `git fetch` it"
        raise Refused(f"git knows no commit or branch {show(ref)}; {advice}")
    if found := git.ask(root, "merge-base", commit, "HEAD"):
        return found
    if is_shallow:
        raise Refused(f"this clone is too shallow to reach {ref}; deepen it with {_FULL_HISTORY}")
    raise Refused(f"{ref} and HEAD share no history; name the branch that this work started from")


class CheckOutcome(Struct, frozen=True):
    """One check in a receipt. A skipped one has its reason as `summary`.

    `command` shows more of it, and `idle` says that it had nothing to work on.
    """

    name: str
    verdict: Verdict
    summary: str
    findings: list[Finding] = []
    command: str = ""
    seconds: float = 0.0
    idle: bool = False


class Receipt(Struct, frozen=True, kw_only=True):
    """What a gate found. `whole` says that --only left no check out; `runs` maps splits to runs.

    `dirty` says that the content differed from `commit`, and is None if that is not known.
    `left_open` are the checks that it left out, and that last failed or errored on this content.
    """

    command: str = "gate"
    ok: bool
    colour: Colour
    reasons: list[str]
    reason_codes: list[str] = []
    whole: bool
    content: str
    environment: str = ""
    finished: str
    commit: str | None
    dirty: bool | None = None
    adapter: str | None = None
    tape: TapeMode = "off"
    checks: list[CheckOutcome]
    runs: dict[str, str] = {}
    base: BaseCommit | None = None
    exemptions: dict[str, int] = {}
    sandbox: str = ""
    left_open: dict[str, Verdict] = {}

    @property
    def on_tapes(self) -> str:
        """Returns the words that every account of this gate must add if it ran on tapes."""
        return "" if self.tape == "off" else f", with the model replayed from {FOLDER}/"


@contextmanager
def receipt_voided(project: Project) -> Iterator[None]:
    """Removes the last receipt as a gate starts, and puts it back if the gate is refused."""
    if project.root.is_relative_to(project.reports.resolve()):
        message = "reports must be a folder of its own, since the gate does not hash it"
        raise Refused([project.file.problem(("reports",), message)])
    path = project.reports / FILE
    with writing(path):
        last = path.read_bytes() if path.is_file() else None
        path.unlink(missing_ok=True)
    try:
        yield
    except Refused:
        if last is not None and not path.exists():
            write_whole(path, last)
        raise


def load_receipt(project: Project) -> Receipt | None:
    path = project.reports / FILE
    try:
        return read_json(path, Receipt, project.name_of(path))
    except FileNotFoundError:
        return None


def open_checks(project: Project) -> tuple[str, dict[str, Verdict]]:
    """Returns the last gate's content, and the checks that have not passed on it."""
    with suppress(Refused, OSError):  # a new gate replaces a damaged receipt
        if last := load_receipt(project):
            bad = {c.name: c.verdict for c in last.checks if c.verdict in ("fail", "error")}
            return last.content, last.left_open | bad
    return "", {}


def objection(
    project: Project, base: BaseCommit | None = None, with_waivers: bool = True
) -> Reason | None:
    """Says why the receipt does not vouch for the project as it is now, if it does not."""
    try:
        receipt = load_receipt(project)
    except Refused as refusal:
        return Reason.of("receipt_unreadable", problem=refusal)
    if receipt is None:
        return Reason.of("no_receipt")
    if not receipt.whole:
        return Reason.of("receipt_partial")
    if receipt.colour != "green":
        reasons = "; ".join(receipt.reasons)
        return Reason.of("receipt_not_green", colour=receipt.colour, reasons=reasons)
    if receipt.content != Content(project).hash:
        return Reason.of("receipt_outdated", finished=receipt.finished)
    if receipt.environment and receipt.environment != environment_digest(project):
        return Reason.of("receipt_other_environment")
    if not with_waivers and receipt.base and receipt.base.waivers:
        return Reason.of("receipt_waived", names=listed([w.id for w in receipt.base.waivers]))
    if base and not (receipt.base and receipt.base.commit == base.commit):
        return Reason.of("receipt_other_base", ref=base.ref)
    skipped = project.config.gate.skip
    due = [(name, "skip" if name in skipped else "pass") for name in check_names(project)]
    due += [("base", "pass")] if receipt.base else []
    if [(check.name, check.verdict) for check in receipt.checks] != due or receipt.reasons:
        return Reason.of("receipt_unfounded")
    return None


def environment_digest(project: Project) -> str:
    """Returns one digest of the `.env` files, the adapters' variables and the packages' versions.

    It holds no absolute path, so that it is the same in another checkout.
    """
    root, adapters = project.root, project.config.adapters
    top = Path(git.ask(root, "rev-parse", "--show-toplevel") or root).resolve()
    folders = {root, *(folder for folder in root.parents if folder.is_relative_to(top))}
    inner = {(root / name).parent for name in unignored_files(root)} - {project.reports}
    files = {
        os.path.relpath(file, root): file_digest(file)
        for folder in folders | inner
        for file in folder.glob(".env*")
        if file.is_file()
    }
    written = json.dumps(adapters, default=str)
    names = set(re.findall(r"\$\{(\w+)\}", written))
    names.update(re.findall(r'"\w+_env": "(\w+)"', written))
    variables = [(name, ascii(os.environ.get(name))) for name in sorted(names)]
    venvs = [root / name for name in re.findall(r'"([^"]*)/bin/python[\d.]*"', written)]
    venvs += [folder / name for folder in folders for name in (".venv", "venv")]
    sites = [*map(Path, site.getsitepackages()), Path(site.getusersitepackages())]
    sites += [found for venv in venvs for found in venv.glob("lib/*/site-packages")]
    packages = {found.name for folder in sites for found in folder.glob("*.dist-info")}
    for modules in (folder / "node_modules" for folder in folders):
        for file in (*modules.glob("*/package.json"), *modules.glob("@*/*/package.json")):
            with suppress(OSError, ValueError, LookupError, TypeError):
                version = json.loads(file.read_bytes())["version"]
                packages.add(f"{file.parent.relative_to(modules)} {version}")
    return digest(ascii([sorted(files.items()), variables, sorted(packages)]), 64)


class Content:
    """The hash of the project's files, and the names of those that were seen to change since."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._digests: dict[tuple[int, ...], str] = {}
        self._first = self._read()
        self.changed: set[str] = set()
        self.hash = digest(sorted((os.fsencode(n), about) for n, about in self._first.items()), 64)

    def look_again(self) -> None:
        first, now = self._first, self._read()
        self.changed |= {name for name in first | now if first.get(name) != now.get(name)}

    def _read(self) -> dict[str, str]:
        """Describes each file. One that decides a verdict counts even if git ignores it."""
        project = self._project
        root, config = project.root, project.config
        reports = Path(os.path.normpath(project.reports))
        names = (name for name in unignored_files(root) if TOOL_FOLDERS.isdisjoint(name.split("/")))
        files = {root / name for name in (*names, project.file.name)}
        files.update(data_files(root / config.cases), data_files(root / config.probes))
        files.update(tapes_in(root) if config.gate.tape == "replay" else ())
        sources = {file for pattern in config.sources for file in expand(root, pattern)}
        files.update(file for file in sources if file.is_relative_to(root))
        files = {file for file in files if not file.is_relative_to(reports)}
        files.update(reports / name for name in DECIDING_REPORTS)
        named = {project.name_of(file): file for file in files}
        if outside := outside_files(project):
            outside -= {Path(os.path.realpath(file)) for file in files}
        outside.update(f for f in sources - files if not f.is_relative_to(reports))
        named |= {relative_name(project, file): file for file in outside}
        return {name: self._describe(f) for name, f in named.items() if os.path.lexists(f)}

    def _describe(self, file: Path) -> str:
        link = ascii(os.readlink(file)) if file.is_symlink() else ""
        if not file.is_file():
            return link
        about = file.stat()
        # A program can put the modification time back, but not the change time.
        stamp = (about.st_dev, about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns)
        if stamp not in self._digests:
            self._digests[stamp] = file_digest(file)
        return f"{link} {bool(about.st_mode & 0o100)} {self._digests[stamp]}"
