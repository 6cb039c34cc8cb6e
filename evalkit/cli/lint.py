"""`evalkit lint`"""

from argparse import ArgumentParser, Namespace
from collections import Counter

from evalkit.adapters.registry import choose_adapter
from evalkit.cli.common import Answer, project_of
from evalkit.gate.context import GateContext, Options
from evalkit.model.errors import Problem, Refusals, Refused
from evalkit.model.watch import unwatched
from evalkit.model.wording import count
from evalkit.runner.execute import trial_counts
from evalkit.store import holdout_log
from evalkit.store.baseline import load_baseline
from evalkit.store.planning import current_commit
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", metavar="NAME", help="which configured adapter to check")
    parser.add_argument("--reveal", action="store_true", help="quote from holdout; this is logged")


def run(args: Namespace) -> Answer:
    project = project_of(args)
    if args.reveal:
        _reveal_problems(project)
    context = _load(project, args.adapter)
    suite = context.suite
    trial_counts(context.job, suite.cases)

    splits = Counter(case.split for case in suite.cases)
    counts = {
        "cases": len(suite.cases),
        "assertions": sum(1 for case in suite.cases for _ in case.all_assertions()),
        "invariants": len(suite.invariants),
        "probes": len(context.probes),
    }
    found = [count(number, f"{split} case") for split, number in splits.items()]
    found += [count(number, noun[:-1]) for noun, number in counts.items() if noun != "cases"]
    return Answer(
        "green",
        lambda: {**counts, "problems": []},
        lambda screen: screen.verdict("green", f"valid: {', '.join(found)}. Nothing was run."),
    )


def _load(project: Project, adapter: str | None) -> GateContext:
    needs_agent = "cases" not in project.config.gate.skip
    with Refusals() as refusals:
        with refusals.collect():
            if needs_agent or project.config.adapters:
                choose_adapter(project, adapter)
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
