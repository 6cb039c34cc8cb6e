"""`evalkit baseline`"""

from argparse import ArgumentParser, Namespace

from evalkit.cli.common import Answer, project_of
from evalkit.model.wording import count
from evalkit.reporting.terminal.screen import Screen
from evalkit.store.baseline import FILE, take_baseline, write_baseline


def configure(parser: ArgumentParser) -> None:
    """It has no flags of its own."""


def run(args: Namespace) -> Answer:
    project = project_of(args)
    baseline, source, notes = take_baseline(project)
    write_baseline(project, baseline)
    file = project.name_of(project.reports / FILE)
    sizes = {split: len(baseline.of(split)) for split in ("dev", "holdout")}
    held = " and ".join(count(size, f"{split} case") for split, size in sizes.items() if size)

    def show(screen: Screen) -> None:
        for note in notes:
            screen.field("note", note, "yellow", 0)
        screen.line(f"wrote {file}, with {held}; commit it")

    return Answer(
        "green", lambda: {"file": file, "run": source.name, "cases": sizes, "notes": notes}, show
    )
