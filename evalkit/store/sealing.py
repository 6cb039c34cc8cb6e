"""Keeps of a holdout case only its verdicts, under a name that says nothing."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing

from msgspec.structs import replace

from evalkit.model.case import Case
from evalkit.model.digest import digest
from evalkit.model.results import Results
from evalkit.model.run import Planned
from evalkit.model.trial import Exchange, Failure, Fault, Trial


def opaque(case_id: str) -> str:
    return digest(["holdout", case_id])


def stored_name(case: Case, *, sealed: bool) -> str:
    return opaque(case.id) if sealed and case.split == "holdout" else case.id


def sealed_plan(plan: Sequence[Planned]) -> list[Planned]:
    """Sorted by digest, since a place in the suite would give the case away."""
    hidden = [
        replace(
            planned,
            case=Case(
                opaque(case.id),
                split="holdout",
                k=case.k,
                min_pass=case.min_pass,
                skip="sealed" if case.skip else "",
            ),
            sealed=True,
            place=0,
        )
        for planned in plan
        if (case := planned.case).split == "holdout"
    ]
    hidden.sort(key=lambda planned: planned.case.id)
    return [*(planned for planned in plan if planned.case.split != "holdout"), *hidden]


def sealed_trials(trials: Generator[Trial], holdout: Collection[str]) -> Generator[Trial]:
    with closing(trials):
        for trial in trials:
            yield sealed_trial(trial) if trial.case in holdout else trial


def sealed_trial(trial: Trial) -> Trial:
    """Invariants are no secret, so it stays known which failed or could not be checked."""
    rules = sorted({(each.invariant, each.verdict) for each in trial.failures if each.invariant})
    return replace(
        trial,
        case=opaque(trial.case),
        exchanges=tuple(Exchange(None, {}, exchange.seconds) for exchange in trial.exchanges),
        failures=tuple(Failure(name, verdict, "sealed", invariant=name) for name, verdict in rules),
        tolerated=(),
        fault=trial.fault and Fault(trial.fault.cause, ""),
    )


def sealed_results(results: Results) -> Results:
    """As if the run had been sealed from the start."""
    holdout = {
        opaque(case.id): case
        for case in results.cases
        if case.planned.case.split == "holdout" and not case.planned.sealed
    }
    hidden = [
        replace(
            holdout[planned.case.id],
            planned=planned,
            outcomes=tuple(
                replace(outcome, failures=(), tolerated=())
                for outcome in holdout[planned.case.id].outcomes
            ),
        )
        for planned in sealed_plan([case.planned for case in holdout.values()])
    ]
    shown = [c for c in results.cases if c.planned.sealed or c.planned.case.split != "holdout"]
    return replace(results, cases=shown + hidden)
