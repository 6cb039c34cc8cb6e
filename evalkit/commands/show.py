"""`evalkit show` finds one stored conversation."""

from collections.abc import Iterable

from msgspec import Struct

from evalkit.core.errors import Refused
from evalkit.core.results import CaseResult
from evalkit.core.trials import Trial
from evalkit.core.wording import count, unknown
from evalkit.holdout import log
from evalkit.holdout.seal import seal_of
from evalkit.runs.scores import Scoreboard
from evalkit.store.runs import StoredRun, find_run, stored_runs
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite

_SEALED = "holdout is sealed; run it with `--split holdout --reveal`, and show it with --reveal"


class Shown(Struct, frozen=True):
    run: StoredRun
    case: CaseResult
    trial: Trial

    @property
    def passed(self) -> list[str]:
        """Returns the ids of the case's own assertions that were checked and held."""
        case, trial = self.case.planned.case, self.trial
        checked = [each for turn in case.turns[: len(trial.exchanges)] for each in turn.assertions]
        checked += () if trial.fault else case.assertions
        failed = {failure.assertion for failure in trial.failures}
        return [each.id for each in checked if each.id not in failed]


def show(project: Project, name: str, run: str | None, number: int | None, reveal: bool) -> Shown:
    """Finds a trial of a case in the newest run: by default, one that explains its verdict."""
    suite = load_suite(project, needs_cases=False)
    if reveal:
        seal_of(project).lift()
    holdout = {case.id for case in suite.cases if case.split == "holdout"}
    stored = _run_with(name, [find_run(project, run)] if run else stored_runs(project))
    if stored is None:
        if name in holdout:
            raise Refused(_SEALED)
        dev = [case.id for case in suite.cases if case.split == "dev"]
        missing = f"{run or 'no stored run'} {'lacks' if run else 'has'} this case; run it first"
        raise Refused(missing if name in dev else unknown("case", name, dev))
    case = next(case for case in Scoreboard.of_stored(stored).results().cases if case.id == name)
    if name in holdout or case.planned.case.split == "holdout":
        if not reveal:
            raise Refused(_SEALED)
        log.record_reveal(project, suite)
    at = case.telling_trial if number is None else number - 1
    if at >= len(case.outcomes) or (position := case.outcomes[at].position) is None:
        ran = sum(outcome.position is not None for outcome in case.outcomes)
        raise Refused(f"{stored.name} holds {count(ran, 'trial')} of this case")
    return Shown(stored, case, stored.trials.at(position))


def _run_with(name: str, runs: Iterable[StoredRun]) -> StoredRun | None:
    return next((r for r in runs if any(p.case.id == name and not p.sealed for p in r.plan)), None)
