"""`evalkit baseline` records the latest run's verdicts, to hold later runs against."""

from msgspec import Struct
from msgspec.structs import replace

from evalkit.commands import Invocation
from evalkit.core.errors import Refused
from evalkit.core.results import CaseResult, Results
from evalkit.core.wording import count, listed
from evalkit.runner.job import Options, load_job
from evalkit.runs import making
from evalkit.runs.scores import Scoreboard
from evalkit.store.baseline import FILE, BaselineEntry, load_baseline, verdicts_of, write_baseline
from evalkit.store.runs import StoredRun, latest_run, stored_runs
from evalkit.suite.config import Project

TRIALS_OF_A_FAILED_CASE = 5


class NewBaseline(Struct, frozen=True):
    """The file that was written, the run that it is from, and its number of cases in each split."""

    file: str
    run: str
    cases: dict[str, int]
    notes: list[str]


def take_baseline(call: Invocation) -> NewBaseline:
    project = call.project
    if project.config.baseline.rule == "confirmed":
        retry_failures(project, call.options)
    run = latest_run(project)
    results = Scoreboard.of_stored(run).results()
    if flaw := _flaw(run, results):
        raise Refused(f"{run.name} {flaw}; a baseline needs a complete `evalkit run`")
    holdout, notes = _holdout_verdicts(project, run)
    baseline = replace(verdicts_of(run.header, results), holdout=holdout)
    if unlucky := [case.id for case in results.cases if _failed_by_chance(case)]:
        baseline.cases.update({n: replace(baseline.cases[n], verdict="pass") for n in unlucky})
        notes.append(f"failed by chance, and recorded as passing: {listed(unlucky, 5)}")
    entries = (*baseline.cases.values(), *holdout.values())
    if errored := sum(entry.verdict == "error" for entry in entries):
        notes.append(f"{count(errored, 'case')} errored, and so cannot be seen to regress")
    write_baseline(project, baseline)
    sizes = {split: len(baseline.of(split)) for split in ("dev", "holdout")}
    return NewBaseline(project.name_of(project.reports / FILE), run.name, sizes, notes)


def _holdout_verdicts(
    project: Project, dev: StoredRun
) -> tuple[dict[str, BaselineEntry], list[str]]:
    """Returns those of the newest complete holdout run, or else the last baseline's."""
    previous = load_baseline(project)
    notes: list[str] = []
    for run in (run for run in stored_runs(project) if run.header.split != "dev"):
        results = Scoreboard.of_stored(run).results()
        if flaw := _flaw(run, results):
            notes = notes or [f"the latest holdout run is left out: {run.name} {flaw}"]
            continue
        verdicts = verdicts_of(run.header, results).holdout
        if verdicts and run.folder != dev.folder:
            notes.append(f"the holdout verdicts are from {run.name}")
            if run.header.fingerprints.adapter != dev.header.fingerprints.adapter:
                notes.append("its adapter differs from the dev run's, so it is not like for like")
        return verdicts, notes
    kept = previous.holdout if previous else {}
    if kept:
        notes.append("the holdout verdicts are kept from the last baseline")
    return kept, notes


def _failed_by_chance(case: CaseResult) -> bool:
    """Says whether a failed case then passed its fresh trials."""
    is_cleared = case.fresh[-TRIALS_OF_A_FAILED_CASE:].count("pass") >= TRIALS_OF_A_FAILED_CASE - 1
    return case.planned.case.split == "dev" and case.verdict == "fail" and is_cleared


def _flaw(run: StoredRun, results: Results) -> str:
    if not run.header.whole:
        return "is partial: it ran only some of the cases"
    if results.unfinished:
        return "is partial: it did not finish"
    return f"is inconclusive: {results.reasons[0]}" if results.colour == "inconclusive" else ""


def retry_failures(project: Project, options: Options) -> None:
    """Runs the failed cases again, so that chance makes none of them a known failure."""
    latest = latest_run(project)
    cases = Scoreboard.of_stored(latest).results(["dev"]).cases
    failed = [case.id for case in cases if case.verdict == "fail"]
    header = latest.header
    if (
        failed
        and header.whole
        and not header.is_replayed
        and header.adapter in project.config.adapters
    ):
        suite, job = load_job(project, replace(options, adapter=header.adapter, tape="off"))
        if work := making.reopen(project, suite, job, latest):
            work.more(dict.fromkeys(failed, TRIALS_OF_A_FAILED_CASE))
