"""Reads and writes the baseline: the verdicts that later runs are held against."""

from typing import Any

import msgspec
from msgspec import Struct

from evalkit.core.cases import Case, Suite, opaque_name
from evalkit.core.formats import FORMAT
from evalkit.core.results import CaseResult, Results, RunHeader
from evalkit.core.trials import Verdict
from evalkit.store.reports import load_report
from evalkit.suite.config import Project
from evalkit.system.files import prepare_reports, write_whole

FILE = "baseline.json"


class BaselineEntry(Struct, frozen=True):
    """One case's verdict in the baseline. `content` is the case's digest."""

    verdict: Verdict
    passed: int
    trials: int
    content: str


class Baseline(Struct, frozen=True, kw_only=True):
    """The verdicts of the dev `cases` by id, and of the `holdout` cases by their opaque names."""

    adapter: str
    adapter_digest: str
    cases: dict[str, BaselineEntry]
    holdout: dict[str, BaselineEntry]

    def of(self, split: str) -> dict[str, BaselineEntry]:
        return self.cases if split == "dev" else self.holdout

    def verdict_on(self, case: Case) -> Verdict | None:
        entry = self.of(case.split).get(case.sealed_name)
        return entry.verdict if entry else None


def verdicts_of(header: RunHeader, results: Results) -> Baseline:
    found = Baseline(
        adapter=header.adapter, adapter_digest=header.fingerprints.adapter, cases={}, holdout={}
    )
    for result in results.cases:
        planned, split = result.planned, result.planned.case.split
        entry = BaselineEntry(result.verdict, result.passed_trials, planned.trials, planned.content)
        found.of(split)[name_in_baseline(result)] = entry
    return found


def name_in_baseline(result: CaseResult) -> str:
    is_revealed = result.planned.case.split == "holdout" and not result.planned.sealed
    return opaque_name(result.id) if is_revealed else result.id


def as_written(suite: Suite) -> Baseline:
    """Returns today's cases in the shape of a baseline, to compare their content with one."""
    found = Baseline(adapter="", adapter_digest="", cases={}, holdout={})
    for case in suite.cases:
        entry = BaselineEntry("skip" if case.skip else "error", 0, case.k, case.content_digest())
        found.of(case.split)[case.sealed_name] = entry
    return found


def load_baseline(project: Project) -> Baseline | None:
    return load_report(project, FILE, Baseline)


def write_baseline(project: Project, baseline: Baseline) -> None:
    """Writes the baseline with one sorted line for each case, so that a change reads as a diff."""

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
