"""Adds trials up into verdicts for cases, splits and the run."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from evalkit.core.cases import SPLITS, Case
from evalkit.core.reasons import Reason, colour_of, red_first
from evalkit.core.results import (
    BaselineComparison,
    CaseResult,
    Planned,
    Policy,
    Results,
    SplitResult,
    Tallies,
    TrialOutcome,
    Usage,
)
from evalkit.core.stats import pass_k, percentile, wilson
from evalkit.core.trials import AGENT, Bill, Failure, Trial, Verdict
from evalkit.store.runs import StoredRun

_ROUNDING = 1e-9
_DIGITS = 10
WORST_FIRST = ("red", "inconclusive", "green")


def joined(parts: Sequence[Results]) -> Results:
    """Joins the results of two splits. The latencies are those of the first."""
    first, last = parts[0], parts[-1]
    if first is last:
        return first
    checked = Counter({each.invariant.id: each.checked for each in last.invariants})
    violated = Counter({each.invariant.id: each.violated for each in last.invariants})
    one, other = first.baseline, last.baseline
    return replace(
        first,
        colour=min(first.colour, last.colour, key=WORST_FIRST.index),
        reasons=list(dict.fromkeys(first.reasons + last.reasons)),
        tape_notes=tuple(dict.fromkeys(first.tape_notes + last.tape_notes)),
        splits=first.splits | last.splits,
        cases=first.cases + last.cases,
        invariants=[
            replace(
                each,
                checked=each.checked + checked[each.invariant.id],
                violated=each.violated + violated[each.invariant.id],
            )
            for each in first.invariants
        ],
        unfinished=first.unfinished + last.unfinished,
        usage=_added(first.usage, last.usage),
        holdout_use=last.holdout_use,
        baseline=BaselineComparison(
            one.splits | other.splits,
            other.ids,
            list(dict.fromkeys(one.notes + other.notes)),
            one.breaches + other.breaches,
            one.doubts + other.doubts,
            one.rechecks + other.rechecks,
        )
        if one and other
        else None,
    )


def _added(one: Usage, other: Usage) -> Usage:
    costs = [each.cost for each in (one, other) if each.cost is not None]
    unpriced = one.unpriced or other.unpriced
    return replace(
        one,
        calls=one.calls + other.calls,
        cache_hits=one.cache_hits + other.cache_hits,
        tokens=one.tokens + other.tokens,
        replayed=one.replayed + other.replayed,
        cost=sum(costs) if costs and not unpriced else None,
        unpriced=unpriced,
    )


class Scoreboard:
    """Adds a run's trials up. It keeps no replies, so its memory does not grow with their size."""

    def __init__(self, run: StoredRun) -> None:
        self.run = run
        self.outcomes: dict[tuple[str, int], TrialOutcome] = {}
        self._calls = self._cache_hits = self._tokens = 0
        self._bill: Bill | None = None
        self._latencies: list[float] = []

    @classmethod
    def of_stored(cls, run: StoredRun) -> "Scoreboard":
        board = cls(run)
        for position, trial in run.trials.records():
            board.add(trial, position)
        return board

    def add(self, trial: Trial, position: int) -> None:
        self._calls += trial.calls
        self._cache_hits += trial.cache_hits
        self._tokens += trial.tokens
        if trial.bill:
            self._bill = trial.bill + self._bill
        if trial.calls and not (trial.cache_hits or (trial.bill and trial.bill.replayed)):
            self._latencies += [each.seconds for each in trial.exchanges if each.seconds]
        self.outcomes[trial.case, trial.number] = TrialOutcome(
            trial.verdict,
            position,
            trial.failures,
            trial.tolerated,
            trial.invariants or None,
            trial.is_finished,
            sum(exchange.seconds for exchange in trial.exchanges),
            trial.is_untapped,
        )

    def results(self, only: Sequence[str] = SPLITS) -> Results:
        header = self.run.header
        cases = [
            self._case_result(planned) for planned in self.run.plan if planned.case.split in only
        ]
        outcomes = [outcome for case in cases for outcome in case.outcomes]
        tallies = Tallies()
        for outcome in outcomes:
            if outcome.invariants:
                tallies.add(outcome.invariants)
        invariants = tallies.results(header.invariants)
        splits: dict[str, SplitResult] = {
            split: _split_result(members)
            for split in SPLITS
            if (members := [case for case in cases if case.planned.case.split == split])
        }
        unfinished = sum(not outcome.finished for outcome in outcomes)

        reasons = [result.reason() for result in invariants if result.broken]
        if unfinished:
            reasons.append(Reason.of("trials_unfinished", n=unfinished))
        if header.shard and not cases:
            reasons.append(Reason.of("empty_shard"))
        reasons += filter(None, (_shortfall(*each, header.policy) for each in splits.items()))
        found = (splits, cases, invariants, unfinished, self._usage())
        return Results(colour_of(reasons), red_first(reasons), *found, sandbox=header.sandbox)

    def _usage(self) -> Usage:
        ordered = sorted(self._latencies)
        median, p95 = (round(percentile(ordered, at), 6) if ordered else None for at in (0.5, 0.95))
        bill = self._bill or Bill()
        cost = bill.cost if self._bill and not bill.unpriced else None
        counts = self._calls, self._cache_hits, self._tokens
        return Usage(*counts, median, p95, bill.replayed, cost, bill.unpriced or None)

    def _case_result(self, planned: Planned) -> CaseResult:
        case = planned.case
        outcomes = tuple(
            self.outcomes.get((case.id, number)) or _not_run(case)
            for number in range(planned.trials)
        )
        verdicts = [outcome.verdict for outcome in outcomes]
        fresh: list[Verdict] = []
        while further := self.outcomes.get((case.id, planned.trials + len(fresh))):
            fresh.append(further.verdict)
        return CaseResult(planned, case_verdict(case, verdicts), outcomes, tuple(fresh))


def case_verdict(case: Case, trials: Sequence[Verdict]) -> Verdict:
    if not trials:
        return "skip"
    needed = min(case.min_pass or len(trials), len(trials))
    if trials.count("fail") > len(trials) - needed:
        return "fail"
    return "pass" if trials.count("pass") >= needed else "error"


def _not_run(case: Case) -> TrialOutcome:
    message = "this trial was not run; `evalkit run --resume` finishes the run"
    failure = Failure(AGENT, "error", message, 0, case.file, case.line)
    return TrialOutcome("error", None, (failure,), finished=False)


def _split_result(cases: Sequence[CaseResult]) -> SplitResult:
    counts = Counter(case.verdict for case in cases)
    scored = len(cases) - counts["skip"]
    low, high = wilson(counts["pass"], scored)
    curve = pass_k((case.passed_trials, len(case.outcomes)) for case in cases if case.outcomes)
    return SplitResult(
        cases=len(cases),
        passed=counts["pass"],
        failed=counts["fail"],
        errored=counts["error"],
        skipped=counts["skip"],
        pass_rate=counts["pass"] / scored if scored else None,
        interval=(round(low, _DIGITS), round(high, _DIGITS)),
        pass_k={k: round(chance, _DIGITS) for k, chance in curve.items()},
    )


def _shortfall(name: str, split: SplitResult, policy: Policy) -> Reason | None:
    needed, scored = policy.min_pass_rate[name], split.scored
    if not scored:
        return Reason.of("all_cases_skipped", split=name)
    if (split.passed + split.errored) / scored < needed - _ROUNDING:
        code = "cases_failed" if needed == 1 else "pass_rate_low"
        return Reason.of(code, split=name, failed=split.failed, scored=scored, needed=needed)
    if (
        split.errored / scored > policy.max_error_rate + _ROUNDING
        or split.passed / scored < needed - _ROUNDING
        or split.errored == scored
    ):
        return Reason.of("cases_errored", split=name, errored=split.errored, scored=scored)
    return None
