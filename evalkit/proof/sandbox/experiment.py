"""Plants one fault, runs the cases that passed the control, and says what came of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.difference import MISSING
from evalkit.model.case import Invariant
from evalkit.model.results import InvariantResult
from evalkit.model.secrets import hide
from evalkit.model.trial import Failure, Trial
from evalkit.model.wording import show
from evalkit.proof.findings import Change
from evalkit.proof.sandbox.behaviour import divergences, dotted, observations
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.sandbox.suggestions import suggest
from evalkit.runner.execute import Job, NotStarted, signature

_SLOWDOWN = 10
_SPARE_SECONDS = 2.0
_QUICK_TURN_SECONDS = 0.005
_CASES_BY_CHANCE = 2
_LEAD_IN = 40
_CHANGES_SHOWN = 3
_CHANGES_TRIED = 40


class Effect(Struct, frozen=True):
    """`caught_by` holds the assertions that failed, and `failed` their cases and invariants.

    `errors` maps the cases and invariants that errored to a cause; "" is the agent as a whole.
    """

    caught_by: list[str] = []
    failed: list[str] = []
    errors: dict[str, str] = {}
    timed_out: bool = False
    trials: Sequence[Trial] = ()
    unconfirmed: bool = False


class Experimenter:
    def __init__(self, sandbox: Sandbox, control: Control, preload: tuple[str, ...] = ()) -> None:
        self.sandbox, self.control, self.preload = sandbox, control, preload
        job = sandbox.job
        is_rated = any(invariant.max_violation_rate is not None for invariant in job.invariants)
        passed = {name: signature(trial.exchanges) for name, trial in control.trials.items()}
        self._job = replace(
            job,
            # An endless loop shows long before the user's own limit.
            timeout=min(job.timeout, _SPARE_SECONDS + _SLOWDOWN * control.slowest_turn),
            grading_timeout=job.timeout,
            start_timeout=2 * _SPARE_SECONDS + 3 * control.seconds,
            concurrency=1 if control.mean_turn < _QUICK_TURN_SECONDS else job.concurrency,
            # A rate needs every trial's tallies, so then none can go ungraded.
            known_to_pass={} if is_rated else passed,
        )

    def try_fault(self, patch: Patch, *, confirms: bool) -> Effect:
        """With `confirms`, a failure counts only if it recurs in most of `confirm` trials.

        So it is when few cases fail: noise too rare to show in the control looks like that.
        """
        try:
            with self.sandbox.planted(patch) as variant:
                job = replace(self._job, variant=replace(variant, preload=self.preload))
                wanted = [(case, 0) for case in self.control.cases]
                trials = self._in_order(self.sandbox.run(job, wanted, gives_up=True))
                suspected = self._failures(trials)
                failures = suspected
                if suspected and (confirms or len(dict(suspected)) <= _CASES_BY_CHANCE):
                    failures, passed = self._confirmed(job, suspected)
                    # What failed by chance is no change in behaviour either.
                    trials = trials if failures else self._in_order(trials + passed)
        except NotStarted as refusal:
            return Effect(errors={"": refusal.problems[0].message}, timed_out=refusal.timed_out)
        errors: dict[str, str] = {}
        for trial in trials:
            for failure in trial.failures:
                if failure.verdict == "error":
                    errors.setdefault(trial.case, f"{trial.case}: {failure.message}")
                    errors.setdefault(failure.invariant or trial.case, errors[trial.case])
        return Effect(
            caught_by=list(dict.fromkeys(failure.assertion for _, failure in failures)),
            failed=list(dict.fromkeys(n for case, f in failures for n in (f.invariant, case) if n)),
            errors=errors,
            timed_out=any(trial.fault and trial.fault.cause == "timeout" for trial in trials),
            trials=trials,
            unconfirmed=len(failures) < len(suspected),
        )

    def changes(self, effect: Effect) -> list[Change]:
        """The most telling changes in behaviour: one for each field, and noise left out."""
        found = sorted(
            islice(self._changes(effect.trials), _CHANGES_TRIED),
            key=lambda change: (change.suggestion is None, change.field.startswith("trace")),
        )
        firsts: dict[str, Change] = {}
        for change in found:
            firsts.setdefault(change.field, change)
        return list(firsts.values())[:_CHANGES_SHOWN]

    def _changes(self, trials: Sequence[Trial]) -> Iterator[Change]:
        root = str(self.sandbox.scratch.root)
        for trial in trials:
            ours, theirs = self.control.observed[trial.case], observations(trial.exchanges, root)
            for turn, path, old, new in divergences(ours, theirs):
                if not self.control.noise.covers(trial.case, turn, path):
                    suggestion = suggest(path, ours[turn - 1], theirs[turn - 1])
                    yield Change(trial.case, turn, dotted(path), *_contrast(old, new), suggestion)

    def _in_order(self, trials: list[Trial]) -> list[Trial]:
        by_case = {trial.case: trial for trial in trials}
        return [by_case[case.id] for case in self.control.cases if case.id in by_case]

    def _failures(self, trials: Sequence[Trial]) -> list[tuple[str, Failure]]:
        over_rate = {i.id for i in self._job.invariants if _is_over_its_rate(i, trials)}
        return [
            (trial.case, failure)
            for trial in trials
            for failure in (
                *trial.failures,
                *(f for f in trial.tolerated if f.invariant in over_rate),
            )
            if failure.verdict == "fail"
            and (trial.case, failure.assertion) not in self.control.unsteady
        ]

    def _confirmed(
        self, job: Job, suspected: list[tuple[str, Failure]]
    ) -> tuple[list[tuple[str, Failure]], list[Trial]]:
        """The failures that recur, and the further trials that passed."""
        confirm = self.sandbox.project.config.proof.confirm
        names = {case for case, _ in suspected}
        cases = [case for case in self.control.cases if case.id in names]
        again = [(case, number) for number in range(1, confirm) for case in cases]
        votes = Counter({(case, failure.assertion) for case, failure in suspected})
        trials = self.sandbox.run(job, again, gives_up=True)
        for trial in trials:
            failures = trial.failures + trial.tolerated
            votes.update({(trial.case, f.assertion) for f in failures if f.verdict == "fail"})
        recurring = [(case, f) for case, f in suspected if votes[case, f.assertion] * 2 > confirm]
        return recurring, [trial for trial in trials if trial.verdict == "pass"]


def _is_over_its_rate(invariant: Invariant, trials: Sequence[Trial]) -> bool:
    if invariant.max_violation_rate is None:
        return False
    tallies = [tally for trial in trials if (tally := trial.invariants.get(invariant.id))]
    checked, violated = sum(t.checked for t in tallies), sum(t.violated for t in tallies)
    return InvariantResult(invariant, checked, violated).broken


def _contrast(old: object, new: object) -> tuple[str, str]:
    """Two values for display. Long texts start shortly before their first difference."""
    if isinstance(old, str) and isinstance(new, str):
        old, new = hide(old), hide(new)
        unequal = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        cut = max(0, next(unequal, min(len(old), len(new))) - _LEAD_IN)
        if cut:
            old, new = f"…{old[cut:]}", f"…{new[cut:]}"
    return _shown(old), _shown(new)


def _shown(value: object) -> str:
    return "(absent)" if value is MISSING else show(value, 160)
