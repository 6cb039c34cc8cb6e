"""Checks of the suite itself: that it loads, and that it can fail."""

from collections import Counter
from collections.abc import Sequence

from evalkit.adapters.registry import choose_adapter
from evalkit.gate.context import GateContext, NothingToCheck, Options
from evalkit.model import seal
from evalkit.model.errors import Problem, Refusals, Refused
from evalkit.model.watch import unwatched
from evalkit.model.wording import unknown
from evalkit.proof.probes.planting import stale_probes
from evalkit.proof.probes.report import PARTS, REPORT_FILE, ProbeReport
from evalkit.runner.execute import trial_counts
from evalkit.store import holdout_log
from evalkit.store.baseline import load_baseline
from evalkit.store.files import require_room, store_report
from evalkit.store.planning import current_commit
from evalkit.store.tapes import may_replay
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite
from evalkit.workspace.values import Inventory


def probe(context: GateContext, ids: Sequence[str], parts: Sequence[str]) -> ProbeReport:
    """A report of only some `ids` is not stored."""
    project, parts = context.project, parts or (["probes"] if ids else PARTS)
    known = [probe.id for probe in context.probes]
    if missing := [name for name in ids if name not in known]:
        raise Refused("; ".join(unknown("probe", name, known) for name in missing))
    chosen = [probe for probe in context.probes if probe.id in (ids or known)]
    if not ids:
        require_room(project, REPORT_FILE)
    try:
        report = context.probe(parts, chosen if "probes" in parts else [])
    except NothingToCheck as gap:
        raise Refused([project.file.problem((), str(gap))]) from None
    if not ids:
        store_report(project, REPORT_FILE, report)
    return report


def lint(project: Project, adapter: str | None, reveal: bool) -> Inventory:
    if reveal:
        seal.lift()
        _reveal_problems(project)
    context = _load(project, adapter)
    if stale := stale_probes(project, context.probes):
        raise Refused(stale)
    suite = context.suite
    trial_counts(context.job, suite.cases)
    splits = Counter[str](case.split for case in suite.cases)
    assertions = sum(1 for case in suite.cases for _ in case.all_assertions())
    return Inventory(splits, assertions, len(suite.invariants), len(context.probes))


def _load(project: Project, adapter: str | None) -> GateContext:
    config = project.config
    has_tests_only = not (config.mutation.has_cases or config.adapters)
    needs_agent = "cases" not in config.gate.skip and not has_tests_only
    with Refusals() as refusals:
        with refusals.collect():
            if needs_agent or project.config.adapters:
                choose_adapter(project, adapter, may_replay(project, None))
        with refusals.collect():
            context = GateContext(project, Options(adapter), unwatched)
            if needs_agent and not context.suite.cases:
                load_suite(project)
        with refusals.collect():
            load_baseline(project)
    return context


def _reveal_problems(project: Project) -> None:
    """It is a reveal only if it shows something that the seal would have kept back."""
    revealed = _problems(project, reveal=True)
    if revealed and revealed != _problems(project, reveal=False):
        holdout_log.record(project, None, current_commit(project), scored=False, revealed=True)
        raise Refused(revealed)


def _problems(project: Project, *, reveal: bool) -> list[Problem]:
    try:
        load_suite(project, needs_cases=False, reveal=reveal)
    except Refused as refusal:
        return refusal.problems
    return []
