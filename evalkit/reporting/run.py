"""Renders a run, on the terminal and as JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from evalkit.commands.run import FinishedRun
from evalkit.core.cases import Case, Invariant
from evalkit.core.reasons import as_data
from evalkit.core.results import (
    CHANGE_KINDS,
    BaselineComparison,
    CaseResult,
    InvariantResult,
    Results,
    TrialOutcome,
)
from evalkit.core.trials import AGENT, TAP_BYPASSED, Exchange, Failure, Step, Trial, outcome_of
from evalkit.core.wording import as_text, clip, count, listed, show
from evalkit.reporting.screen import COLOURS, Screen
from evalkit.reporting.summary import describe_gap, describe_split, describe_usage, describe_use
from evalkit.runner.grading import turn_at_fault
from evalkit.runs.comparison import gap_between
from evalkit.runs.triggers import trigger_rates

DETAILED_CASES = 20
_FAILURES_PER_CASE = 8
_TURNS = 12
_TEXT = 600
_CURVE_POINTS = 6


def print_summary(screen: Screen, results: Results) -> None:
    print_splits(screen, results)
    shown = [case for case in results.cases if not case.planned.sealed]
    if flaky := [case for case in shown if case.flaky]:
        scores = (f"{case.id} ({case.passed_trials} of {len(case.outcomes)})" for case in flaky)
        screen.field("flaky", listed(scores), "yellow", 0)
    reasons: dict[str, list[str]] = {}
    for case in shown:
        if case.verdict == "skip":
            reasons.setdefault(case.planned.case.skip, []).append(case.id)
    for reason, ids in reasons.items():
        screen.field("skipped", f"{listed(ids)}: {reason}", "yellow", 0)
    if results.invariants:
        outcomes = (outcome for case in results.cases for outcome in case.outcomes)
        print_invariants(screen, results.invariants, (f for o in outcomes for f in o.failures))
    print_triggers(screen, results)
    if usage := describe_usage(results.usage):
        screen.field("usage", usage, "", 0)
    if results.is_untapped:
        screen.field("tap", TAP_BYPASSED, "yellow", 0)
    for note in results.tape_notes:
        screen.field("tape", note, "", 0)
    screen.sandbox(results.sandbox)
    if results.baseline:
        print_comparison(screen, results.baseline)
    if any(case.planned.sealed and case.verdict in ("fail", "error") for case in results.cases):
        screen.field(
            "sealed", "--reveal shows which holdout cases did not pass, and is logged", "dim", 0
        )


def print_triggers(screen: Screen, results: Results) -> None:
    totals: dict[tuple[str, bool], tuple[int, int]] = {}
    for each in trigger_rates(results):
        loaded, trials = totals.get(key := (as_text(each.skill), each.should_trigger), (0, 0))
        totals[key] = loaded + each.loaded, trials + each.trials
    for (skill, is_wanted), (loaded, trials) in totals.items():
        rate = f"{loaded:,} of {count(trials, 'trial')} ({loaded / trials:.0%})"
        where = "required" if is_wanted else "forbidden"
        screen.field("trigger", f"{skill} loaded in {rate} where it is {where}", "", 0)


def print_splits(screen: Screen, *runs: Results) -> None:
    for name, split in (item for results in runs for item in results.splits.items()):
        screen.field(name, describe_split(split), "bold", 0)
        if len(split.pass_k) > 1:
            points = list(split.pass_k.items())
            points = points[: _CURVE_POINTS - 1] + points[_CURVE_POINTS - 1 :][-1:]
            screen.field("", "  ".join(f"pass^{k} {rate:.3f}" for k, rate in points), "", 0)
    if gap := gap_between(*runs):
        screen.field("gap", describe_gap(gap), "", 0)
    if use := runs[-1].holdout_use:
        screen.field("", describe_use(use), "dim", 0)


def print_comparison(
    screen: Screen, comparison: BaselineComparison, label: str = "baseline"
) -> None:
    rows = []
    for split, changes in comparison.splits.items():
        for kind in CHANGE_KINDS:
            if found := getattr(changes, kind):
                names = listed(comparison.names(split, kind), 10) or "sealed"
                style = "red" if kind == "regressed" else ""
                rows.append((f"{len(found):,} {split} {kind}: {names}", style))
    for text, style in [*(rows or [("no change", "")]), *((n, "yellow") for n in comparison.notes)]:
        screen.field(label, text, style, 0)
        label = ""


def print_invariants(
    screen: Screen, invariants: Sequence[InvariantResult], failures: Iterable[Failure]
) -> None:
    held = [each for each in invariants if each.checked and not each.violated]
    checks = count(sum(each.checked for each in held), "check")
    screen.field("invariant", f"{len(held)} of {len(invariants)} held in {checks}", "", 0)
    for each in invariants:
        if each.violated:
            text = f"{each.invariant.id}: violated in {each.violated:,} of {each.checked:,}"
            within = "" if each.broken else ", within its max_violation_rate"
            screen.field("", text + within, "red" if each.broken else "yellow", 0)
    errored = {f.invariant for f in failures if f.verdict == "error"}
    if names := [each.invariant.id for each in invariants if each.invariant.id in errored]:
        screen.field("", f"could not be checked: {listed(names)}", "yellow", 0)
    unchecked = [each.invariant.id for each in invariants if not each.checked]
    if idle := [name for name in unchecked if name not in errored]:
        screen.field("", f"never triggered: {listed(idle)}", "yellow", 0)


def print_run(
    screen: Screen, finished: FinishedRun, *, rerun: Callable[[Case], str], seconds: float
) -> None:
    run, results = finished.stored, finished.results
    broken = {each.invariant.id: each.invariant for each in results.invariants if each.broken}
    troubled = [(case, found) for case in results.cases if (found := _trouble(case, broken))]
    troubled.sort(key=lambda pair: pair[0].verdict != "fail")
    invariants = {invariant.id: invariant for invariant in run.header.invariants}
    for case, (number, outcome, failures) in troubled[:DETAILED_CASES]:
        _print_heading(screen, case, number)
        if outcome.position is not None:
            trial = run.trials.at(outcome.position)
            failures = at_their_turns(case.planned.case, invariants, trial, failures)
            print_conversation(screen, trial, failures, invariants)
        screen.field("rerun", rerun(case.planned.case), "cyan")
        screen.line()
    if rest := [case.id for case, _ in troubled[DETAILED_CASES:]]:
        screen.field("also", f"{count(len(rest), 'more case')} did not pass: {listed(rest)}", "", 0)
        screen.line()
    print_summary(screen, results)
    screen.field("stored", f"{run.name} ({seconds:.1f} s)", "dim", 0)
    screen.verdict(results.colour, "; ".join(results.reasons) or _good_news(results))


def at_their_turns(
    case: Case, invariants: dict[str, Invariant], trial: Trial, failures: Iterable[Failure]
) -> list[Failure]:
    """Moves each failure to the turn that caused it, which is the one that the page marks."""
    rules = invariants.values()
    return [replace(f, turn=turn_at_fault(case, rules, trial, f) or f.turn) for f in failures]


def step_lines(steps: Iterable[Step]) -> Iterator[tuple[str, str]]:
    """Yields a label and a text for each thing that passed the tap in a turn, in order."""
    number = 0
    for step in steps:
        if step.model:
            number += 1
            offered = f", offering {', '.join(step.tools)}" if step.tools else ""
            yield "request", f"{number} to {step.model}{offered}"
        for prompt in step.sent:
            yield "result" if prompt["kind"] == "tool" else str(prompt["kind"]), prompt["text"]
        if step.answer:
            yield "answer", step.answer
        yield from (("call", f"{call['name']} {as_text(call['args'])}") for call in step.calls)
        if step.error:
            yield "error", step.error
        for sent in step.requests:
            body = "" if sent["json"] is None else f" {as_text(sent['json'])}"
            yield "http", f"{sent['method']} {sent['url']}{body} → {sent['status']}"


def print_conversation(
    screen: Screen, trial: Trial, failures: Sequence[Failure], invariants: dict[str, Invariant]
) -> None:
    """Prints the turns up to the last failure, with each failure under its turn."""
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
            if partial := trial.fault.partial:
                _print_actions(screen, partial)
                if partial.steps and (reason := partial.steps[-1].error):
                    screen.field("model", _as_text(reason), "dim")
        for failure in shown:
            if failure.turn == turn:
                print_failure(screen, failure, invariants.get(failure.invariant))
    if len(failures) > len(shown):
        screen.field("", f"and {len(failures) - len(shown):,} more; --json lists them all", "dim")


def _trouble(
    case: CaseResult, broken: dict[str, Invariant]
) -> tuple[int, TrialOutcome, list[Failure]] | None:
    """Returns the trial that best shows what went wrong in a case, if anything did."""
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
    _print_actions(screen, exchange)


def _print_actions(screen: Screen, exchange: Exchange) -> None:
    for action in exchange.observation.get("actions", [])[:_FAILURES_PER_CASE]:
        args = f" {show(action['args'], 120)}" if action["args"] else ""
        status = f" → {outcome_of(action)}" if action["status"] else ""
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


def run_json(finished: FinishedRun) -> dict[str, Any]:
    run, results = finished.stored, finished.results
    shown = [case for case in results.cases if not case.planned.sealed]
    extras = {
        "baseline": results.baseline and comparison_json(results.baseline),
        "tap_warning": results.is_untapped and TAP_BYPASSED,
        "sandbox": results.sandbox,
        "triggers": list(trigger_rates(results)),
        "gap": gap_between(results),
        "holdout_use": results.holdout_use,
        "tape": results.tape_notes and {"mode": run.header.tape, "notes": results.tape_notes},
    }
    return {
        "run": run.name,
        **as_data(results.reasons),
        "splits": results.splits,
        "usage": results.usage,
        "cases": [_case(case) for case in shown],
        "flaky": [case.id for case in shown if case.flaky],
        "invariants": [invariant_json(result) for result in results.invariants],
        **{key: value for key, value in extras.items() if value},
    }


def comparison_json(comparison: BaselineComparison) -> dict[str, Any]:
    """Lists the changed cases whose ids may be shown. `splits` counts sealed cases too."""
    splits = comparison.splits
    return {
        **{
            kind: [name for split in splits for name in comparison.names(split, kind)]
            for kind in CHANGE_KINDS
        },
        "notes": comparison.notes,
        **({"rechecks": comparison.rechecks} if comparison.rechecks else {}),
        "splits": {
            split: {
                key: len(value) if key in CHANGE_KINDS else value
                for key, value in asdict(changes).items()
            }
            for split, changes in splits.items()
        },
    }


def invariant_json(result: InvariantResult) -> dict[str, Any]:
    return {"id": result.invariant.id, "checked": result.checked, "violated": result.violated}


def _case(result: CaseResult) -> dict[str, Any]:
    case = result.planned.case
    trials = list(enumerate(result.outcomes))
    entry = {
        "id": case.id,
        "split": case.split,
        "verdict": result.verdict,
        "trials": [outcome.verdict for outcome in result.outcomes],
        "failures": [
            failure_json(f, number) for number, outcome in trials for f in outcome.failures
        ],
    }
    if tolerated := [
        failure_json(f, number) for number, outcome in trials for f in outcome.tolerated
    ]:
        entry["tolerated"] = tolerated
    if case.skip:
        entry["skip"] = case.skip
    return entry


def failure_json(failure: Failure, trial: int) -> dict[str, Any]:
    entry = {
        "assertion": failure.assertion,
        "verdict": failure.verdict,
        "trial": trial,
        "turn": failure.turn or None,
        "file": failure.file,
        "line": failure.line,
        "message": failure.message,
    }
    if failure.code:
        entry["code"] = failure.code
    if failure.invariant:
        entry["invariant"] = failure.invariant
    return entry
