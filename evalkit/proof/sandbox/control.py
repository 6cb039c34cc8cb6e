"""The control: the same cases on an unchanged copy, which every fault is held against."""

import time
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.registry import is_live
from evalkit.model.case import Case
from evalkit.model.observation import Observation
from evalkit.model.trial import Trial
from evalkit.proof.findings import LeftOut
from evalkit.proof.sandbox.behaviour import Noise, divergences, observations
from evalkit.proof.sandbox.sandbox import Patch, Sandbox

_DECIDING_RUNS = 2


class Control(Struct, frozen=True):
    """`cases` passed. `unsteady` holds (case, assertion) pairs that failed by chance even so."""

    cases: list[Case]
    trials: dict[str, Trial]
    observed: dict[str, list[Observation]]
    left_out: list[LeftOut]
    red_invariants: set[str]
    unsteady: set[tuple[str, str]]
    noise: Noise
    is_noisy: bool
    slowest_turn: float
    mean_turn: float
    seconds: float


def control_runs(sandbox: Sandbox) -> int:
    return max(2, sandbox.project.config.proof.confirm) if is_live(sandbox.job.adapter.type) else 1


def run_control(sandbox: Sandbox, cases: Sequence[Case], advance: Callable[[], None]) -> Control:
    """Each run starts the agent anew, so that a value drawn at import shows as noise too."""
    runs: list[dict[str, Trial]] = []
    slowest_run = 0.0
    for number in range(control_runs(sandbox)):
        with sandbox.planted(Patch()) as variant:
            started = time.monotonic()
            wanted = [(case, number) for case in cases]
            trials = sandbox.run(replace(sandbox.job, variant=variant), wanted, advance)
            slowest_run = max(slowest_run, time.monotonic() - started)
        runs.append({trial.case: trial for trial in trials})

    root = str(sandbox.scratch.root)
    noise = Noise(set(), set())
    passed, left_out, observed, unsteady = [], [], {}, set()
    red_invariants = set()
    is_flaky = False
    for case in cases:
        trials = [run[case.id] for run in runs]
        first, *others = (observations(trial.exchanges, root) for trial in trials)
        for other in others:
            for turn, path, _, _ in divergences(first, other):
                noise.learn(case.id, turn, path)
        is_flaky |= len({trial.verdict for trial in trials}) > 1
        red_invariants |= {failure.invariant for trial in trials for failure in trial.failures}
        deciding = [t for n, t in enumerate(trials) if n < _DECIDING_RUNS or t.verdict == "error"]
        if failure := next((f for trial in deciding for f in trial.failures), None):
            left_out.append(LeftOut(case.id, failure.file, failure.line, failure.message))
            continue
        passed.append(case)
        observed[case.id] = first
        unsteady |= {(case.id, f.assertion) for t in trials for f in t.failures + t.tolerated}

    turns = [e.seconds for run in runs for case in passed for e in run[case.id].exchanges]
    return Control(
        cases=passed,
        trials={case.id: runs[0][case.id] for case in passed},
        observed=observed,
        left_out=left_out,
        red_invariants=red_invariants - {""},
        unsteady=unsteady,
        noise=noise,
        is_noisy=bool(noise) or is_flaky,
        slowest_turn=max(turns, default=0.0),
        mean_turn=sum(turns) / max(len(turns), 1),
        seconds=slowest_run,
    )
