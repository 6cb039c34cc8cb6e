"""Loads the suite and the adapter for work that calls the agent."""

from msgspec.structs import replace

from evalkit.adapters.base import AdapterSpec, Variant
from evalkit.adapters.registry import choose_adapter
from evalkit.model.case import Suite
from evalkit.model.errors import Refusals
from evalkit.runner.execute import Job, job_for
from evalkit.store.tapes import may_replay, with_tape
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.load import load_suite
from evalkit.workspace.values import AgentOptions


def suite_and_job(
    project: Project, options: AgentOptions, *, warm_up: bool = False
) -> tuple[Suite, Job]:
    """All problems of the configuration and the cases are refused together.

    `warm_up` starts a Python agent's workers while the cases load.
    """
    with Refusals() as refusals:
        with refusals.collect():
            spec = choose_adapter(project, options.adapter, may_replay(project, options.tape))
            if warm_up and spec.type == "python" and "python" not in spec.settings:
                from evalkit.adapters.python.workers import fork_server

                fork_server(Variant(str(project.root)))
        with refusals.collect():
            suite = load_suite(project)
        with refusals.collect():
            source_files(project)
    return suite, job_with(project, options, spec, suite)


def job_with(project: Project, options: AgentOptions, adapter: AdapterSpec, suite: Suite) -> Job:
    adapter = replace(adapter, is_keyless=may_replay(project, options.tape))
    job = job_for(project, adapter, suite)
    job = replace(
        job,
        concurrency=options.concurrency or job.concurrency,
        max_calls=options.max_calls,
        max_cost=options.max_cost,
        cache=options.cache_folder(project),
        in_process=options.in_process,
    )
    return with_tape(project, job, options.tape)


def recording(job: Job, *, drops_unused: bool = False) -> Job:
    """Only a run of the cases themselves writes tapes."""
    if job.tape.mode not in ("update", "record"):
        return job
    return replace(job, tape=replace(job.tape, writes=True, drops_unused=drops_unused))
