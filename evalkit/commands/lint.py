"""`evalkit lint` loads and validates everything, and runs nothing."""

from collections import Counter

from msgspec import Struct

from evalkit.adapters.registry import choose_adapter
from evalkit.core.errors import Refusals, Refused
from evalkit.gate.context import GateContext
from evalkit.holdout import log
from evalkit.holdout.seal import seal_of
from evalkit.proof.probes.files import stale_probes
from evalkit.runner.execute import trial_counts
from evalkit.runner.job import Options, may_replay
from evalkit.store.baseline import load_baseline
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite, read_suite


class Inventory(Struct, frozen=True):
    """What a valid project holds. `cases` counts them by split."""

    cases: dict[str, int]
    assertions: int
    invariants: int
    probes: int


def lint(project: Project, adapter: str | None, reveal: bool) -> Inventory:
    if reveal:
        seal_of(project).lift()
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
            context = GateContext(project, Options(adapter=adapter))
            if needs_agent and not context.suite.cases:
                load_suite(project)
        with refusals.collect():
            load_baseline(project)
    return context


def _reveal_problems(project: Project) -> None:
    """Refuses with the problems that the seal would hide, if there are any, and logs that."""
    revealed = read_suite(project, reveal=True)[1]
    if revealed != project.once(read_suite)[1]:
        log.record_reveal(project, None)
        load_suite(project, reveal=True)
