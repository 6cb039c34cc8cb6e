"""Renders `compare`, `show` and a run on several adapters, on the terminal and as JSON."""

from collections.abc import Iterable
from typing import Any

from evalkit.commands.compare import Compared, SideBySide
from evalkit.commands.show import Shown
from evalkit.core.cases import Assertion
from evalkit.core.reasons import as_data
from evalkit.core.trials import Exchange
from evalkit.core.wording import as_text, clip, count, listed, show
from evalkit.reporting.run import (
    at_their_turns,
    comparison_json,
    failure_json,
    print_comparison,
    print_failure,
    print_triggers,
    run_json,
    step_lines,
)
from evalkit.reporting.screen import COLOURS, Screen
from evalkit.reporting.summary import describe_split, describe_usage

_CASES_SHOWN = 20
_TEXT = 300

_LONGEST_VALUE = 2000


def print_compared(screen: Screen, found: Compared) -> None:
    _print_sides(screen, found)
    screen.verdict(found.colour, "; ".join(found.reasons) or "the baseline's rule holds")


def print_side_by_side(screen: Screen, made: SideBySide) -> None:
    """Prints each further adapter's run against the first."""
    for found in made.comparisons:
        _print_sides(screen, found)
        screen.line()
    if made.tests_skills:
        print_triggers(screen, made.runs[-1].results)
        if idle := made.pass_without_skills:
            text = f"these pass without the skills, so they show no gain: {listed(idle, 20)}"
            screen.field("skills", text, "yellow", 0)
    for run in made.runs:
        screen.field("stored", f"{run.stored.header.adapter}: {run.stored.name}", "dim", 0)
    news = [f"{r.stored.header.adapter}: {why}" for r in made.deciding for why in r.results.reasons]
    good = (
        "the run with the skills is green" if made.tests_skills else "each adapter's run is green"
    )
    screen.verdict(made.colour, "; ".join(news) or good)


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


def print_shown(screen: Screen, shown: Shown) -> None:
    case, trial = shown.case.planned.case, shown.trial
    verdict = shown.case.verdict
    screen.heading(verdict.upper(), COLOURS[verdict], case.id, f"{case.file}:{case.line}")
    if len(outcomes := shown.case.outcomes) > 1:
        every = ", ".join(outcome.verdict for outcome in outcomes)
        screen.field("trial", f"{trial.number + 1} of {len(outcomes)} ({every})", "dim")
    invariants = {each.id: each for each in shown.run.header.invariants}
    failures = at_their_turns(case, invariants, trial, [*trial.failures, *trial.tolerated])

    def print_passes(assertions: Iterable[Assertion]) -> None:
        for each in (each for each in assertions if each.id in shown.passed):
            screen.line("  ", (f"✓ {each.file}:{each.line}", "green"), (f"  {each.id}", "dim"))

    for turn in range(len(trial.exchanges) + 2):
        if 0 < turn <= len(trial.exchanges):
            _print_turn(screen, turn, trial.exchanges[turn - 1])
            print_passes(a for each in case.turns[turn - 1 : turn] for a in each.assertions)
        elif turn and trial.fault and trial.fault.turn == turn and trial.fault.input is not None:
            screen.field(f"{turn} user", as_text(trial.fault.input))
            if trial.fault.partial:
                _print_work(screen, trial.fault.partial)
        for failure in (failure for failure in failures if failure.turn == turn):
            print_failure(screen, failure, invariants.get(failure.invariant))
    print_passes(case.assertions)
    if held := [name for name, tally in trial.invariants.items() if not tally.violated]:
        screen.field("held", listed(held, len(held)), "green")
    screen.field("stored", shown.run.name, "dim")


def _print_work(screen: Screen, exchange: Exchange) -> None:
    for label, text in step_lines(exchange.steps):
        screen.field(label, clip(text, _LONGEST_VALUE), "dim", 4 if label == "request" else 6)
    for action in exchange.observation.get("actions", ()):
        args = f" {show(action['args'], _LONGEST_VALUE)}" if action["args"] else ""
        status = f" → {action['status']}" if action["status"] else ""
        result = "" if action["result"] is None else f": {show(action['result'], _LONGEST_VALUE)}"
        screen.field("", f"· {action['name']}{args}{status}{result}", "dim")


def _print_turn(screen: Screen, turn: int, exchange: Exchange) -> None:
    seen = exchange.observation
    screen.field(f"{turn} user", as_text(exchange.input))
    _print_work(screen, exchange)
    screen.field(f"{turn} agent", seen.get("text") or "(no text)")
    if "state" in seen:
        screen.field("state", show(seen["state"], _LONGEST_VALUE), "dim")
    if "diff" in seen:
        screen.field("diff", seen["diff"].rstrip("\n") or "(no file changed)", "dim")


def compared_json(found: Compared) -> dict[str, Any]:
    sides = zip(found.runs, found.adapters, found.results, strict=True)
    return {
        "runs": found.runs,
        **as_data(found.reasons),
        **comparison_json(found.changes),
        "p_value": found.p_value,
        "p_drop": found.p_drop,
        "compared": found.compared,
        "sides": [
            {"run": run, "adapter": adapter, "splits": results.splits, "usage": results.usage}
            for run, adapter, results in sides
        ],
        "differences": found.differences,
    }


def side_by_side_json(made: SideBySide) -> dict[str, Any]:
    return {
        **as_data(made.reasons),
        "runs": [
            {"adapter": run.stored.header.adapter, "ok": run.results.colour == "green"}
            | run_json(run)
            for run in made.runs
        ],
        "comparisons": [compared_json(found) for found in made.comparisons],
        **({"pass_without_skills": made.pass_without_skills} if made.tests_skills else {}),
    }


def _turn_json(turn: Exchange) -> dict[str, Any]:
    steps = {"steps": turn.steps} if turn.steps else {}
    return {"input": turn.input, **turn.observation, "seconds": turn.seconds, **steps}


def shown_json(shown: Shown) -> dict[str, Any]:
    trial = shown.trial
    partial = trial.fault.partial if trial.fault else None
    return {
        "run": shown.run.name,
        "case": trial.case,
        "verdict": shown.case.verdict,
        "trial": trial.number,
        "trials": [outcome.verdict for outcome in shown.case.outcomes],
        "turns": [_turn_json(each) for each in trial.exchanges],
        **({"unfinished_turn": _turn_json(partial)} if partial else {}),
        "passed": shown.passed,
        "failures": [failure_json(f, trial.number) for f in (*trial.failures, *trial.tolerated)],
    }
