"""Loads the suite and the adapter for a command that calls the agent."""

import shlex
from argparse import Namespace

from msgspec.structs import replace

from evalkit.adapters.base import Variant
from evalkit.adapters.registry import choose_adapter
from evalkit.cli.common import cache_of
from evalkit.model.case import Suite
from evalkit.model.errors import Refusals
from evalkit.runner.execute import Job, job_for
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.load import load_suite


def suite_and_job(
    project: Project, args: Namespace, adapter: str | None = None
) -> tuple[Suite, Job]:
    """All problems of the configuration and the cases are refused together."""
    with Refusals() as refusals:
        with refusals.collect():
            spec = choose_adapter(project, args.adapter or adapter)
            if spec.type == "python" and args.command == "run":
                from evalkit.adapters.python.workers import fork_server

                fork_server(Variant(str(project.root)))
        with refusals.collect():
            suite = load_suite(project)
        with refusals.collect():
            source_files(project)
    return suite, with_flags(project, job_for(project, spec, suite), args)


def with_flags(project: Project, job: Job, args: Namespace) -> Job:
    return replace(
        job,
        concurrency=args.concurrency or job.concurrency,
        max_calls=args.max_calls,
        cache=cache_of(project, args),
    )


def command_line(args: Namespace, command: str, *words: str) -> str:
    """A command for the user to paste, on the same project and adapter as this one."""
    flags = ["-C", args.folder] if args.folder != "." else []
    if adapter := getattr(args, "adapter", None):
        flags += ["--adapter", adapter]
    return shlex.join(["evalkit", command, *flags, *words])
