"""Gives a trial its own working folder, and observes the files in it after each turn."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from evalkit.core.cases import Case
from evalkit.core.errors import AgentError, Problem, Refused
from evalkit.core.formats import digest
from evalkit.core.trials import Observation, mark_unseen
from evalkit.runner.job import Job
from evalkit.scratch.workspace import MAX_TEXT, Fixture, text_of
from evalkit.system import cleanup
from evalkit.system.sandbox import Sandbox, temporary_folder

_LOCK = threading.Lock()


class Workspace:
    """One trial's copy of a fixture."""

    def __init__(self, job: Job, case: Case, fixture: Fixture, folder: Path) -> None:
        self._job, self._fixture, self.folder = job, fixture, folder
        claims = [*case.all_assertions(), *(a for each in job.invariants for a in each.assertions)]
        self._commands = {digest(a.spec): a.spec for a in claims if a.kind == "verify"}
        words = repr([[(a.path, a.spec) for a in claims], [i.when for i in job.invariants]])
        self._named = [name for name in fixture.files if name in words]
        self._globs = [a.path or a.spec for a in claims if a.kind in ("files", "forbid_change")]

    def observe(self, observation: Observation) -> None:
        try:
            changes = self._fixture.changes_in(self.folder, self._globs)
            verified = {key: self._verify(spec) for key, spec in self._commands.items()}
        except OSError as error:
            raise AgentError(f"its workspace cannot be read: {error}") from None
        shown = {name: self._fixture.files[name] for name in self._named} | changes
        diff = _printable(self._fixture.diff(changes))
        observation["changed"] = list(map(_printable, changes))
        observation["files"] = {_printable(n): text_of(file) for n, file in shown.items() if file}
        observation["diff"] = diff[:MAX_TEXT]
        if len(diff) > MAX_TEXT:
            mark_unseen(observation, f"it is cut at {MAX_TEXT:,} characters", "diff")
        if verified:
            observation["verified"] = verified

    def _verify(self, spec: dict[str, Any]) -> dict[str, Any]:
        from evalkit.tap.forward import run_sandboxed

        job = self._job
        # The copy is out of the reach of anything that the agent left running.
        with cleanup.temporary(cleanup.new_folder()) as copy:
            self._fixture.copy_restored(self.folder, copy, spec["restore"])
            table = f"adapters.{job.adapter.name}.sandbox"
            sandbox = Sandbox.of(job.adapter.settings.sandbox, job.root, copy, table)
            seconds = job.grading_timeout or job.timeout
            done = run_sandboxed(spec["run"], copy, {"PWD": str(copy)}, seconds, sandbox)
        if done.succeeded:
            return {"passed": True}
        said = "\n".join([done.describe(), *done.refused]).replace(str(copy), ".")
        has_run = (done.status is not None or done.timed_out) and not done.refused
        return {"passed": False if has_run else None, "said": said}


@contextmanager
def workspace_for(
    job: Job, case: Case, fixtures: dict[object, Fixture], stack: ExitStack
) -> Iterator[Workspace]:
    """Gives a fresh workspace. A fixture is read once, and kept until the stack closes."""
    # Agents tell their model where they work, and a tape allows for a UUID that differs.
    with cleanup.temporary(Path(temporary_folder(), str(uuid.uuid4()))) as folder:
        try:
            with _LOCK:
                if (key := (case.workspace, case.workspace_files)) not in fixtures:
                    home = stack.enter_context(cleanup.temporary(cleanup.new_folder()))
                    source = Path(job.root, case.workspace)
                    fixtures[key] = Fixture(source, home, case.workspace_files)
            fixtures[key].copy_to(folder)
        except OSError as error:
            message = f"the workspace cannot be copied: {error}"
            problem = Problem(case.file, case.line, message)
            raise Refused([problem]) from None
        yield Workspace(job, case, fixtures[key], folder)


def _printable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")
