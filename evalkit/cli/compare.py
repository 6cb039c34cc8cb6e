"""`evalkit compare`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, project_of
from evalkit.model.results import Colour
from evalkit.model.stats import mcnemar, mcnemar_drop
from evalkit.model.wording import count
from evalkit.reporting.run_json import comparison_json
from evalkit.reporting.screen import Screen
from evalkit.reporting.summary import describe_split, print_comparison
from evalkit.runner.baseline import verdicts_of
from evalkit.runner.comparison import compare
from evalkit.runner.scoreboard import Scoreboard
from evalkit.runner.store import find_run


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="RUN", help="the earlier run: its folder or its id")
    parser.add_argument("after", metavar="RUN", help="the later run, or `latest`")


def run(args: Namespace) -> Answer:
    project = project_of(args)
    runs = [find_run(project, name) for name in (args.before, args.after)]
    results = [Scoreboard.of_stored(each).results() for each in runs]
    before, after = (verdicts_of(a.header, b) for a, b in zip(runs, results, strict=True))
    splits = [split for split in results[0].splits if split in results[1].splits]
    found = compare(before, after, project.config.baseline, splits)

    changes = found.splits.values()
    flips = sum(len(c.regressed) for c in changes), sum(len(c.fixed) for c in changes)
    compared = sum(each.compared for each in changes)
    test = {"p_value": mcnemar(*flips), "p_drop": mcnemar_drop(*flips), "compared": compared}
    colour: Colour = "red" if found.breaches else "green" if compared else "inconclusive"
    quiet = "the baseline's rule holds" if compared else "no unchanged case has a verdict in both"

    def show(screen: Screen) -> None:
        for label, each in zip(("before", "after"), results, strict=True):
            for name, split in each.splits.items():
                screen.field(label, f"{name} {describe_split(split)}", indent=0)
        print_comparison(screen, found, "changes")
        figures = f"p = {test['p_value']:.4g} two-sided, {test['p_drop']:.4g} for a drop"
        screen.field(
            "McNemar", f"{sum(flips):,} of {count(compared, 'case')} flipped; {figures}", indent=0
        )
        screen.verdict(colour, "; ".join(found.breaches) or quiet)

    names = [each.name for each in runs]
    return Answer(
        colour,
        lambda: {"runs": names, "reasons": found.breaches, **comparison_json(found), **test},
        show,
    )
