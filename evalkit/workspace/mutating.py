"""Runs the mutants, and stores what they show."""

from collections.abc import Mapping
from contextlib import closing

from msgspec.structs import replace

from evalkit.model.watch import Watch
from evalkit.proof.mutation.against import NO_AGENT, judging_checks
from evalkit.proof.mutation.quick import Depth
from evalkit.proof.mutation.report import REPORT_FILE, MutationReport, mutate_suite
from evalkit.proof.mutation.shards import store_shard
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import job_for
from evalkit.store.files import store_report
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite
from evalkit.suite.selection import Selection, select
from evalkit.workspace.loading import suite_and_job
from evalkit.workspace.values import AgentOptions, Mutated


def mutation_session(
    project: Project, options: AgentOptions, watch: Watch
) -> "closing[ProofSession]":
    judging_checks(project)
    if not project.config.mutation.has_cases:
        suite = load_suite(project, needs_cases=False)
        job = job_for(project, NO_AGENT, suite)
        job = replace(job, concurrency=options.concurrency or job.concurrency)
        return closing(ProofSession(project, suite, job, watch))
    if options.max_calls is None:
        options = replace(options, max_calls=project.config.mutation.max_calls)
    suite, job = suite_and_job(project, options)
    select(project, suite, Selection())  # refuses a suite with no dev cases
    return closing(ProofSession(project, suite, job, watch))


def mutate(
    project: Project,
    options: AgentOptions,
    watch: Watch,
    shard: tuple[int, int] | None,
    overrides: Mapping[str, str | int | None],
    depth: Depth,
) -> Mutated:
    given = {**overrides, "max_calls": options.max_calls}
    settings = replace(project.config.mutation, **{k: v for k, v in given.items() if v is not None})
    shard_folder = ""

    def store(report: MutationReport) -> None:
        nonlocal shard_folder
        if shard:
            shard_folder = store_shard(project, report)
        else:
            store_report(project, REPORT_FILE, report)

    with mutation_session(project, options, watch) as session:
        report = mutate_suite(session, settings, store, shard, options.scheduler, depth)
    return Mutated(report, shard_folder)
