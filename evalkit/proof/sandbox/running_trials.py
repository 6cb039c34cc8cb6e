"""Confirms a fault without starting the agent again, for one that can run beside itself."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from evalkit.core.cases import Case
from evalkit.core.trials import Trial
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.fresh_trials import FreshTrials
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.runner.execute import RunTrial
from evalkit.runner.job import Job


class UnchangedAgent:
    """It is started, and asked, only while the copy has no fault in it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._running = sandbox, ExitStack()
        self._run: RunTrial | None = None

    def close(self) -> None:
        self._running.close()
        self._run = None

    def run(self, job: Job, trials: Sequence[tuple[Case, int]]) -> list[Trial]:
        with self._sandbox.planted(Patch()) as variant:
            if not self._run:
                starting = self._sandbox.started(replace(job, variant=variant))
                self._run = self._running.enter_context(starting)
            done = self._sandbox.gather((self._run(each) for each in trials), len(trials))
        if any(trial.verdict != "pass" for trial in done):
            self.close()
        return done


class RunningTrials(FreshTrials):
    """The first trials that confirm a fault come from the process that showed it."""

    def __init__(
        self, sandbox: Sandbox, control: Control, job: Job, patch: Patch, unchanged: UnchangedAgent
    ) -> None:
        super().__init__(sandbox, control, job, patch)
        self._unchanged, self._draws = unchanged, 0

    def run(
        self,
        with_fault: bool,
        trials: Sequence[tuple[Case, int]],
        until: Callable[[Trial], bool] | None = None,
    ) -> list[Trial]:
        self._draws += 1
        if self._draws == 1:
            variant = self._planted.enter_context(self._sandbox.planted(self._patch))
            starting = self._sandbox.started(replace(self._job, variant=variant))
            self._run = self._planted.enter_context(starting)
        if with_fault and self._draws <= 2:
            running = (self._run(each) for each in trials)
            return self._sandbox.gather(running, len(trials), gives_up=True, until=until)
        if not with_fault and self._draws == 3:
            self.close()
            return self._unchanged.run(self._job, trials)
        self._draws = 3
        return super().run(with_fault, trials, until)
