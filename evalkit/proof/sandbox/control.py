"""The control: the same cases on an unchanged copy, which every fault is held against."""

import time
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.cases import Case
from evalkit.core.trials import Observation, Trial
from evalkit.proof.findings import LeftOut
from evalkit.proof.sandbox.behaviour import Noise, learn_noise, observations
from evalkit.proof.sandbox.diverging import has_diverged
from evalkit.proof.sandbox.reusing import Replies
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.sandbox.scratch import Scratch
from evalkit.runner.job import Job, without_tapes

_MOSTLY = 0.6
_QUICK_TURN_SECONDS = 0.005
_TRIALS_OF_A_DOUBTFUL_CASE = 10


class Control(Struct, frozen=True):
    """`cases` passed, and `trials` holds one passing trial of each. `is_steady` says that no
    verdict varied. `standing` holds the (case, assertion) pairs that were tolerated every time.
    """

    cases: list[Case]
    trials: dict[str, Trial]
    observed: dict[str, list[Observation]]
    left_out: list[LeftOut]
    red_invariants: set[str]
    standing: set[tuple[str, str]]
    noise: Noise
    is_steady: bool
    slowest_turn: float
    mean_turn: float
    seconds: float
    replies: Replies | None = None
    """Where the model's replies come from, if it is held still."""
    has_diverged: bool = False
    """The agent's requests vary by themselves, so some left their recording."""
    imports: str = ""
    """The preloader's plan, for other copies."""

    def job_of(self, job: Job) -> Job:
        return _job_of(job, self.replies)

    @property
    def is_noisy(self) -> bool:
        return bool(self.noise) or not self.is_steady

    @property
    def is_quick(self) -> bool:
        """Too quick to be waiting for anything."""
        return self.mean_turn < _QUICK_TURN_SECONDS


def control_runs(sandbox: Sandbox) -> int:
    return max(2, sandbox.project.config.proof.confirm) if sandbox.job.adapter.kind.is_live else 1


def run_control(
    sandbox: Sandbox,
    cases: Sequence[Case],
    advance: Callable[[], None],
    replies: Replies | None = None,
    failed: Sequence[Trial] = (),
) -> Control:
    """Each run starts the agent anew, so that a value drawn at import shows as noise too.

    `failed` are trials of further cases, which have no replies on which they pass.
    """
    job = _job_of(sandbox.job, replies)
    seen: dict[str, list[Trial]] = {case.id: [] for case in cases}

    def run(wanted: list[tuple[Case, int]], advance: Callable[[], None] | None = None) -> float:
        wanted = [(case, replies.numbers[case.id] if replies else n) for case, n in wanted]
        with sandbox.planted(Patch()) as variant:
            started = time.monotonic()
            for trial in sandbox.run(replace(job, variant=variant), wanted, advance):
                seen[trial.case].append(trial)
            return time.monotonic() - started

    runs = control_runs(sandbox)
    with sandbox.preloader.learning():
        slowest_run = run([(case, 0) for case in cases], advance)
    for number in range(1, runs):
        slowest_run = max(slowest_run, run([(case, number) for case in cases], advance))
    if sandbox.preloader.has_packages and _preloading_shows(seen, sandbox.scratch):
        sandbox.preloader.forget()
        seen = {name: trials[:1] for name, trials in seen.items()}
        for number in range(1, runs):
            run([(case, number) for case in cases])
    is_steady = all(len({_failed(trial) for trial in trials}) == 1 for trials in seen.values())
    if not is_steady and (doubtful := [c for c in cases if not _is_green(c, seen[c.id])]):
        run([(case, n) for case in doubtful for n in range(runs, _TRIALS_OF_A_DOUBTFUL_CASE)])

    passed = [case for case in cases if _is_green(case, seen[case.id])]
    seen |= {trial.case: [trial] for trial in failed}
    trials = {c.id: next(t for t in seen[c.id] if t.verdict == "pass") for c in passed}
    failures = {name: [f for trial in own for f in trial.failures] for name, own in seen.items()}
    scratch = sandbox.scratch
    turns = [e.seconds for case in passed for trial in seen[case.id] for e in trial.exchanges]
    return Control(
        cases=passed,
        trials=trials,
        observed={name: observations(trial.exchanges, scratch) for name, trial in trials.items()},
        left_out=[
            LeftOut(name, own[0].file, own[0].line, own[0].message)
            for name, own in failures.items()
            if name not in trials
        ],
        red_invariants={
            failure.invariant
            for name, own in failures.items()
            for failure in own
            if failure.invariant and (failure.verdict == "fail" or name not in trials)
        },
        standing={
            (name, assertion)
            for name in trials
            for assertion in frozenset.intersection(*map(_failed, seen[name]))
        },
        noise=learn_noise({name: _alike(own, scratch) for name, own in seen.items()}),
        is_steady=is_steady,
        slowest_turn=max(turns, default=0.0),
        mean_turn=sum(turns) / max(len(turns), 1),
        seconds=slowest_run,
        replies=replies,
        has_diverged=any(has_diverged(trial) for own in seen.values() for trial in own),
        imports=sandbox.preloader.plan,
    )


def _preloading_shows(seen: Mapping[str, Sequence[Trial]], scratch: Scratch) -> bool:
    """Whether the first run, which imported everything itself, stands apart from the others."""
    later = {name: trials[1:] for name, trials in seen.items() if trials[1:]}
    if any(not seen[name][0].fault and all(t.fault for t in own) for name, own in later.items()):
        return True

    def verdicts_vary(runs: Mapping[str, Sequence[Trial]]) -> bool:
        return any(len(set(map(_failed, own))) > 1 for own in runs.values())

    def noise(runs: Mapping[str, Sequence[Trial]]) -> Noise:
        return learn_noise({name: _alike(own, scratch) for name, own in runs.items()})

    if verdicts_vary(later):
        return False
    return verdicts_vary(seen) or (bool(noise(seen)) and not noise(later))


def _job_of(job: Job, replies: Replies | None) -> Job:
    return replies.applied_to(job) if replies else without_tapes(job) if job.tape.reads else job


def _failed(trial: Trial) -> frozenset[str]:
    return frozenset(failure.assertion for failure in trial.failures + trial.tolerated)


def _is_green(case: Case, trials: Sequence[Trial]) -> bool:
    """It passes as often as its `min_pass` asks, or mostly: chance is allowed for later."""
    needed = min(_MOSTLY, (case.min_pass or case.k) / case.k)
    return sum(trial.verdict == "pass" for trial in trials) / len(trials) >= needed


def _alike(trials: Sequence[Trial], scratch: Scratch) -> list[list[Observation]]:
    """The most trials that were graded alike. What sets a failure apart is not idle variation."""
    groups: dict[frozenset[str], list[list[Observation]]] = {}
    for trial in sorted(trials, key=lambda trial: trial.verdict != "pass"):
        groups.setdefault(_failed(trial), []).append(observations(trial.exchanges, scratch))
    return max(groups.values(), key=len)
