"""Runs side by side."""

from collections.abc import Sequence

from evalkit.model.reasons import Colour
from evalkit.model.wording import as_text, clip, count
from evalkit.reporting.summary import describe_split, describe_usage, print_comparison
from evalkit.reporting.terminal.screen import COLOURS, Screen
from evalkit.workspace.values import Compared, FinishedRun

_CASES_SHOWN = 20
_TEXT = 300


def print_compared(screen: Screen, found: Compared) -> None:
    _print_sides(screen, found)
    screen.verdict(found.colour, "; ".join(found.reasons) or "the baseline's rule holds")


def print_rivals(
    screen: Screen, runs: Sequence[FinishedRun], pairs: Sequence[Compared], colour: Colour
) -> None:
    """Each further adapter against the first."""
    for found in pairs:
        _print_sides(screen, found)
        screen.line()
    for run in runs:
        screen.field("stored", f"{run.stored.header.adapter}: {run.stored.name}", "dim", 0)
    news = [f"{r.stored.header.adapter}: {why}" for r in runs for why in r.results.reasons]
    screen.verdict(colour, "; ".join(news) or "each adapter's run is green")


def _print_sides(screen: Screen, found: Compared) -> None:
    labels = found.labels
    for difference in found.differences[:_CASES_SHOWN]:
        screen.heading("DIFFERS", "yellow", difference.case, f"{difference.file}:{difference.line}")
        screen.field("user", clip(as_text(difference.sides[0].input), _TEXT))
        for label, side in zip(labels, difference.sides, strict=True):
            screen.field(
                label,
                f"{side.verdict}: {clip(side.reply, _TEXT) or '(no text)'}",
                COLOURS[side.verdict],
            )
            if side.actions:
                screen.field("", f"· {clip(', '.join(side.actions), _TEXT)}", "dim")
            if side.message:
                screen.field("", clip(side.message, _TEXT), "dim")
        screen.line()
    if hidden := len(found.differences[_CASES_SHOWN:]):
        screen.line((f"and {hidden:,} more; --json lists them all", "dim"))
    for label, each in zip(labels, found.results, strict=True):
        for name, split in each.splits.items():
            screen.field(label, f"{name} {describe_split(split)}", indent=0)
        if usage := describe_usage(each.usage):
            screen.field("", usage, "dim", 0)
    print_comparison(screen, found.changes, "changes")
    flips = f"{found.flipped:,} of {count(found.compared, 'case')} flipped"
    figures = f"p = {found.p_value:.4g} two-sided, {found.p_drop:.4g} for a drop"
    screen.field("McNemar", f"{flips}; {figures}", indent=0)
