"""Draws further trials of one fault, with it and without, for the rule that confirms suspects."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from evalkit.core.cases import Case
from evalkit.core.confirmation import ShowsSymptom
from evalkit.core.trials import Trial
from evalkit.proof.sandbox.behaviour import Path, divergences, observations
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.diverging import has_diverged, judged_so_far
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.runner.execute import grader_for
from evalkit.runner.job import Job

# Past the control's numbers, so that --cache gives none of its replies again.
_FIRST_NUMBER = 100


class Fails(NamedTuple):
    assertion: str
    invariant: str


class Errs(NamedTuple):
    """The trial could not be checked."""


class Differs(NamedTuple):
    turn: int
    path: Path


class FreshTrials:
    """The copy is planted and built again only when the side changes. Close it to restore it."""

    def __init__(self, sandbox: Sandbox, control: Control, job: Job, patch: Patch) -> None:
        self._sandbox, self._control, self._job = sandbox, control, job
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
            planting = self._sandbox.planted(self._patch if with_fault else Patch())
            variant = self._planted.enter_context(planting)
            self._job, self._side = replace(self._job, variant=variant), with_fault
        if replies := self._control.replies:
            trials = [(case, replies.numbers[case.id]) for case, _ in trials]
        done = self._sandbox.run(self._job, trials, gives_up=True, until=until)
        if not any(map(has_diverged, done)):
            return done
        with grader_for(replace(self._job, judge=None), self._sandbox.budget) as grader:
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
            theirs = observations(trial.exchanges, self._sandbox.scratch)
            found = divergences(self._control.observed[trial.case], theirs)
            return any((turn, path) == symptom for turn, path, _, _ in found)
        own = [f for f in trial.failures + trial.tolerated if f.assertion == symptom.assertion]
        if any(failure.verdict == "fail" for failure in own):
            return True
        return None if own or trial.fault else False
