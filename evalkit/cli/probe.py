"""`evalkit probe`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, Made, add_agent_flags, add_cache_flag, project_of
from evalkit.cli.workshop import workshop_of
from evalkit.gate.workshop import NothingToCheck
from evalkit.model.errors import Refused
from evalkit.model.wording import unknown
from evalkit.proof.probing import PARTS, REPORT_FILE
from evalkit.reporting.proof_json import probe_json
from evalkit.reporting.proof_terminal import print_probe_report
from evalkit.runner.stored import require_room, store_report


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
    with workshop_of(project, args) as shop:
        known = [probe.id for probe in shop.probes]
        if missing := [name for name in args.ids if name not in known]:
            raise Refused("; ".join(unknown("probe", name, known) for name in missing))
        chosen = [probe for probe in shop.probes if probe.id in (args.ids or known)]
        if not args.ids:
            require_room(project, REPORT_FILE)
        try:
            report = shop.probe(parts, chosen if "probes" in parts else [])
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
