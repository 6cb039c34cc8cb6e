"""Plants one fault, runs the cases on it, and confirms each failure with fresh trials."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.registry import rests_on_observation
from evalkit.core.cases import Case, Invariant
from evalkit.core.confirmation import FailureCounts, ShowsSymptom, Suspect, until_one_is_worse
from evalkit.core.results import InvariantResult
from evalkit.core.trials import Exchange, Failure, Observation, Trial
from evalkit.proof.changes import Differs, changes_in, one_per_field
from evalkit.proof.control import Control, control_runs, divergences, has_diverged, observations
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.findings import Change, Witness
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import NotStarted, RunTrial, grader_for, signature
from evalkit.runner.grading import Grader
from evalkit.runner.job import Job

_FROM_TRAFFIC = ("actions", "prompts", "requests")

# Past the control's numbers, so that --cache gives none of its replies again.
_FIRST_NUMBER = 100

_SLOWDOWN = 10
_SPARE_SECONDS = 2.0
_CASES_PAST_CHANCE = 5


def judged_so_far(grader: Grader, case: Case, trial: Trial, control: Trial) -> Trial:
    """Grades a trial that left its recording, on the tool results and prompts that it had produced
    by then.

    The calls that were still to come are taken to go as in the control, so none is missed for being
    late. What the agent would have said or remembered is not known, and not observed.
    """
    at, seen = len(trial.exchanges), trial.fault and trial.fault.seen
    if not seen or at >= len(control.exchanges):
        return trial
    rest = [_traffic_of(exchange, control.tapped) for exchange in control.exchanges[at:]]
    changed = replace(rest[0], observation=_spliced(seen, rest[0].observation))

    def failures(exchanges: Sequence[Exchange]) -> list[Failure]:
        graded = grader.grade(case, trial.number, Transcript(tuple(exchanges)))
        return [failure for failure in graded.failures if failure.verdict == "fail"]

    # Some fail only because so little is observed.
    moot = {each.assertion for each in failures([*control.exchanges[:at], *rest])}
    found = [f for f in failures([*trial.exchanges, changed, *rest[1:]]) if f.assertion not in moot]
    return replace(trial, verdict="fail", failures=(*found, *trial.failures)) if found else trial


def _traffic_of(exchange: Exchange, tapped: Sequence[str]) -> Exchange:
    names = [name for name in _FROM_TRAFFIC if name in tapped and name in exchange.observation]
    return replace(exchange, observation={name: exchange.observation[name] for name in names})


def _spliced(seen: Observation, control: Observation) -> Observation:
    found: dict[str, Any] = {}
    if "actions" in control:
        answered = [each for each in seen["actions"] if each["status"] != "unknown"]
        found["actions"] = answered + control["actions"][len(answered) :]
    for name in control.keys() & seen.keys() & {"prompts", "requests"}:
        found[name] = seen[name] + control[name][len(seen[name]) :]
    return found


class Fails(NamedTuple):
    """The symptom that an assertion failed."""

    assertion: str
    invariant: str


class Errs(NamedTuple):
    """The symptom that a trial could not be checked."""


class FreshTrials:
    """Runs further trials with one fault and without it.

    The copy is planted and built again only when the side changes.
    """

    def __init__(self, copy: ProjectCopy, control: Control, job: Job, patch: Patch) -> None:
        self._copy, self._control, self._job = copy, control, job
        self._patch = patch
        self._cases = {case.id: case for case in control.cases}
        self._planted = ExitStack()
        self._side: bool | None = None
        self._drawn: Counter[tuple[bool, str]] = Counter()
        self.passed: dict[str, Trial] = {}
        """For each case, a fresh trial that passed with the fault."""

    def close(self) -> None:
        self._planted.close()
        self._side = None

    def run(
        self,
        with_fault: bool,
        trials: Sequence[tuple[Case, int]],
        until: Callable[[Trial], bool] | None = None,
    ) -> list[Trial]:
        if self._side != with_fault:
            self.close()
            planting = self._copy.planted(self._patch if with_fault else Patch())
            variant = self._planted.enter_context(planting)
            self._job, self._side = replace(self._job, variant=variant), with_fault
        if replies := self._control.replies:
            trials = [(case, replies.numbers[case.id]) for case, _ in trials]
        done = self._copy.run(self._job, trials, gives_up=True, until=until)
        if not any(map(has_diverged, done)):
            return done
        with grader_for(replace(self._job, judge=None), self._copy.budget) as grader:
            controls = self._control.trials
            return [judged_so_far(grader, self._cases[t.case], t, controls[t.case]) for t in done]

    def draw(self, with_fault: bool, sizes: Mapping[str, int]) -> list[tuple[str, ShowsSymptom]]:
        # A judge is noisy too, so it must grade both sides alike.
        self._job = replace(self._job, known_to_pass={})
        wanted = []
        for name, size in sizes.items():
            first = _FIRST_NUMBER + self._drawn[with_fault, name]
            wanted += [(self._cases[name], first + number) for number in range(size)]
            self._drawn[with_fault, name] += size
        trials = self.run(with_fault, wanted)
        if with_fault:
            self.passed |= {trial.case: trial for trial in trials if trial.verdict == "pass"}
        return [(trial.case, partial(self._shows, trial)) for trial in trials]

    def _shows(self, trial: Trial, symptom: Any) -> bool | None:
        errors = [failure for failure in trial.failures if failure.verdict == "error"]
        if isinstance(symptom, Errs):
            return bool(errors)
        if isinstance(symptom, Differs):
            theirs = observations(trial.exchanges, self._copy.scratch)
            found = divergences(self._control.observed[trial.case], theirs)
            return any((turn, path) == symptom for turn, path, _, _ in found)
        own = [f for f in trial.failures + trial.tolerated if f.assertion == symptom.assertion]
        if any(failure.verdict == "fail" for failure in own):
            return True
        return None if own or trial.fault else False


class UnchangedAgent:
    """Keeps an agent with no fault running, to compare faults against without a new start."""

    def __init__(self, copy: ProjectCopy) -> None:
        self._copy, self._running = copy, ExitStack()
        self._run: RunTrial | None = None

    def close(self) -> None:
        self._running.close()
        self._run = None

    def run(self, job: Job, trials: Sequence[tuple[Case, int]]) -> list[Trial]:
        with self._copy.planted(Patch()) as variant:
            if not self._run:
                starting = self._copy.started(replace(job, variant=variant))
                self._run = self._running.enter_context(starting)
            done = self._copy.gather((self._run(each) for each in trials), len(trials))
        if any(trial.verdict != "pass" for trial in done):
            self.close()
        return done


class TrialsWithoutRestart(FreshTrials):
    """Draws the first trials that confirm a fault from the process that showed it."""

    def __init__(
        self, copy: ProjectCopy, control: Control, job: Job, patch: Patch, unchanged: UnchangedAgent
    ) -> None:
        super().__init__(copy, control, job, patch)
        self._unchanged, self._draws = unchanged, 0

    def run(
        self,
        with_fault: bool,
        trials: Sequence[tuple[Case, int]],
        until: Callable[[Trial], bool] | None = None,
    ) -> list[Trial]:
        self._draws += 1
        if self._draws == 1:
            variant = self._planted.enter_context(self._copy.planted(self._patch))
            starting = self._copy.started(replace(self._job, variant=variant))
            self._run = self._planted.enter_context(starting)
        if with_fault and self._draws <= 2:
            running = (self._run(each) for each in trials)
            return self._copy.gather(running, len(trials), gives_up=True, until=until)
        if not with_fault and self._draws == 3:
            self.close()
            return self._unchanged.run(self._job, trials)
        self._draws = 3
        return super().run(with_fault, trials, until)


class Effect(Struct, frozen=True):
    """What one fault did to the cases.

    `witnesses` are the assertions that it made fail, and `failed` their cases and invariants. The
    trials could not decide on the assertions in `undecided`, whose owners are `in_doubt`. `errors`
    maps the cases and invariants that errored to a cause; "" is the agent as a whole. `by_chance`
    says that some failure did not recur. The `diverged` cases asked the model something new before
    anything failed. `is_live` says that `trials` were run with the real model.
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
    """Tries faults against one control.

    A `patient` one lets a fault take the user's whole time-out, where a case may look at the clock.
    `live_control` is given if faults that leave their recording may go on with the real model.
    """

    def __init__(
        self,
        copy: ProjectCopy,
        control: Control,
        *,
        patient: bool = False,
        live_control: Callable[[], Control] | None = None,
    ) -> None:
        self.copy, self.control = copy, control
        self._rule = copy.project.config.proof.rule
        self._patient, self._live_control = patient, live_control
        job = control.job_of(copy.job)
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
        """Runs every case with the fault.

        `claims` are the cases and invariants that it is meant to break.
        """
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
        return Experimenter(self.copy, self._live_control(), patient=self._patient)

    def try_until(
        self,
        patch: Patch,
        cases: Sequence[Case],
        until: Callable[[Trial], bool],
        unchanged: UnchangedAgent | None,
    ) -> Effect:
        """Runs cases with the fault, and begins none after a trial that `until` accepts."""
        running = None
        if unchanged:
            running = TrialsWithoutRestart(self.copy, self.control, self._job, patch, unchanged)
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
        """Returns the confirmed changes in behaviour, one for each field."""
        if effect.is_live:
            return self._live.changes(replace(effect, is_live=False))
        found = changes_in(effect.trials, self.control, self.copy)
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
        """Says whether more trials can tell anything new, which those of a recording cannot."""
        return self._job.adapter.kind.is_live

    def _fresh_trials(self, patch: Patch) -> FreshTrials:
        return FreshTrials(self.copy, self.control, self._job, patch)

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
        """Checks that errors come from the fault, since a real model fails now and then too."""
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
        """Returns, for each assertion, the case that was tried most and its counts.

        Where a steady agent needed no fresh trial, the counts are those of the first trial and of
        the control.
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
            counts = counts.plus(False, 0, control_runs(self.copy))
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
