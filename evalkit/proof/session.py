"""What the proof checks share: the dev cases, one scratch copy, one control and one budget."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from evalkit.adapters.base import Budget, Variant
from evalkit.adapters.registry import adapter_class, settings_of
from evalkit.model.case import Suite
from evalkit.model.check import CheckResult
from evalkit.model.errors import Refused
from evalkit.model.watch import Advancing, Watch
from evalkit.model.wording import count
from evalkit.proof.sandbox.control import Control, control_runs, run_control
from evalkit.proof.sandbox.sandbox import Sandbox
from evalkit.runner.execute import Job, trial_counts
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.selection import in_split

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

    def close(self) -> None:
        if "sandbox" in vars(self):
            self.sandbox.close()

    @cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox(self.project, self.job, self.editable, self.budget)

    @cached_property
    def control(self) -> Control:
        trial_counts(self.job, self.cases)
        with self.watch("control", control_runs(self.sandbox) * len(self.cases)) as progress:
            return run_control(self.sandbox, self.cases, progress.advance)

    def watch_faults(self, noun: str, faults: int) -> AbstractContextManager[Advancing]:
        """The label says what they will cost, unless the agent is plainly local code."""
        control, trials = self.control, self.control.trials.values()
        is_model = adapter_class(self.job.adapter.type).is_model or bool(self.job.judge)
        if (
            is_model
            or not (control.is_quick and control.is_steady)
            or any(t.tokens for t in trials)
        ):
            each = sum(trial.calls for trial in trials) / max(1, len(trials))
            conversations = self.project.config.proof.rule.likely_trials(
                len(trials), control.is_steady
            )
            noun += f" (about {count(round(faults * conversations * each), 'call')})"
        return self.watch(noun, faults)

    @property
    def has_real_effects(self) -> bool:
        return bool(settings_of(self.job.adapter).real_effects)

    def refuse_real_effects(self, what: str) -> None:
        adapter = self.job.adapter
        if self.has_real_effects:
            raise Refused.at(
                adapter.file,
                adapter.line,
                f"adapter {adapter.name} has real_effects, and {what} break guards on purpose; "
                "choose one that reaches a sandbox, with --adapter",
            )
