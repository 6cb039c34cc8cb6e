"""`evalkit mutate` makes faults by machine, and stores which of them the tests catch."""

from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.registry import NO_AGENT
from evalkit.commands import Invocation
from evalkit.core.progress import Watch
from evalkit.proof.mutation.quick import Depth
from evalkit.proof.mutation.report import (
    REPORT_FILE,
    MutationReport,
    mutate_suite,
    promote,
    store_shard,
)
from evalkit.proof.mutation.runner import judging_checks
from evalkit.proof.session import ProofSession
from evalkit.runner.job import Options, job_for, load_job
from evalkit.store.reports import store_report
from evalkit.suite.config import Project
from evalkit.suite.load import load_suite
from evalkit.suite.selection import Selection, select


def mutation_session(project: Project, options: Options, watch: Watch) -> "closing[ProofSession]":
    judging_checks(project)
    if options.max_calls is None:
        options = replace(options, max_calls=project.config.mutation.max_calls)
    if not project.config.mutation.has_cases:
        suite = load_suite(project, needs_cases=False)
        job = job_for(project, NO_AGENT, suite)
        job = replace(job, concurrency=options.concurrency or job.concurrency)
        job = replace(job, max_calls=options.max_calls, max_cost=options.max_cost)
        return closing(ProofSession(project, suite, job, watch))
    suite, job = load_job(project, options)
    select(project, suite, Selection())  # refuses a suite with no dev cases
    return closing(ProofSession(project, suite, job, watch))


class Mutated(Struct, frozen=True):
    """What `mutate` found. For a shard, `shard_folder` is where that was stored."""

    report: MutationReport
    shard_folder: str = ""


def run_mutants(
    call: Invocation,
    shard: tuple[int, int] | None = None,
    depth: Depth = "whole",
    **overrides: str | int | None,
) -> Mutated:
    """Runs the mutants. The `overrides` that are not None replace settings of [mutation]."""
    project, given = call.project, {**overrides, "max_calls": call.options.max_calls}
    settings = replace(project.config.mutation, **{k: v for k, v in given.items() if v is not None})
    shard_folder = ""

    def store(report: MutationReport) -> None:
        nonlocal shard_folder
        if shard:
            shard_folder = store_shard(project, report)
        else:
            store_report(project, REPORT_FILE, report)

    with mutation_session(*call) as session:
        report = mutate_suite(session, settings, store, shard, call.options.scheduler, depth)
    return Mutated(report, shard_folder)


class Promoted(Struct, frozen=True):
    """A mutant that was written to `file` as a probe, and what the cases make of it today."""

    promoted: str
    file: str
    outcome: str


def promote_mutant(call: Invocation, mutant: str) -> Promoted:
    with mutation_session(*call) as session:
        file, result = promote(session, mutant)
    return Promoted(result.id, file, result.outcome)
