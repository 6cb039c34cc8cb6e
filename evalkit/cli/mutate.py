"""`evalkit mutate`"""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from msgspec.structs import replace

from evalkit.cli.common import (
    Answer,
    Made,
    add_agent_flags,
    add_cache_flag,
    add_scale_flags,
    project_of,
    whole_number,
)
from evalkit.cli.loading import suite_and_job
from evalkit.proof.mutation.promotion import promote
from evalkit.proof.mutation.report import REPORT_FILE, MutationReport, mutate_suite
from evalkit.proof.mutation.shards import store_shard
from evalkit.proof.session import ProofSession
from evalkit.reporting.json.proof import mutation_json
from evalkit.reporting.terminal.mutation import print_mutation_report
from evalkit.reporting.terminal.progress import Progress
from evalkit.reporting.terminal.screen import Screen
from evalkit.store.files import store_report
from evalkit.suite.config import Project
from evalkit.suite.selection import Selection, select

_OVERRIDES = ("since", "sample", "seed", "max_calls")


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--since", metavar="REF", help="only the lines changed since this git commit")
    add("--sample", type=whole_number(1), metavar="N", help="run a random sample of the mutants")
    add("--seed", type=int, metavar="S", help="the sample's seed (default: 0)")
    add("--resume", action="store_true", help="go on with a stopped run, as happens by default")
    add("--promote", metavar="ID", help="write this mutant out as a probe")
    add("--all", action="store_true", help="print every survivor, inert edit and prompt rule")
    add_agent_flags(parser)
    add_cache_flag(parser)
    add_scale_flags(parser, "mutants")


def run(args: Namespace) -> Answer:
    project = project_of(args)
    suite, job = suite_and_job(project, args)
    select(project, suite, Selection())  # refuses a suite with no dev cases
    given = {name: value for name in _OVERRIDES if (value := getattr(args, name)) is not None}
    settings = replace(project.config.mutation, **given)
    shard_folder = ""

    def store(report: MutationReport) -> None:
        nonlocal shard_folder
        if args.shard:
            shard_folder = store_shard(project, report)
        else:
            store_report(project, REPORT_FILE, report)

    with closing(
        ProofSession(project, suite, replace(job, max_calls=settings.max_calls), Progress)
    ) as session:
        if args.promote:
            return _promote(session, args.promote)
        report = mutate_suite(session, settings, store, args.shard, args.scheduler)
    return answer_for_mutation(project, report, args.all, shard_folder)


def answer_for_mutation(
    project: Project, report: MutationReport, everything: bool = False, shard_folder: str = ""
) -> Answer:
    def show(screen: Screen) -> None:
        print_mutation_report(screen, report, everything=everything)
        if shard_folder:
            screen.field("stored", f"{shard_folder}, for `evalkit merge`", "dim", 0)

    return Answer(
        report.colour,
        lambda: mutation_json(report) | ({"run": shard_folder} if shard_folder else {}),
        show,
        report.interrupted,
        Made(project, {"mutation": report}),
    )


def _promote(session: ProofSession, name: str) -> Answer:
    file, result = promote(session, name)
    news = f"wrote {file}"
    if result.outcome != "caught":
        news += "; `evalkit probe` is red until its case gets an assertion that notices"
    return Answer(
        "green",
        lambda: {"promoted": result.id, "file": file, "outcome": result.outcome},
        lambda screen: screen.line(news),
    )
