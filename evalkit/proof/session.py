"""What the proof checks share: the dev cases, one scratch copy, one control and one budget."""

import queue
import shutil
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import psutil

from evalkit.adapters.base import Budget, Variant
from evalkit.core.cases import Case, Suite
from evalkit.core.errors import Refused
from evalkit.core.progress import Advancing, Watch
from evalkit.core.results import CheckResult
from evalkit.core.trials import Trial
from evalkit.core.wording import count
from evalkit.proof.control import (
    Control,
    Estimate,
    Replies,
    can_reuse,
    control_runs,
    gather_replies,
    live_price,
    run_control,
)
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.experiment import Experimenter
from evalkit.runner.execute import trial_counts
from evalkit.runner.job import Job
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.selection import in_split
from evalkit.system import cleanup
from evalkit.system.cleanup import COPY_VARIABLE
from evalkit.system.threads import map_unordered, usable_cores

CheckInCopy = Callable[[str, Variant], CheckResult]
"""Runs the gate's check of this name in a scratch copy."""
T = TypeVar("T")
R = TypeVar("R")
_POLL_SECONDS = 0.05
_POLLS = 200


class _Stopped(Exception):
    pass


class _StoppableCopy(ProjectCopy):
    is_stopped = False

    def planted(self, patch: Patch) -> AbstractContextManager[Variant]:  # type: ignore[override]
        if self.is_stopped:
            raise _Stopped
        return super().planted(patch)


def _no_gate(name: str, variant: Variant) -> CheckResult:
    return CheckResult("error", "the gate is not at hand")


class ProofSession:
    """Makes the scratch copy and the control when they are first needed.

    `edited` are the files that probes edit.
    """

    def __init__(
        self,
        project: Project,
        suite: Suite,
        job: Job,
        watch: Watch,
        edited: Sequence[str] = (),
        budget: Budget | None = None,
        check_in_copy: CheckInCopy = _no_gate,
    ) -> None:
        self.project, self.suite, self.job, self.watch = project, suite, job, watch
        self.cases = [case for case in in_split(suite, "dev") if not case.skip]
        self.budget = budget or Budget(job.max_calls, job.max_cost)
        self.editable = [*map(project.name_of, source_files(project)), *edited]
        self.check_in_copy = check_in_copy
        self.check_controls: dict[str, list[CheckResult]] = {}
        self._recordings: Path | None = None

    def close(self) -> None:
        if "copy" in vars(self):
            self.copy.close()
        if self._recordings:
            shutil.rmtree(self._recordings, ignore_errors=True)
            cleanup.forget_folder(self._recordings)

    @cached_property
    def copy(self) -> ProjectCopy:
        return ProjectCopy(self.project, self.job, self.editable, self.budget)

    @cached_property
    def control(self) -> Control:
        trial_counts(self.job, self.cases)
        if not (self.cases and can_reuse(self.job)):
            return self._live_control
        self._recordings = self._recordings or cleanup.new_folder()
        replies, failed = gather_replies(self.copy, self.cases, self._recordings)
        control = self._control_of(
            [c for c in self.cases if c.id in replies.numbers], replies, failed
        )
        return self._live_control if control.has_diverged and self.may_go_live else control

    @cached_property
    def _live_control(self) -> Control:
        return self._control_of(self.cases)

    def _control_of(
        self, cases: Sequence[Case], replies: Replies | None = None, failed: Sequence[Trial] = ()
    ) -> Control:
        with self.watch("control", control_runs(self.copy) * len(cases)) as progress:
            return run_control(self.copy, cases, progress.advance, replies, failed)

    @property
    def may_go_live(self) -> bool:
        return self.budget.is_limited and self.job.tape.mode != "replay"

    def experimenter(self, *, patient: bool = False) -> Experimenter:
        live = (lambda: self._live_control) if self.control.replies and self.may_go_live else None
        return Experimenter(self.copy, self.control, patient=patient, live_control=live)

    def cost_to_settle(self, faults: int) -> Estimate | None:
        """Estimates the cost of trying so many faults with the real model."""
        if not faults or not (replies := self.control.replies):
            return None
        cases = [case for case in self.control.cases if not case.is_scripted]
        each = self.project.config.proof.rule.likely_trials(len(cases), is_steady=False)
        conversations = control_runs(self.copy) * len(cases) + faults * each
        return live_price(self.job, replies, cases, conversations)

    def watch_faults(self, noun: str, faults: int) -> AbstractContextManager[Advancing]:
        """Starts a progress display, labelled with the likely number of model calls."""
        control, trials = self.control, self.control.trials.values()
        is_model = self.job.adapter.kind.is_model or bool(self.job.judge)
        is_local = control.is_quick and control.is_steady and not any(t.tokens for t in trials)
        if self.may_go_live if control.replies else is_model or not is_local:
            calls = sum(
                trial.calls + (trial.bill.replayed if trial.bill else 0) for trial in trials
            )
            each = calls / max(1, len(trials))
            rule = self.project.config.proof.rule
            conversations = rule.likely_trials(len(trials), control.is_steady)
            likely = count(round(faults * conversations * each), "call")
            noun += f" ({'up to' if control.replies else 'about'} {likely})"
        return self.watch(noun, faults)

    @property
    def has_real_effects(self) -> bool:
        return bool(self.job.adapter.settings.real_effects)

    def refuse_real_effects(self, what: str) -> None:
        adapter = self.job.adapter
        if self.has_real_effects:
            cause = f"adapter {adapter.name} has real_effects, and {what} break guards on purpose"
            advice = "choose one that reaches nothing real, with --adapter"
            raise Refused([adapter.problem(f"{cause}; {advice}")])


class CopyPool:
    """One scratch copy for each thread, so that faults can be tried side by side."""

    def __init__(self, session: ProofSession, faults: int) -> None:
        self.width = max(1, min(session.job.concurrency, usable_cores(), faults))
        self._session = session
        self._all: list[_StoppableCopy] = []
        self._idle: queue.SimpleQueue[_StoppableCopy] = queue.SimpleQueue()
        self._busy = 0
        self._changed = threading.Condition()

    def map(self, work: Callable[[ProjectCopy, T], R], items: Iterable[T]) -> Generator[R]:
        """Does the work for each item in a free copy, and yields results as they finish."""
        session = self._session
        while len(self._all) < self.width:
            self._all.append(
                _StoppableCopy(session.project, session.job, session.editable, session.budget)
            )
            self._idle.put(self._all[-1])

        def in_a_copy(item: T) -> R:
            copy = self._idle.get()
            with self._changed:
                self._busy += 1
            try:
                return work(copy, item)
            finally:
                self._idle.put(copy)
                with self._changed:
                    self._busy -= 1
                    self._changed.notify()

        with closing(map_unordered(in_a_copy, items, self.width)) as results:
            yield from results

    def narrow_unless(self, is_green: Callable[[ProjectCopy], bool]) -> None:
        """Falls back to one copy if the tests fail side by side, as when they share a port."""
        if self.width > 1 and not all([*self.map(lambda c, _: is_green(c), range(self.width))]):
            self.width = 1

    def close(self) -> None:
        """Ends the commands that still run, as after Ctrl-C, and then removes the copies."""
        for copy in self._all:
            copy.is_stopped = True
        with self._changed:
            for _ in range(_POLLS):
                if not self._busy:
                    break
                self._end_commands()
                self._changed.wait(_POLL_SECONDS)
        for copy in self._all:
            copy.close()

    def _end_commands(self) -> None:
        homes = {copy.env[COPY_VARIABLE] for copy in self._all}
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if child.environ().get(COPY_VARIABLE) in homes:
                    child.kill()
