"""Gathers the stored results that a report shows. Holdout is sealed here, once for all formats."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.evidence import checking
from evalkit.evidence.checking import EvidenceReport
from evalkit.gate.receipt import DECIDING_REPORTS, load_receipt
from evalkit.model import seal
from evalkit.model.case import SPLITS, Suite
from evalkit.model.errors import Refused
from evalkit.model.results import Comparison, Results, SplitResult, Usage
from evalkit.proof.fuzzing import keepers as fuzzing
from evalkit.proof.fuzzing.keepers import Keepers
from evalkit.proof.mutation import report as mutation
from evalkit.proof.mutation.report import MutationReport
from evalkit.proof.probes import report as probing
from evalkit.proof.probes.report import ProbeReport
from evalkit.store import holdout_log
from evalkit.store.baseline import load_baseline
from evalkit.store.comparison import concluded
from evalkit.store.files import load_report
from evalkit.store.planning import current_commit, is_dirty
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.sealing import sealed_results
from evalkit.store.stored_runs import StoredRun, find_run, stored_runs
from evalkit.suite.config import Project
from evalkit.workspace.choosing import choose_runs, later_results
from evalkit.workspace.present import Present
from evalkit.workspace.values import ProjectResults

_TREND_RUNS = 40
_TREND_BYTES = 64 * 1024 * 1024
_REPORTS = ("receipt", "probes", "mutation", "evidence", "keepers")
WORST_FIRST = ("red", "inconclusive", "green")


class Point(Struct, frozen=True):
    """One split of one complete run."""

    run: str
    started: str
    commit: str | None
    split: str
    figures: SplitResult


def trend(contents: ProjectResults) -> list[Point]:
    """Oldest first, up to the run shown. A damaged old run is left out."""
    newest = max((run.folder.name for run in contents.runs.values()), default="")
    points: list[Point] = []
    size = 0
    for run in stored_runs(contents.project):
        if len(points) >= _TREND_RUNS or (size > _TREND_BYTES and len(points) > 1):
            break
        try:
            if run.folder.name <= newest and run.header.whole:
                size += run.trials.path.stat().st_size
                points += _points(run)
        except (Refused, OSError):
            continue
    return points[::-1]


def gather(project: Project, name: str | None, *, reveal: bool = False) -> ProjectResults:
    contents, present = ProjectResults(project), Present(project)
    if reveal:
        seal.lift()
    partial: dict[str, list[StoredRun]] = {}
    if name:
        run = find_run(project, name)
        contents.runs = {split: run for split in SPLITS if run.header.split in (split, "all")}
    else:
        contents.receipt = load_receipt(project)
        partial = choose_runs(contents, reveal)
        contents.keepers = load_report(project, fuzzing.REPORT_FILE, Keepers)
        contents.probes = load_report(project, probing.REPORT_FILE, ProbeReport)
        contents.mutation = load_report(project, mutation.REPORT_FILE, MutationReport)
        contents.evidence = load_report(project, checking.REPORT_FILE, EvidenceReport)
    for part in _REPORTS if seal.is_active() else ():
        if report := getattr(contents, part):
            screened = seal.without_moved_cases(msgspec.to_builtins(report))
            setattr(contents, part, msgspec.convert(screened, type(report)))
    if not (contents.runs or any(getattr(contents, part) for part in _REPORTS)):
        raise Refused("there is nothing to report yet; start with `evalkit run` or `evalkit gate`")
    if reveal:
        _log_reveal(contents, present.suite)

    baseline, parts = load_baseline(project), []
    for run in {run.folder: run for run in contents.runs.values()}.values():
        splits = [split for split, own in contents.runs.items() if own.folder == run.folder]
        results = Scoreboard.of_stored(run).results(splits)
        results = results if reveal else sealed_results(results)
        if present.suite:
            header = replace(run.header, split="all" if len(splits) > 1 else splits[0])
            results = concluded(project, present.suite, header, results, baseline)
        parts.append(results)
    contents.results = joined(parts) if parts else None
    if contents.results:
        contents.later = later_results(contents.results, partial)
    contents.head = None if is_dirty(project, DECIDING_REPORTS) else current_commit(project)

    stale = {split: present.since_run(run.header) for split, run in contents.runs.items()}
    stale["gate"] = present.since_gate(contents.receipt) if contents.receipt else ""
    stale["evidence"] = present.since_evidence(contents.evidence) if contents.evidence else ""
    for part, report in (("probes", contents.probes), ("mutation", contents.mutation)):
        stale[part] = present.since_proof(report.fingerprints) if report else ""
    if contents.mutation and "cases" not in contents.mutation.against:
        stale["mutation"] = present.since_sources(contents.mutation.fingerprints)
    stale["fuzz"] = present.since_fuzzing(contents.keepers) if contents.keepers else ""
    contents.stale = {part: why for part, why in stale.items() if why}
    return contents


def _log_reveal(contents: ProjectResults, suite: Suite | None) -> None:
    run, project = contents.runs.get("holdout"), contents.project
    if run is None or not run.header.revealed:
        raise Refused("no holdout replies are stored; first `evalkit run --split holdout --reveal`")
    holdout_log.record(project, suite, current_commit(project), scored=False, revealed=True)


def _points(run: StoredRun) -> list[Point]:
    results, header = Scoreboard.of_stored(run).results(), run.header
    return [
        Point(run.name, header.started, header.commit, split, figures)
        for split, figures in results.splits.items()
        if not results.unfinished and figures.scored
    ]


def joined(parts: Sequence[Results]) -> Results:
    """The first part gives the invariants and the latencies; the other's tallies are added."""
    first, last = parts[0], parts[-1]
    if first is last:
        return first
    checked = Counter({each.invariant.id: each.checked for each in last.invariants})
    violated = Counter({each.invariant.id: each.violated for each in last.invariants})
    one, other = first.baseline, last.baseline
    return replace(
        first,
        colour=min(first.colour, last.colour, key=WORST_FIRST.index),
        reasons=list(dict.fromkeys(first.reasons + last.reasons)),
        tape_notes=tuple(dict.fromkeys(first.tape_notes + last.tape_notes)),
        splits=first.splits | last.splits,
        cases=first.cases + last.cases,
        invariants=[
            replace(
                each,
                checked=each.checked + checked[each.invariant.id],
                violated=each.violated + violated[each.invariant.id],
            )
            for each in first.invariants
        ],
        unfinished=first.unfinished + last.unfinished,
        usage=_added(first.usage, last.usage),
        holdout_use=last.holdout_use,
        baseline=Comparison(
            one.splits | other.splits,
            other.ids,
            list(dict.fromkeys(one.notes + other.notes)),
            one.breaches + other.breaches,
            one.doubts + other.doubts,
            one.rechecks + other.rechecks,
        )
        if one and other
        else None,
    )


def _added(one: Usage, other: Usage) -> Usage:
    costs = [each.cost for each in (one, other) if each.cost is not None]
    unpriced = one.unpriced or other.unpriced
    return replace(
        one,
        calls=one.calls + other.calls,
        cache_hits=one.cache_hits + other.cache_hits,
        tokens=one.tokens + other.tokens,
        replayed=one.replayed + other.replayed,
        cost=sum(costs) if costs and not unpriced else None,
        unpriced=unpriced,
    )
