"""Fixes what a run will do, and fingerprints what it does it to."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from evalkit.adapters.base import AdapterSpec
from evalkit.adapters.registry import is_live, settings_of
from evalkit.model.case import Case, Suite
from evalkit.model.digest import digest
from evalkit.model.run import Fingerprints, Planned, Policy, RunHeader
from evalkit.runner.execute import Job
from evalkit.store.tapes import is_taped
from evalkit.suite.config import Project
from evalkit.suite.files import TOOL_FOLDERS, expand, files_digest, source_files
from evalkit.suite.outside import named_places
from evalkit.suite.selection import Selection, in_split
from evalkit.system import git

_PARTS = {"cases": "the cases", "sources": "the sources", "adapter": "the adapter's settings"}


def plan_cases(cases: Sequence[Case], counts: Sequence[int]) -> list[Planned]:
    plan = []
    for case, trials in zip(cases, counts, strict=True):
        script = case.script_digest()
        plan.append(Planned(case, trials, case.content_digest(script), script))
    return plan


def fingerprints(
    project: Project, suite: Suite, split: str, adapter: AdapterSpec, plan: Sequence[Planned] = ()
) -> Fingerprints:
    """`plan` only saves hashing its cases twice."""
    known = {planned.case.id: planned.content for planned in plan}
    cases = [
        (case.id, known.get(case.id) or case.content_digest(), case.k, case.split, bool(case.skip))
        for case in in_split(suite, split)
    ]
    invariants = sorted(invariant.content_digest() for invariant in suite.invariants)
    sources = source_files(project)
    if not is_live(adapter.type):  # here the recordings are the agent
        for pattern in settings_of(adapter).folders:
            sources += expand(project.root, pattern)
    config = project.config
    judge = [config.adapters.get(config.judge)] if config.judge else []
    notation = [] if config.decimal_mark == "." else [config.decimal_mark]
    return Fingerprints(
        cases=digest([sorted(cases), invariants, *notation]),
        sources=files_digest(project, sources),
        adapter=digest([adapter.type, adapter.settings, *judge]),
    )


def what_changed(then: Fingerprints, now: Fingerprints) -> str:
    changed = (words for part, words in _PARTS.items() if getattr(then, part) != getattr(now, part))
    return " and ".join(changed)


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
        commit=current_commit(project),
        dirty=is_dirty(project),
        adapter=adapter.name,
        adapter_type=adapter.type,
        fingerprints=fingerprints(project, suite, split, adapter, plan),
        split=split,
        whole=len(plan) == len(in_split(suite, split)),
        k=selection.k,
        policy=Policy(msgspec.structs.asdict(config.min_pass_rate), config.max_error_rate),
        invariants=suite.invariants,
        may_be_pruned=True,
        revealed=selection.reveal,
        tape=job.tape.mode,
        is_tape_named=job.tape.is_named,
        is_agent_taped=job.tape.mode != "off" and is_taped(adapter),
    )


def current_commit(project: Project) -> str | None:
    return git.ask(project.root, "rev-parse", "--verify", "--quiet", "HEAD")


def is_dirty(project: Project, reports: Sequence[str] = ()) -> bool | None:
    """Whether the project differs from its commit. Of its reports, only those named count."""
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
