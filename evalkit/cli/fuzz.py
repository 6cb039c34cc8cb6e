"""`evalkit fuzz`"""

import os
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from evalkit.cli.common import Answer, add_agent_flags, project_of, whole_number
from evalkit.cli.loading import suite_and_job
from evalkit.proof.fuzzing.saving import save, saved_so_far
from evalkit.proof.fuzzing.search import Bounds, fuzz
from evalkit.proof.session import ProofSession
from evalkit.reporting.terminal.fuzz import fuzz_json, print_fuzz
from evalkit.reporting.terminal.progress import Progress


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about_examples = "conversations to try (default: %(default)s)"
    add("--examples", type=whole_number(1), default=1500, metavar="N", help=about_examples)
    about_turns = "the longest conversation (default: %(default)s)"
    add("--max-turns", type=whole_number(1, 100), default=8, metavar="N", help=about_turns)
    add("--seed", type=int, metavar="S", help="repeat a search (default: a new one)")
    add("--save", type=Path, metavar="FILE", help="write the findings as cases, to a YAML file")
    add_agent_flags(parser)


def run(args: Namespace) -> Answer:
    project = project_of(args)
    if args.save:
        saved_so_far(args.save)
    suite, job = suite_and_job(project, args)
    seed = int.from_bytes(os.urandom(3)) if args.seed is None else args.seed
    with closing(ProofSession(project, suite, job, Progress)) as session:
        report = fuzz(session, Bounds(args.examples, args.max_turns, seed))
    saved = args.save if report.findings else None
    if saved:
        try:
            save(saved, [report.case_of(finding) for finding in report.findings])
        except OSError as error:  # the findings are still worth printing
            report.reasons.append(f"{saved} could not be written ({error.strerror})")
            saved = None
    return Answer(
        report.colour,
        lambda: fuzz_json(report),
        lambda screen: print_fuzz(screen, report, saved),
        report.interrupted,
    )
