"""`evalkit lint`"""

from argparse import ArgumentParser, Namespace
from collections import Counter

from evalkit.cli.common import Answer, project_of
from evalkit.cli.loading import suite_and_job
from evalkit.model.wording import count
from evalkit.proof.probe_files import load_probes
from evalkit.runner.execute import trial_counts


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", metavar="NAME", help="which configured adapter to check")


def run(args: Namespace) -> Answer:
    project = project_of(args)
    suite, job = suite_and_job(project, args)
    trial_counts(job, suite.cases)
    probes = load_probes(project, suite)

    splits = Counter(case.split for case in suite.cases)
    counts = {
        "cases": len(suite.cases),
        "assertions": sum(1 for case in suite.cases for _ in case.all_assertions()),
        "invariants": len(suite.invariants),
        "probes": len(probes),
    }
    found = [count(number, f"{split} case") for split, number in splits.items()]
    found += [count(number, noun[:-1]) for noun, number in counts.items() if noun != "cases"]
    return Answer(
        "green",
        lambda: {**counts, "problems": []},
        lambda screen: screen.verdict("green", f"valid: {', '.join(found)}. Nothing was run."),
    )
