"""Chooses the runs that a report shows. A run of a few cases does not displace the gate's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath

from evalkit.model.case import SPLITS
from evalkit.model.errors import Refused
from evalkit.model.results import Results
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.sealing import sealed_results
from evalkit.store.stored_runs import StoredRun, stored_runs
from evalkit.workspace.values import Later, ProjectResults


def choose_runs(contents: ProjectResults, reveal: bool) -> dict[str, list[StoredRun]]:
    """Sets `runs` and `removed`. Gives each split's later, partial runs, newest first."""
    project = contents.project
    partial: dict[str, list[StoredRun]] = {}
    for split in SPLITS:
        gated = PurePath(contents.receipt.runs.get(split, "") if contents.receipt else "").name
        if gated and not (project.reports / "runs" / gated).is_dir():
            contents.removed.append(split)
        wants_whole = gated and not (reveal and split == "holdout")
        newer: list[StoredRun] = []
        for run in _holding(stored_runs(project), split):
            if wants_whole and run.folder.name < gated and newer:
                break
            if run.header.whole or not wants_whole:
                contents.runs[split], partial[split] = run, newer
                break
            newer.append(run)
        if newer and split not in contents.runs:
            contents.runs[split] = newer[0]
    return partial


def later_results(shown: Results, partial: Mapping[str, Sequence[StoredRun]]) -> list[Later]:
    """Each case's newest, with those that got worse first. A damaged run is left out."""
    before = {case.id: case.verdict for case in shown.cases}
    found: dict[str, Later] = {}
    for split, runs in partial.items():
        for run in runs:
            with suppress(Refused):
                for case in sealed_results(Scoreboard.of_stored(run).results([split])).cases:
                    if any(outcome.position is not None for outcome in case.outcomes):
                        found.setdefault(case.id, Later(case, before.get(case.id), run.header))
    return sorted(found.values(), key=lambda e: (not e.is_worse, e.before == e.case.verdict))


def _holding(runs: Iterator[StoredRun], split: str) -> Iterator[StoredRun]:
    for run in runs:
        if run.header.split in (split, "all") and any(p.case.split == split for p in run.plan):
            yield run
