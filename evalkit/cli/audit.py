"""`evalkit audit`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, add_agent_flags, add_cache_flag, project_of
from evalkit.cli.loading import with_flags
from evalkit.model.errors import Refused
from evalkit.reporting.terminal.audit import audit_json, print_audit
from evalkit.reporting.terminal.progress import Progress
from evalkit.runner.execute import job_for
from evalkit.store.audit import audit, log_adapter
from evalkit.suite.load import load_suite


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="recordings, as JSON or JSONL")
    add_agent_flags(parser)
    add_cache_flag(parser)


def run(args: Namespace) -> Answer:
    project = project_of(args)
    suite = load_suite(project, needs_cases=False)
    if not suite.invariants:
        message = f"there are no invariants to check; add some under {project.config.cases}/"
        raise Refused([project.file.problem(("cases",), message)])
    job = job_for(project, log_adapter(project, args.adapter, args.files), suite)
    found = audit(project, suite, with_flags(project, job, args), Progress)
    return Answer(
        found.colour, lambda: audit_json(found), lambda screen: print_audit(screen, found)
    )
