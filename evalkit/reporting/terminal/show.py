"""One stored conversation, whole, with every verdict on it."""

from collections.abc import Iterable

from evalkit.model.case import Assertion
from evalkit.model.trial import Exchange
from evalkit.model.wording import as_text, listed, show
from evalkit.reporting.terminal.run import print_failure
from evalkit.reporting.terminal.screen import COLOURS, Screen
from evalkit.workspace.values import Shown

_VALUE = 2000


def print_shown(screen: Screen, shown: Shown) -> None:
    case, trial = shown.case.planned.case, shown.trial
    verdict = shown.case.verdict
    screen.heading(verdict.upper(), COLOURS[verdict], case.id, f"{case.file}:{case.line}")
    if len(outcomes := shown.case.outcomes) > 1:
        every = ", ".join(outcome.verdict for outcome in outcomes)
        screen.field("trial", f"{trial.number + 1} of {len(outcomes)} ({every})", "dim")
    invariants = {each.id: each for each in shown.run.header.invariants}
    failures = [*trial.failures, *trial.tolerated]

    def print_passes(assertions: Iterable[Assertion]) -> None:
        for each in (each for each in assertions if each.id in shown.passed):
            screen.line("  ", (f"✓ {each.file}:{each.line}", "green"), (f"  {each.id}", "dim"))

    for turn in range(len(trial.exchanges) + 2):
        if 0 < turn <= len(trial.exchanges):
            _print_turn(screen, turn, trial.exchanges[turn - 1])
            print_passes(a for each in case.turns[turn - 1 : turn] for a in each.assertions)
        elif turn and trial.fault and trial.fault.turn == turn and trial.fault.input is not None:
            screen.field(f"{turn} user", as_text(trial.fault.input))
        for failure in (failure for failure in failures if failure.turn == turn):
            print_failure(screen, failure, invariants.get(failure.invariant))
    print_passes(case.assertions)
    if held := [name for name, tally in trial.invariants.items() if not tally.violated]:
        screen.field("held", listed(held, len(held)), "green")
    screen.field("stored", shown.run.name, "dim")


def _print_turn(screen: Screen, turn: int, exchange: Exchange) -> None:
    seen = exchange.observation
    screen.field(f"{turn} user", as_text(exchange.input))
    for action in seen.get("actions", ()):
        args = f" {show(action['args'], _VALUE)}" if action["args"] else ""
        status = f" → {action['status']}" if action["status"] else ""
        result = "" if action["result"] is None else f": {show(action['result'], _VALUE)}"
        screen.field("", f"· {action['name']}{args}{status}{result}", "dim")
    screen.field(f"{turn} agent", seen.get("text") or "(no text)")
    if "state" in seen:
        screen.field("state", show(seen["state"], _VALUE), "dim")
