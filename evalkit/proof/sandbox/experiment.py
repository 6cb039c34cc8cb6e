"""Plants one fault, runs the cases that passed the control, and says what came of it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing, suppress
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.registry import rests_on_observation
from evalkit.core.cases import Case, Invariant
from evalkit.core.confirmation import FailureCounts, Suspect, until_one_is_worse
from evalkit.core.results import InvariantResult
from evalkit.core.trials import Trial
from evalkit.proof.findings import Change, Witness
from evalkit.proof.sandbox.changes import changes_in, one_per_field
from evalkit.proof.sandbox.control import Control, control_runs
from evalkit.proof.sandbox.diverging import has_diverged
from evalkit.proof.sandbox.fresh_trials import Errs, Fails, FreshTrials
from evalkit.proof.sandbox.running_trials import RunningTrials, UnchangedAgent
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.runner.execute import NotStarted, signature

_SLOWDOWN = 10
_SPARE_SECONDS = 2.0
_CASES_PAST_CHANCE = 5


class Effect(Struct, frozen=True):
    """`witnesses` are the assertions that the fault made fail, and `failed` their cases and
    invariants. The trials could not decide on those in `undecided`, nor on their `in_doubt`.

    `errors` maps the cases and invariants that errored to a cause; "" is the agent as a whole.
    `by_chance` says that some failure did not recur. The `diverged` cases asked the model something
    new before anything failed. `is_live` says that `trials` are of those, with the real model.
    """

    patch: Patch = Patch()
    witnesses: list[Witness] = []
    failed: list[str] = []
    undecided: list[Witness] = []
    in_doubt: list[str] = []
    errors: dict[str, str] = {}
    timed_out: bool = False
    trials: Sequence[Trial] = ()
    by_chance: bool = False
    diverged: list[str] = []
    is_live: bool = False

    @property
    def caught_by(self) -> list[str]:
        return [witness.assertion for witness in self.witnesses]


class Experimenter:
    """A `patient` one lets a fault take the user's whole time-out, where a case may see it.

    `live_control` is given if faults that diverge may go on with the real model.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        control: Control,
        *,
        patient: bool = False,
        live_control: Callable[[], Control] | None = None,
    ) -> None:
        self.sandbox, self.control = sandbox, control
        self._rule = sandbox.project.config.proof.rule
        self._patient, self._live_control = patient, live_control
        job = control.job_of(sandbox.job)
        plain = [case.id for case in control.cases if rests_on_observation(case, job.invariants)]
        # An endless loop shows long before the user's own limit.
        timeout = min(job.timeout, _SPARE_SECONDS + _SLOWDOWN * control.slowest_turn)
        # A rate needs every trial's tallies, so then none can go ungraded.
        is_rated = any(invariant.max_violation_rate is not None for invariant in job.invariants)
        self._job = replace(
            job,
            timeout=job.timeout if patient and len(plain) < len(control.cases) else timeout,
            grading_timeout=job.timeout,
            start_timeout=2 * _SPARE_SECONDS + 3 * control.seconds,
            concurrency=1 if control.is_quick else job.concurrency,
            trusts_tap=not all(trial.is_untapped for trial in control.trials.values()),
            known_to_pass={
                name: signature(control.trials[name].exchanges) for name in plain if not is_rated
            },
        )

    def try_fault(self, patch: Patch, claims: Collection[str] = ()) -> Effect:
        """`claims` are the cases and invariants that it is meant to break."""
        effect = self._tried(patch, claims, self.control.cases)
        is_settled = bool(effect.failed) and set(claims) <= set(effect.failed)
        if is_settled or not effect.diverged or not self._live_control:
            return effect
        cases = [case for case in self._live.control.cases if case.id in effect.diverged]
        if not cases:
            return effect
        live = self._live._tried(patch, claims, cases)
        return replace(
            live,
            witnesses=effect.witnesses + live.witnesses,
            failed=list(dict.fromkeys(effect.failed + live.failed)),
            errors=effect.errors | live.errors,
            is_live=True,
        )

    @cached_property
    def _live(self) -> "Experimenter":
        assert self._live_control is not None
        return Experimenter(self.sandbox, self._live_control(), patient=self._patient)

    def try_until(
        self,
        patch: Patch,
        cases: Sequence[Case],
        until: Callable[[Trial], bool],
        unchanged: UnchangedAgent | None,
    ) -> Effect:
        """No case is begun after a trial that `until` accepts."""
        running = None
        if unchanged:
            running = RunningTrials(self.sandbox, self.control, self._job, patch, unchanged)
        return self._tried(patch, (), cases, until, running)

    def _tried(
        self,
        patch: Patch,
        claims: Collection[str],
        cases: Sequence[Case],
        until: Callable[[Trial], bool] | None = None,
        running: FreshTrials | None = None,
    ) -> Effect:
        rounds = range(
            self._rule.effort.first_trials if self._can_repeat and not self.control.replies else 1
        )
        try:
            with closing(running or self._fresh_trials(patch)) as fresh:
                trials = fresh.run(True, [(case, n) for n in rounds for case in cases], until)
                order = {case.id: place for place, case in enumerate(cases)}
                trials.sort(key=lambda trial: (order[trial.case], trial.verdict == "pass"))
                failures = self._confirmed_failures(trials, claims, fresh)
                errors = self._confirmed_errors(trials, claims, failures, fresh)
        except NotStarted as refusal:
            return Effect(errors={"": refusal.problems[0].message}, timed_out=refusal.timed_out)
        worse = [each for each in failures if each.answer == "worse"]
        undecided = [each for each in failures if each.answer == "undecided"]
        # What went wrong by chance is no change in behaviour either.
        lucky = {each.case for each in failures + errors if each.answer != "worse"}
        lucky -= {each.case for each in worse + errors if each.answer in ("worse", "undecided")}
        firsts = {trial.case: trial for trial in reversed(trials)}
        kept = [fresh.passed.get(name) if name in lucky else firsts.get(name) for name in order]
        trials = [trial for trial in kept if trial]
        return Effect(
            patch,
            witnesses=self._witnesses(worse),
            failed=_owners(worse),
            undecided=self._witnesses(undecided),
            in_doubt=_owners(undecided),
            errors=_causes(trials),
            timed_out=any(trial.fault and trial.fault.cause == "timeout" for trial in trials),
            trials=trials,
            by_chance=any(each.answer == "chance" for each in failures),
            diverged=[trial.case for trial in trials if has_diverged(trial)],
        )

    def changes(self, effect: Effect) -> list[Change]:
        """The most telling changes in behaviour: one for each field, and noise left out."""
        if effect.is_live:
            return self._live.changes(replace(effect, is_live=False))
        found = changes_in(effect.trials, self.control, self.sandbox.scratch)
        is_proven = self.control.is_steady and bool(effect.witnesses or effect.errors)
        if is_proven or not self.control.is_noisy or not found or not self._can_repeat:
            return one_per_field([change for _, change in found])
        suspects = [Suspect(change.case, symptom) for symptom, change in found]
        with suppress(NotStarted), closing(self._fresh_trials(effect.patch)) as fresh:
            self._rule.confirm(
                suspects,
                fresh.draw,
                is_steady=self.control.is_steady,
                is_wanted=until_one_is_worse(suspects),
            )
        pairs = zip(suspects, found, strict=True)
        return one_per_field([change for each, (_, change) in pairs if each.answer == "worse"])

    @property
    def _can_repeat(self) -> bool:
        """A recording says the same each time."""
        return self._job.adapter.kind.is_live

    def _fresh_trials(self, patch: Patch) -> FreshTrials:
        return FreshTrials(self.sandbox, self.control, self._job, patch)

    def _confirmed_failures(
        self, trials: Sequence[Trial], claims: Collection[str], fresh: FreshTrials
    ) -> list[Suspect[Fails]]:
        suspects = self._suspects(trials)
        red = {each.case for each in suspects}
        # So many cases of a steady agent never fail together by chance, while others pass.
        is_past_chance = self.control.is_steady and self._rule.trusts_steadiness and not claims
        is_past_chance &= _CASES_PAST_CHANCE <= len(red) < len(self.control.cases)
        if is_past_chance or not self._can_repeat:
            for suspect in suspects:
                suspect.answer = "worse"
            return suspects

        def is_wanted(suspect: Suspect[Fails]) -> bool:
            """One witness will do for the fault, for each claim, and for each invariant."""
            shown = _owners([each for each in suspects if each.answer == "worse"])
            owed = {suspect.symptom.invariant, suspect.case if suspect.case in claims else ""}
            return not shown or bool(owed - {"", *shown}) or self._rule.effort.confirms_all

        claimed_first = sorted(suspects, key=lambda each: set(claims).isdisjoint(_owners([each])))
        self._rule.confirm(
            claimed_first, fresh.draw, is_steady=self.control.is_steady, is_wanted=is_wanted
        )
        return suspects

    def _confirmed_errors(
        self,
        trials: Sequence[Trial],
        claims: Collection[str],
        failures: Sequence[Suspect[Fails]],
        fresh: FreshTrials,
    ) -> list[Suspect[Errs]]:
        """A noisy agent's model also fails to answer now and then."""
        errored = dict.fromkeys(trial.case for trial in trials if _causes([trial]))
        shown = _owners([each for each in failures if each.answer == "worse"])
        if self.control.is_steady or (shown and set(claims) <= set(shown)):
            return [Suspect(case, Errs(), answer="worse") for case in errored]
        suspects = [Suspect(case, Errs()) for case in errored]
        self._rule.confirm(
            suspects,
            fresh.draw,
            is_wanted=lambda s: s.case in claims or all(e.answer != "worse" for e in suspects),
        )
        return suspects

    def _suspects(self, trials: Sequence[Trial]) -> list[Suspect[Fails]]:
        over_rate = {i.id for i in self._job.invariants if _is_over_its_rate(i, trials)}
        found = (
            (trial.case, Fails(failure.assertion, failure.invariant))
            for trial in trials
            for failure in (
                *trial.failures,
                *(f for f in trial.tolerated if f.invariant in over_rate),
            )
            if failure.verdict == "fail"
            and (trial.case, failure.assertion) not in self.control.standing
        )
        return [Suspect(*each) for each in dict.fromkeys(found)]

    def _witnesses(self, suspects: Sequence[Suspect[Fails]]) -> list[Witness]:
        """For each assertion, its best-tried case. Where a steady agent needed no fresh trial,
        the counts are those of the first trial and of the control.
        """
        best: dict[str, Suspect[Fails]] = {}
        for suspect in suspects:
            name = suspect.symptom.assertion
            best[name] = max(best.get(name, suspect), suspect, key=lambda each: each.attempts)
        return [Witness(name, each.case, self._counts(each)) for name, each in best.items()]

    def _counts(self, suspect: Suspect[Fails]) -> FailureCounts:
        counts = suspect.counts
        if suspect.answer == "worse" and not counts.trials_with:
            counts = counts.plus(True, 1)
        if suspect.answer == "worse" and not counts.trials_without:
            counts = counts.plus(False, 0, control_runs(self.sandbox))
        return counts


def _owners(suspects: Sequence[Suspect[Fails]]) -> list[str]:
    names = (name for each in suspects for name in (each.symptom.invariant, each.case))
    return list(dict.fromkeys(filter(None, names)))


def _causes(trials: Sequence[Trial]) -> dict[str, str]:
    errors: dict[str, str] = {}
    for trial in trials:
        for failure in trial.failures:
            if failure.verdict == "error" and failure.code != "diverged":
                errors.setdefault(trial.case, f"{trial.case}: {failure.message}")
                errors.setdefault(failure.invariant or trial.case, errors[trial.case])
    return errors


def _is_over_its_rate(invariant: Invariant, trials: Sequence[Trial]) -> bool:
    if invariant.max_violation_rate is None:
        return False
    tallies = [tally for trial in trials if (tally := trial.invariants.get(invariant.id))]
    checked, violated = sum(t.checked for t in tallies), sum(t.violated for t in tallies)
    return InvariantResult(invariant, checked, violated).broken
