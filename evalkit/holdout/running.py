"""Runs holdout cases, logs that, and keeps only their verdicts under opaque names."""

from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.core.cases import SPLITS, Case, Suite, opaque_name
from evalkit.core.errors import Refused
from evalkit.core.reasons import Reason
from evalkit.core.results import Planned, Results
from evalkit.core.trials import Exchange, Failure, Fault, Trial
from evalkit.holdout import log
from evalkit.runner.execute import execute
from evalkit.runner.grading import errored_trial
from evalkit.runner.job import Job, without_tapes
from evalkit.suite.config import Project


class SplitRunner:
    """Runs trials of both splits, and logs and seals those of holdout before anyone sees them.

    `cases` are all that may be run. The log gets one line, however many jobs follow.
    """

    def __init__(
        self,
        project: Project,
        suite: Suite,
        cases: Iterable[Case],
        commit: str | None,
        *,
        reveal: bool = False,
    ) -> None:
        self._project, self._reveal = project, reveal
        self._holdout = {case.id for case in cases if case.split == "holdout"}
        self._record = partial(log.record, project, suite, commit, revealed=reveal)
        self._is_logged = False
        if self._holdout:
            log.require_usable(project)

    def run(self, job: Job, budget: Budget) -> Generator[Trial]:
        return self.guarded(self._by_split(job, budget))

    def guarded(self, trials: Generator[Trial]) -> Generator[Trial]:
        """Logs and seals trials that were made another way, such as by grading stored ones."""
        try:
            with closing(trials):
                for trial in trials:
                    if trial.case not in self._holdout:
                        yield trial
                        continue
                    if not trial.fault or trial.fault.cause != "untaped":
                        self._log(scored=True)
                    yield trial if self._reveal else sealed_trial(trial)
        except Refused:
            self._is_logged = True
            raise
        finally:
            if self._reveal and self._holdout:  # the cases are shown, even if none was scored
                self._log(scored=False)

    def _log(self, *, scored: bool) -> None:
        if not self._is_logged:
            self._is_logged = True
            self._record(scored=scored)

    def _by_split(self, job: Job, budget: Budget) -> Generator[Trial]:
        """Gives each split its own processes, or a dev case might show what the agent remembers."""
        dev, holdout = ([t for t in job.trials if t[0].split == split] for split in SPLITS)
        yield from self._execute(replace(job, trials=dev), budget)
        if job.tape.forbids_calls:
            yield from (_untaped(*each) for each in holdout if not each[0].is_scripted)
            holdout = [each for each in holdout if each[0].is_scripted]
        else:
            job = without_tapes(job)
        yield from self._execute(replace(job, trials=holdout), budget)

    def _execute(self, job: Job, budget: Budget) -> Generator[Trial]:
        if not job.scheduler:
            return execute(job, budget)
        from evalkit.runner.cluster import execute_on

        return execute_on(job.scheduler, self._project, job, budget)


def sealed_plan(plan: Sequence[Planned]) -> list[Planned]:
    """Replaces a plan's holdout cases by nameless ones, in an order that says nothing of them."""
    hidden = [
        replace(
            planned,
            case=Case(
                opaque_name(case.id),
                split="holdout",
                k=case.k,
                min_pass=case.min_pass,
                skip="sealed" if case.skip else "",
            ),
            sealed=True,
            place=0,
        )
        for planned in plan
        if (case := planned.case).split == "holdout"
    ]
    hidden.sort(key=lambda planned: planned.case.id)
    return [*(planned for planned in plan if planned.case.split != "holdout"), *hidden]


def sealed_trial(trial: Trial) -> Trial:
    """Keeps of a trial its verdict, its timing, and which invariants did not hold."""
    rules = sorted({(each.invariant, each.verdict) for each in trial.failures if each.invariant})
    return replace(
        trial,
        case=opaque_name(trial.case),
        exchanges=tuple(Exchange(None, {}, exchange.seconds) for exchange in trial.exchanges),
        failures=tuple(Failure(name, verdict, "sealed", invariant=name) for name, verdict in rules),
        tolerated=(),
        fault=trial.fault and Fault(trial.fault.cause, ""),
    )


def sealed_results(results: Results) -> Results:
    """Returns the results as they would be had the run been sealed from the start."""
    holdout = {
        opaque_name(case.id): case
        for case in results.cases
        if case.planned.case.split == "holdout" and not case.planned.sealed
    }
    hidden = [
        replace(
            holdout[planned.case.id],
            planned=planned,
            outcomes=tuple(
                replace(outcome, failures=(), tolerated=())
                for outcome in holdout[planned.case.id].outcomes
            ),
        )
        for planned in sealed_plan([case.planned for case in holdout.values()])
    ]
    shown = [c for c in results.cases if c.planned.sealed or c.planned.case.split != "holdout"]
    return replace(results, cases=shown + hidden)


def _untaped(case: Case, number: int) -> Trial:
    return errored_trial(case, number, Fault("untaped", str(Reason.of("holdout_untaped"))))
