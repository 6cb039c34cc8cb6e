"""The suite and its agent, held open to run one case at a time. Nothing is stored."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.model.case import Case
from evalkit.model.errors import Refused
from evalkit.model.results import Results
from evalkit.model.trial import Trial
from evalkit.runner.execute import RunTrial, trial_counts, trial_runner
from evalkit.store.planning import describe_run, plan_cases
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.stored_runs import StoredRun
from evalkit.store.tapes import require_readable, with_tape_notes
from evalkit.suite.config import Project
from evalkit.suite.selection import Selection, select
from evalkit.system.threads import map_unordered
from evalkit.workspace.loading import recording, suite_and_job
from evalkit.workspace.values import AgentOptions


class RunningSuite:
    def __init__(self, project: Project, options: AgentOptions) -> None:
        suite, job = suite_and_job(project, options)
        self._job = recording(job)
        self.project, self.cases = project, select(project, suite, Selection())
        require_readable(job.tape, self.cases)
        plan = plan_cases(self.cases, trial_counts(self._job, self.cases))
        self._plan = {planned.case.id: planned for planned in plan}
        self.header = describe_run(project, suite, self._job, plan, Selection())
        self.refusal: Refused | None = None
        self._run_trial: RunTrial | None = None
        self._stack = ExitStack()
        self._ahead: dict[str, list[Trial]] = {}
        self._begun: set[str] = set()
        self._has_traffic = False

    def run(self, case: Case, selected: Iterable[Case] = ()) -> list[Trial]:
        """If the case needs to know that the tap is used, other `selected` ones are run ahead."""
        trials = self._ahead.pop(case.id, None) or self._run(case)
        if not any(trial.awaits_traffic for trial in trials):
            return trials
        for other in selected:
            if self._has_traffic:
                break
            if other.id not in self._begun and not other.skip:
                self._ahead[other.id] = self._run(other)
        return self._run(case) if self._has_traffic else trials

    def _run(self, case: Case) -> list[Trial]:
        """The first case starts the agent. If that is refused, it is not tried again."""
        if self.refusal:
            raise self.refusal
        wanted = [(case, number) for number in range(self._plan[case.id].trials)]
        try:
            if self._run_trial is None:
                runner = trial_runner(replace(self._job, trials=wanted), Budget())
                self._run_trial = self._stack.enter_context(runner)
            trials = map_unordered(self._run_trial, wanted, min(self._job.concurrency, len(wanted)))
            done = sorted(trials, key=lambda trial: trial.number)
        except Refused as refusal:
            self.refusal = refusal
            raise
        self._begun.add(case.id)
        self._has_traffic = self._has_traffic or not all(trial.is_untapped for trial in done)
        return done

    def score(self, trials: Mapping[str, Sequence[Trial]]) -> Results:
        """What `evalkit run` would say of just these cases."""
        run = StoredRun(self.project, self.project.reports)
        run.header, run.plan = self.header, [self._plan[name] for name in trials]
        board = Scoreboard(run)
        for trial in (trial for each in trials.values() for trial in each):
            board.add(trial, trial.number)
        return with_tape_notes(self.header, board.results())

    def close(self) -> None:
        self._stack.close()
