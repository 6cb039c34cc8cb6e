"""A run on the terminal: each failure with its conversation, then one summary."""

from collections.abc import Callable, Sequence
from typing import Any

from evalkit.model.case import Case, Invariant
from evalkit.model.results import CaseResult, Outcome, Results
from evalkit.model.trial import AGENT, Exchange, Failure, Trial
from evalkit.model.wording import as_text, clip, count, listed, show
from evalkit.reporting.summary import print_summary
from evalkit.reporting.terminal.screen import COLOURS, Screen
from evalkit.store.stored_runs import StoredRun

DETAILED_CASES = 20
_FAILURES_PER_CASE = 8
_TURNS = 12
_TEXT = 600


def print_run(
    screen: Screen, run: StoredRun, results: Results, rerun: Callable[[Case], str], seconds: float
) -> None:
    broken = {each.invariant.id: each.invariant for each in results.invariants if each.broken}
    troubled = [(case, found) for case in results.cases if (found := _trouble(case, broken))]
    troubled.sort(key=lambda pair: pair[0].verdict != "fail")
    invariants = {invariant.id: invariant for invariant in run.header.invariants}
    for case, (number, outcome, failures) in troubled[:DETAILED_CASES]:
        _print_heading(screen, case, number)
        if outcome.position is not None:
            print_conversation(screen, run.trials.at(outcome.position), failures, invariants)
        screen.field("rerun", rerun(case.planned.case), "cyan")
        screen.line()
    if rest := [case.id for case, _ in troubled[DETAILED_CASES:]]:
        screen.field("also", f"{count(len(rest), 'more case')} did not pass: {listed(rest)}", "", 0)
        screen.line()
    print_summary(screen, results)
    screen.field("stored", f"{run.name} ({seconds:.1f} s)", "dim", 0)
    screen.verdict(results.colour, "; ".join(results.reasons) or _good_news(results))


def print_conversation(
    screen: Screen, trial: Trial, failures: Sequence[Failure], invariants: dict[str, Invariant]
) -> None:
    """The turns up to the last failure, with each failure under the turn that it concerns."""
    shown = failures[:_FAILURES_PER_CASE]
    last = max(failure.turn for failure in shown)
    first = max(1, min(failure.turn for failure in shown) - _TURNS + 1)
    if first > 1:
        screen.field("", f"({count(first - 1, 'earlier turn')} left out)", "dim")
    for turn in range(first if first > 1 else 0, last + 1):
        if 0 < turn <= len(trial.exchanges):
            _print_exchange(screen, turn, trial.exchanges[turn - 1])
        elif turn and trial.fault and trial.fault.turn == turn and trial.fault.input is not None:
            screen.field(f"{turn} user", _as_text(trial.fault.input))
        for failure in shown:
            if failure.turn == turn:
                print_failure(screen, failure, invariants.get(failure.invariant))
    if len(failures) > len(shown):
        screen.field("", f"and {len(failures) - len(shown):,} more; --json lists them all", "dim")


def _trouble(
    case: CaseResult, broken: dict[str, Invariant]
) -> tuple[int, Outcome, list[Failure]] | None:
    """The trial that best shows why the case needs a look. One that never ran shows nothing."""
    if case.planned.sealed or (case.verdict == "pass" and not broken):
        return None
    candidates = []
    for number, outcome in enumerate(case.outcomes):
        failures = [*outcome.failures, *(f for f in outcome.tolerated if f.invariant in broken)]
        violates = any(f.invariant in broken and f.verdict == "fail" for f in failures)
        if failures and outcome.position is not None and (violates or case.verdict != "pass"):
            rank = (not violates, outcome.verdict != "fail", number)
            candidates.append((rank, (number, outcome, sorted(failures, key=lambda f: f.turn))))
    return min(candidates)[1] if candidates else None


def _print_heading(screen: Screen, result: CaseResult, number: int) -> None:
    case = result.planned.case
    verdict = "fail" if result.verdict == "pass" else result.verdict
    trials = len(result.outcomes)
    score = f"  {result.passed_trials} of {trials} trials passed; this is trial {number + 1}"
    place = f"{case.file}:{case.line}"
    screen.heading(
        verdict.upper(), COLOURS[verdict], case.id, place + score if trials > 1 else place
    )
    if case.origin:
        screen.field("origin", clip(case.origin.strip(), _TEXT), "dim")


def _print_exchange(screen: Screen, turn: int, exchange: Exchange) -> None:
    observation = exchange.observation
    screen.field(f"{turn} user", _as_text(exchange.input))
    text = observation.get("text")
    screen.field(f"{turn} agent", _as_text(text) if text else "(no text)", "" if text else "dim")
    for action in observation.get("actions", [])[:_FAILURES_PER_CASE]:
        args = f" {show(action['args'], 120)}" if action["args"] else ""
        status = f" → {action['status']}" if action["status"] else ""
        screen.field("", f"· {action['name']}{args}{status}", "dim")


def print_failure(screen: Screen, failure: Failure, invariant: Invariant | None) -> None:
    colour = COLOURS[failure.verdict]
    what = "the agent" if failure.assertion == AGENT else failure.assertion
    mark = "✗" if failure.verdict == "fail" else "!"
    screen.line("  ", (f"{mark} {failure.file}:{failure.line}", colour), (f"  {what}", "dim"))
    if invariant and invariant.says:
        screen.field("rule", invariant.says.strip(), indent=4)
    if mismatch := failure.mismatch:
        screen.field("expected", mismatch.expected, "green", 4)
        screen.field("seen", mismatch.seen, "red", 4)
        if mismatch.advice:
            screen.field("hint", mismatch.advice, indent=4)
    else:
        screen.field("error", failure.message, colour, 4)


def _as_text(value: Any) -> str:
    return clip(as_text(value), _TEXT)


def _good_news(results: Results) -> str:
    splits = results.splits.values()
    passed, scored = sum(split.passed for split in splits), sum(split.scored for split in splits)
    if passed == scored:
        return f"{count(passed, 'case')} passed"
    return f"{passed:,} of {scored:,} cases passed, which meets min_pass_rate"
