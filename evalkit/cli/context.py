"""Opens the gate's workshop for a command."""

from argparse import Namespace
from contextlib import closing

from evalkit.cli.common import cache_of
from evalkit.gate.context import GateContext, Options
from evalkit.reporting.terminal.progress import Progress
from evalkit.suite.config import Project


def context_of(project: Project, args: Namespace) -> "closing[GateContext]":
    options = Options(args.adapter, args.concurrency, args.max_calls, cache=cache_of(project, args))
    return closing(GateContext(project, options, Progress))
