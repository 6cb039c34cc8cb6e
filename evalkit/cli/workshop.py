"""Opens the gate's workshop for a command."""

from argparse import Namespace
from contextlib import closing

from evalkit.cli.common import cache_of
from evalkit.gate.workshop import Options, Workshop
from evalkit.reporting.progress import Progress
from evalkit.suite.config import Project


def workshop_of(project: Project, args: Namespace) -> "closing[Workshop]":
    options = Options(args.adapter, args.concurrency, args.max_calls, cache=cache_of(project, args))
    return closing(Workshop(project, options, Progress))
