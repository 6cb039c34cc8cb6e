"""Plans a run, and takes the fingerprints that tell later whether the project has changed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from evalkit.adapters.environment import VARIABLE
from evalkit.adapters.registry import AdapterSpec
from evalkit.core import secrets
from evalkit.core.cases import Case, Suite
from evalkit.core.formats import digest
from evalkit.core.results import Fingerprints, Planned, Policy, RunHeader
from evalkit.core.wording import clip
from evalkit.runner.job import Job
from evalkit.runner.sandboxing import is_replayed
from evalkit.suite.config import Project
from evalkit.suite.files import (
    TOOL_FOLDERS,
    expand,
    file_digest,
    files_digest,
    is_code,
    named_places,
    source_files,
    unignored_files,
)
from evalkit.suite.selection import Selection, in_split
from evalkit.system import git
from evalkit.system.sandbox import why_unavailable
from evalkit.tapes.modes import tapes_in

_PARTS = {"cases": "the cases", "sources": "the sources", "adapter": "the adapter's settings"}
_LARGE_FILE = 4 << 20
_CLOCK_TICK = 0.01  # files are stamped by a coarser clock
_OWN_REPORT = re.compile(
    rb'<!-- format: \d+ -->\n# Prompts|\{\s*"format": ?\d+,\s*"prompts"|<\?xml[^>]*>\s*<testsuites'
)


def plan_cases(cases: Sequence[Case], counts: Sequence[int]) -> list[Planned]:
    plan = []
    for case, trials in zip(cases, counts, strict=True):
        script = case.script_digest()
        plan.append(Planned(case, trials, case.content_digest(script), script))
    return plan


def fingerprints(
    project: Project, suite: Suite, split: str, adapter: AdapterSpec, plan: Sequence[Planned] = ()
) -> Fingerprints:
    """Hashes the cases, the sources and the adapter. `plan` only saves hashing cases twice."""
    known = {planned.case.id: planned.content for planned in plan}
    cases = [
        (case.id, known.get(case.id) or case.content_digest(), case.k, case.split, bool(case.skip))
        for case in in_split(suite, split)
    ]
    invariants = sorted(invariant.content_digest() for invariant in suite.invariants)
    sources = source_files(project)
    if not adapter.kind.is_live:  # here the recordings are the agent
        for pattern in adapter.settings.folders:
            sources += expand(project.root, pattern)
    config = project.config
    judge = [config.adapters.get(config.judge)] if config.judge else []
    notation = [] if config.decimal_mark == "." else [config.decimal_mark]
    variables = secrets.digests(VARIABLE.findall(str([adapter.table, judge])))
    return Fingerprints(
        cases=digest([sorted(cases), invariants, *notation]),
        sources=files_digest(project, sources),
        adapter=digest([adapter.type, adapter.table, *judge, *variables.items()]),
    )


def what_changed(then: Fingerprints, now: Fingerprints) -> str:
    changed = (words for part, words in _PARTS.items() if getattr(then, part) != getattr(now, part))
    return " and ".join(changed)


def uncommitted_files(project: Project, commit: str | None) -> dict[str, str]:
    """Hashes the files that differ from the commit, but for cases and what runs write."""
    root, found = project.root, {}
    apart, tapes = (project.reports, root / project.config.cases), set(tapes_in(root))
    edited: list[str] = []
    if commit and git.ask(root, "ls-tree", commit):
        flags = ("-z", "--name-only", "--no-renames", "--relative")
        edited = git.entries(root, "diff", *flags, commit, "--")
        names = edited + git.entries(root, "ls-files", "-z", "--others", "--exclude-standard")
    else:
        names = unignored_files(root)
    for at, name in enumerate(names):
        file = root / name
        is_output = file.suffix == ".log" or file in tapes or TOOL_FOLDERS & {*name.split("/")}
        if is_output or any(map(file.is_relative_to, apart)):
            continue
        if at < len(edited):
            found[name.encode(errors="replace").decode()] = "gone or empty"
        with suppress(OSError):  # such as a link to nothing
            if size := (about := file.stat()).st_size:
                is_large = size > _LARGE_FILE  # reading it would slow every run
                stamp = f"{size} {about.st_mtime_ns}" if is_large else file_digest(file)[:16]
                found[name.encode(errors="replace").decode()] = stamp
    return found


def changed_files(project: Project, header: RunHeader, ended: float) -> str:
    """Names the files that changed since a run began, less those that look like its output."""
    then, now = header.files, uncommitted_files(project, header.commit)
    known = set(then)
    if header.commit:
        known.update(git.entries(project.root, "ls-tree", "-rz", "--name-only", header.commit))
    types = {Path(name).suffix for name in known} - {""}
    names = (name for name in sorted(then | now) if then.get(name) != now.get(name))
    names = (name for name in names if name in known or Path(name).suffix in types)
    began = datetime.fromisoformat(header.started).timestamp()
    return clip(", ".join(n for n in names if not _is_output(project.root / n, began, ended)))


def _is_output(file: Path, began: float, ended: float) -> bool:
    """Says whether a file is data written while the run went on, or a corpus or JUnit report."""
    with suppress(OSError), file.open("rb") as stream:
        is_meanwhile = began - _CLOCK_TICK <= file.stat().st_mtime <= ended and not is_code(file)
        return is_meanwhile or bool(_OWN_REPORT.match(stream.read(200)))
    return False


def describe_run(
    project: Project,
    suite: Suite,
    job: Job,
    plan: Sequence[Planned],
    selection: Selection,
) -> RunHeader:
    config, split, adapter = project.config, selection.split, job.adapter
    return RunHeader(
        started=datetime.now(UTC).isoformat(timespec="microseconds"),
        commit=git.head_commit(project.root),
        dirty=is_dirty(project),
        adapter=adapter.name,
        adapter_type=adapter.type,
        fingerprints=fingerprints(project, suite, split, adapter, plan),
        split=split,
        whole=len(plan) == len(in_split(suite, split)),
        k=selection.k,
        policy=Policy(msgspec.structs.asdict(config.min_pass_rate), config.max_error_rate),
        invariants=suite.invariants,
        is_verbatim=True,
        files=uncommitted_files(project, "HEAD"),
        revealed=selection.reveal,
        tape=job.tape.mode,
        is_tape_named=job.tape.is_named,
        is_agent_taped=job.tape.mode != "off" and adapter.can_be_taped,
        sandbox=sandbox_note(project, job),
    )


def sandbox_note(project: Project, job: Job | None) -> str:
    """Returns the words that every output adds if the agent or a check has no sandbox."""
    tables = {f"check {each.get('name')}": each for each in project.config.gate.check}
    if job:
        tables = {f"adapter {job.adapter.name}": job.adapter.table, **tables}
    off = [name for name, table in tables.items() if table.get("sandbox") is False]
    notes = [f"off for {', '.join(off)} (sandbox = false)"] if off else []
    is_due = job and is_replayed(job) and job.adapter.table.get("sandbox") is not False
    if is_due and (cause := why_unavailable()):
        notes.append(f"the replay ran behind the proxy alone ({cause})")
    return "; ".join(notes)


def is_dirty(project: Project, reports: Sequence[str] = ()) -> bool | None:
    """Says whether the project differs from its commit. Of its reports, only those named count."""
    root, folder = project.root, project.reports.resolve()
    top = git.ask(root, "rev-parse", "--show-toplevel")
    if top is None:
        return None
    reaches_out = not all(place.is_relative_to(root) for place in named_places(project))
    words = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    listed = git.ask(root, "status", *words, "--", ":/" if reaches_out else ".")
    if listed is None:
        return None
    names = (entry[3:] for entry in listed.split("\0")[:-1])
    changed = (Path(top, name) for name in names if TOOL_FOLDERS.isdisjoint(name.split("/")))
    if any(not file.is_relative_to(folder) or file.name in reports for file in changed):
        return True
    # A project that git ignores is in no commit, though git sees no change.
    return not git.ask(root, "ls-files", "--", project.file.name)
