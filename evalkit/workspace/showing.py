"""Finds one stored conversation."""

from collections.abc import Iterable

from evalkit.model import seal
from evalkit.model.errors import Refused
from evalkit.model.wording import count, unknown
from evalkit.store import holdout_log
from evalkit.store.planning import current_commit
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.stored_runs import StoredRun, find_run, stored_runs
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite
from evalkit.workspace.values import Shown

_SEALED = "holdout is sealed; run it with `--split holdout --reveal`, and show it with --reveal"


def show(project: Project, name: str, run: str | None, number: int | None, reveal: bool) -> Shown:
    """From the newest run that has the case. By default, a trial that explains its verdict."""
    suite = load_suite(project, needs_cases=False)
    if reveal:
        seal.lift()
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
        holdout_log.record(project, suite, current_commit(project), scored=False, revealed=True)
    at = case.telling_trial if number is None else number - 1
    if at >= len(case.outcomes) or (position := case.outcomes[at].position) is None:
        ran = sum(outcome.position is not None for outcome in case.outcomes)
        raise Refused(f"{stored.name} holds {count(ran, 'trial')} of this case")
    return Shown(stored, case, stored.trials.at(position))


def _run_with(name: str, runs: Iterable[StoredRun]) -> StoredRun | None:
    return next((r for r in runs if any(p.case.id == name and not p.sealed for p in r.plan)), None)
