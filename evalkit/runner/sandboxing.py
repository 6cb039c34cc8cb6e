"""Decides when the agent runs in a sandbox: whenever evalkit supplies or alters something."""

import functools
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from evalkit.adapters.registry import BUILT_IN, AdapterSpec
from evalkit.core.cases import Case
from evalkit.core.errors import Problem, Refused
from evalkit.runner.job import Job
from evalkit.suite.config import load_project
from evalkit.system.cleanup import COPY_VARIABLE
from evalkit.system.sandbox import Sandbox, why_unavailable

_SAVED_BY_AUDIT = re.compile(r"Found in .*: it broke ", re.DOTALL)


def is_made_up(case: Case) -> bool:
    """Says whether a case is scripted, or was saved by `audit`."""
    return case.is_scripted or bool(_SAVED_BY_AUDIT.match(case.origin))


def refuse_real_effects(adapter: AdapterSpec, cases: Sequence[Case]) -> None:
    if adapter.table.get("real_effects"):
        message = (
            f"adapter {adapter.name} has real_effects, and a case that is scripted or saved by "
            "audit provokes harm on purpose; run it on an adapter without them, or skip it"
        )
        if made_up := [case for case in cases if is_made_up(case) and not case.skip]:
            raise Refused(Problem(case.file, case.line, message) for case in made_up)


def needs_copy(job: Job, case: Case) -> bool:
    is_wanted = is_made_up(case) or bool(case.workspace) or job.adapter.type == "cli"
    return is_wanted and COPY_VARIABLE not in job.variant.env and _has_sandbox(job.adapter)


@contextmanager
def in_a_copy(job: Job) -> Iterator[Job]:
    """Gives the job as it runs in a scratch copy of its project."""
    from evalkit.adapters.python.workers import stop_fork_servers
    from evalkit.scratch.copy import Scratch, copy_environment

    project = load_project(Path(job.variant.root))  # under `gate --base`, job.root is the base's
    with closing(Scratch(project)) as scratch:
        inherited = os.environ | getattr(job.adapter.settings, "env", {}) | job.variant.env
        env = job.variant.env | copy_environment(project.root, scratch, (), inherited)
        try:
            yield replace(job, variant=replace(job.variant, root=str(scratch.root), env=env))
        finally:
            stop_fork_servers(str(scratch.home))


def sandbox_for(job: Job) -> Sandbox | None:
    """Returns the sandbox of a job in a scratch copy, or of a replay. It refuses if none works."""
    adapter, copy = job.adapter, job.variant.env.get(COPY_VARIABLE)
    if not (copy or is_replayed(job)) or not _has_sandbox(adapter):
        return None
    if job.in_process:
        raise cannot_sandbox(adapter, "an agent in evalkit's own process cannot be sandboxed")
    if adapter.type not in BUILT_IN:
        raise cannot_sandbox(adapter, f"an adapter of type {adapter.type} cannot be sandboxed")
    # A check in a copy takes that copy for its project, but `paths` start from the original.
    root = job.variant.root
    sandbox = adapter.sandbox(root.removeprefix(copy or ""), copy or root)
    assert sandbox
    if not (cause := why_unavailable()):
        return sandbox
    if copy:
        raise cannot_sandbox(adapter, f"the sandbox does not work here ({cause})")
    warn_once(f"the replay runs behind the proxy alone, with no sandbox ({cause})")
    return replace(sandbox, is_enforced=False)


def is_replayed(job: Job) -> bool:
    return job.tape.mode == "replay" and job.adapter.has_tap


def cannot_sandbox(adapter: AdapterSpec, cause: str) -> Refused:
    advice = f"to let its tools act for real, set sandbox = false on adapter {adapter.name}"
    return Refused([adapter.problem(f"{cause}; {advice}")])


def _has_sandbox(adapter: AdapterSpec) -> bool:
    """Says whether the sandbox is on, for an adapter that runs the agent's code on this machine."""
    kind = adapter.kind
    is_bare_model = kind.is_model and adapter.type in BUILT_IN
    runs_code = kind.is_live and not (kind.is_free or is_bare_model or adapter.is_hosted)
    return runs_code and adapter.table.get("sandbox") is not False


@functools.cache
def warn_once(message: str) -> None:
    logging.getLogger("evalkit").warning(message)
