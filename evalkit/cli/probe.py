"""`evalkit probe`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, Made, add_agent_flags, add_cache_flag, project_of
from evalkit.cli.context import context_of
from evalkit.gate.context import NothingToCheck
from evalkit.model.errors import Refused
from evalkit.model.wording import unknown
from evalkit.proof.probes.report import PARTS, REPORT_FILE
from evalkit.reporting.json.proof import probe_json
from evalkit.reporting.terminal.probe import print_probe_report
from evalkit.store.files import require_room, store_report


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="run only these probes")
    parser.add_argument("--only", choices=PARTS, action="append", help="run one kind of check")
    add_agent_flags(parser)
    add_cache_flag(parser)


def run(args: Namespace) -> Answer:
    project = project_of(args)
    parts = args.only or (["probes"] if args.ids else PARTS)
    if args.ids and "probes" not in parts:
        raise Refused(f"--only {parts[0]} runs no probe; drop it, or the probes' ids")
    with context_of(project, args) as context:
        known = [probe.id for probe in context.probes]
        if missing := [name for name in args.ids if name not in known]:
            raise Refused("; ".join(unknown("probe", name, known) for name in missing))
        chosen = [probe for probe in context.probes if probe.id in (args.ids or known)]
        if not args.ids:
            require_room(project, REPORT_FILE)
        try:
            report = context.probe(parts, chosen if "probes" in parts else [])
        except NothingToCheck as gap:
            raise Refused([project.file.problem((), str(gap))]) from None
    if not args.ids:
        store_report(project, REPORT_FILE, report)
    return Answer(
        report.colour,
        lambda: probe_json(report),
        lambda screen: print_probe_report(screen, report),
        made=Made(project, {"probes": report}),
    )
