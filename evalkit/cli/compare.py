"""`evalkit compare`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, project_of
from evalkit.model.results import Colour, Results
from evalkit.model.stats import mcnemar, mcnemar_drop
from evalkit.model.wording import count
from evalkit.reporting.json.run import comparison_json
from evalkit.reporting.summary import describe_split, print_comparison
from evalkit.reporting.terminal.screen import Screen
from evalkit.store.baseline import verdicts_of
from evalkit.store.comparison import compare
from evalkit.store.scoreboard import Scoreboard
from evalkit.store.stored_runs import StoredRun, find_run


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", metavar="RUN", help="the earlier run: its folder or its id")
    parser.add_argument("after", metavar="RUN", help="the later run, or `latest`")


def run(args: Namespace) -> Answer:
    project = project_of(args)
    runs = [find_run(project, name) for name in (args.before, args.after)]
    results = [Scoreboard.of_stored(each).results() for each in runs]
    before, after = (verdicts_of(a.header, b) for a, b in zip(runs, results, strict=True))
    splits = [split for split in results[0].splits if split in results[1].splits]
    # A case that the later run did not select was not removed.
    unselected = {(split, name) for split in splits for name in before.of(split)}
    existing = None if runs[1].header.whole else unselected
    found = compare(before, after, project.config.baseline, splits, existing)
    found.notes.extend(f"{r.name} ran only some of the cases" for r in runs if not r.header.whole)

    changes = found.splits.values()
    flips = sum(len(c.regressed) for c in changes), sum(len(c.fixed) for c in changes)
    compared = sum(each.compared for each in changes)
    test = {"p_value": mcnemar(*flips), "p_drop": mcnemar_drop(*flips), "compared": compared}
    doubts = [doubt for pair in zip(runs, results, strict=True) for doubt in _doubts(*pair, splits)]
    doubts += ["no unchanged case has a verdict in both runs"] * (not compared)
    colour: Colour = "red" if found.breaches else "inconclusive" if doubts else "green"
    reasons = found.breaches + doubts

    def show(screen: Screen) -> None:
        for label, each in zip(("before", "after"), results, strict=True):
            for name, split in each.splits.items():
                screen.field(label, f"{name} {describe_split(split)}", indent=0)
        print_comparison(screen, found, "changes")
        figures = f"p = {test['p_value']:.4g} two-sided, {test['p_drop']:.4g} for a drop"
        screen.field(
            "McNemar", f"{sum(flips):,} of {count(compared, 'case')} flipped; {figures}", indent=0
        )
        screen.verdict(colour, "; ".join(reasons) or "the baseline's rule holds")

    names = [each.name for each in runs]
    return Answer(
        colour,
        lambda: {"runs": names, "reasons": reasons, **comparison_json(found), **test},
        show,
    )


def _doubts(run: StoredRun, results: Results, splits: list[str]) -> list[str]:
    """A case that errored cannot flip, so many of them would hide a drop."""
    return [
        f"{split.errored:,} of {count(split.scored, f'{name} case')} errored in {run.name}"
        for name in splits
        if (split := results.splits[name]).errored
        and split.errored / split.scored > run.header.policy.max_error_rate
    ]
