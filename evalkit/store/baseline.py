"""The baseline: the verdicts that later runs are held against, in a file made to be committed."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.model.case import Case, Suite
from evalkit.model.errors import Refused
from evalkit.model.results import CaseResult, Results
from evalkit.model.run import RunHeader
from evalkit.model.trial import Verdict
from evalkit.model.wording import count, listed
from evalkit.store.files import FORMAT, load_report, prepare_reports
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.sealing import opaque, stored_name
from evalkit.store.stored_runs import StoredRun, latest_run, stored_runs
from evalkit.suite.config import Project
from evalkit.system.writing import write_whole

FILE = "baseline.json"
TRIALS_OF_A_FAILED_CASE = 5


class Entry(Struct, frozen=True):
    """`content` is the case's digest."""

    verdict: Verdict
    passed: int
    trials: int
    content: str


class Baseline(Struct, frozen=True, kw_only=True):
    """`cases` holds the dev cases by id, and `holdout` the others by digest."""

    adapter: str
    adapter_digest: str
    cases: dict[str, Entry]
    holdout: dict[str, Entry]

    def of(self, split: str) -> dict[str, Entry]:
        return self.cases if split == "dev" else self.holdout

    def verdict_on(self, case: Case) -> Verdict | None:
        entry = self.of(case.split).get(stored_name(case, sealed=True))
        return entry.verdict if entry else None


def verdicts_of(header: RunHeader, results: Results) -> Baseline:
    found = Baseline(
        adapter=header.adapter, adapter_digest=header.fingerprints.adapter, cases={}, holdout={}
    )
    for result in results.cases:
        planned, split = result.planned, result.planned.case.split
        entry = Entry(result.verdict, result.passed_trials, planned.trials, planned.content)
        found.of(split)[name_in_baseline(result)] = entry
    return found


def name_in_baseline(result: CaseResult) -> str:
    is_revealed = result.planned.case.split == "holdout" and not result.planned.sealed
    return opaque(result.id) if is_revealed else result.id


def as_written(suite: Suite) -> Baseline:
    """The suite's cases with no verdicts, but for those that are skipped."""
    found = Baseline(adapter="", adapter_digest="", cases={}, holdout={})
    for case in suite.cases:
        name = opaque(case.id) if case.split == "holdout" else case.id
        entry = Entry("skip" if case.skip else "error", 0, case.k, case.content_digest())
        found.of(case.split)[name] = entry
    return found


def load_baseline(project: Project) -> Baseline | None:
    return load_report(project, FILE, Baseline)


def take_baseline(project: Project) -> tuple[Baseline, StoredRun, list[str]]:
    """The baseline, the run that it is taken from, and what the user should know about it."""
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
    return baseline, run, notes


def write_baseline(project: Project, baseline: Baseline) -> None:
    """One line for each case, sorted, so that a change reads as a diff."""

    def text(value: Any) -> str:
        return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()

    parts = [f'  "format": {FORMAT}']
    for key, value in msgspec.structs.asdict(baseline).items():
        if value and isinstance(value, dict):
            rows = ",\n".join(f"    {text(name)}: {text(value[name])}" for name in sorted(value))
            parts.append(f"  {text(key)}: {{\n{rows}\n  }}")
        else:
            parts.append(f"  {text(key)}: {text(value)}")
    prepare_reports(project.reports)
    write_whole(project.reports / FILE, ("{\n" + ",\n".join(parts) + "\n}\n").encode())


def _holdout_verdicts(project: Project, dev: StoredRun) -> tuple[dict[str, Entry], list[str]]:
    """With no complete holdout run at hand, the verdicts stay as they are."""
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
    """As a known failure, it could later break for good unnoticed."""
    is_cleared = case.fresh[-TRIALS_OF_A_FAILED_CASE:].count("pass") >= TRIALS_OF_A_FAILED_CASE - 1
    return case.planned.case.split == "dev" and case.verdict == "fail" and is_cleared


def _flaw(run: StoredRun, results: Results) -> str:
    if not run.header.whole:
        return "is partial: it ran only some of the cases"
    if results.unfinished:
        return "is partial: it did not finish"
    return f"is inconclusive: {results.reasons[0]}" if results.colour == "inconclusive" else ""
