"""What the proof checks share: the dev cases, one scratch copy, one control and one budget."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from evalkit.adapters.base import Budget, Variant
from evalkit.core.cases import Case, Suite
from evalkit.core.errors import Refused
from evalkit.core.progress import Advancing, Watch
from evalkit.core.results import CheckResult
from evalkit.core.trials import Trial
from evalkit.core.wording import count
from evalkit.proof.sandbox.control import Control, control_runs, run_control
from evalkit.proof.sandbox.experiment import Experimenter
from evalkit.proof.sandbox.reusing import Estimate, Replies, can_reuse, gather_replies, live_price
from evalkit.proof.sandbox.sandbox import Sandbox
from evalkit.runner.execute import trial_counts
from evalkit.runner.job import Job
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.selection import in_split
from evalkit.system import cleanup

CheckInCopy = Callable[[str, Variant], CheckResult]
"""Runs the gate's check of this name in a scratch copy."""


def _no_gate(name: str, variant: Variant) -> CheckResult:
    return CheckResult("error", "the gate is not at hand")


class ProofSession:
    """The copy and the control are made when first needed. `edited` are the probes' files."""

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
        if "sandbox" in vars(self):
            self.sandbox.close()
        if self._recordings:
            shutil.rmtree(self._recordings, ignore_errors=True)
            cleanup.forget_folder(self._recordings)

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(self.project, self.job, self.editable, self.budget)

    @cached_property
    def control(self) -> Control:
        trial_counts(self.job, self.cases)
        if not (self.cases and can_reuse(self.job)):
            return self._live_control
        self._recordings = self._recordings or cleanup.new_folder()
        replies, failed = gather_replies(self.sandbox, self.cases, self._recordings)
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
        with self.watch("control", control_runs(self.sandbox) * len(cases)) as progress:
            return run_control(self.sandbox, cases, progress.advance, replies, failed)

    @property
    def may_go_live(self) -> bool:
        return self.budget.is_limited and self.job.tape.mode != "replay"

    def experimenter(self, *, patient: bool = False) -> Experimenter:
        live = (lambda: self._live_control) if self.control.replies and self.may_go_live else None
        return Experimenter(self.sandbox, self.control, patient=patient, live_control=live)

    def cost_to_settle(self, faults: int) -> Estimate | None:
        """What it would take to try so many faults that diverged with the real model."""
        if not faults or not (replies := self.control.replies):
            return None
        cases = [case for case in self.control.cases if not case.is_scripted]
        each = self.project.config.proof.rule.likely_trials(len(cases), is_steady=False)
        conversations = control_runs(self.sandbox) * len(cases) + faults * each
        return live_price(self.job, replies, cases, conversations)

    def watch_faults(self, noun: str, faults: int) -> AbstractContextManager[Advancing]:
        """The label says what they will cost, unless the agent is plainly local code."""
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
            advice = "choose one that reaches a sandbox, with --adapter"
            raise Refused([adapter.problem(f"{cause}; {advice}")])
