"""`evalkit probe`"""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from evalkit.cli.common import Answer, add_agent_flags, project_of
from evalkit.cli.loading import suite_and_job
from evalkit.model.errors import Refused
from evalkit.model.wording import unknown
from evalkit.proof.lab import Lab
from evalkit.proof.probe_files import edited_files, load_probes
from evalkit.proof.probing import PARTS, probe_suite, store_probe_report
from evalkit.reporting.progress import Progress
from evalkit.reporting.proof_json import probe_json
from evalkit.reporting.proof_terminal import print_probe_report


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="run only these probes")
    parser.add_argument("--only", choices=PARTS, action="append", help="run one kind of check")
    add_agent_flags(parser)


def run(args: Namespace) -> Answer:
    project = project_of(args)
    suite, job = suite_and_job(project, args)
    probes = load_probes(project, suite)
    known = [probe.id for probe in probes]
    if missing := [name for name in args.ids if name not in known]:
        raise Refused("; ".join(unknown("probe", name, known) for name in missing))
    parts = args.only or (["probes"] if args.ids else PARTS)
    if args.ids and "probes" not in parts:
        raise Refused(f"--only {parts[0]} runs no probe; drop it, or the probes' ids")
    chosen = [probe for probe in probes if probe.id in (args.ids or known)]
    with closing(Lab(project, suite, job, Progress, edited_files(probes))) as lab:
        report = probe_suite(lab, chosen, parts)
    if not args.ids:
        store_probe_report(lab, report)
    return Answer(
        report.colour, lambda: probe_json(report), lambda screen: print_probe_report(screen, report)
    )
