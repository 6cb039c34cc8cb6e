"""Runs the control: the same cases on an unchanged copy, against which every fault is compared.

It also learns what varies by itself, and records the model's replies so that faults can reuse them.
"""

import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.values import MISSING, kind_of
from evalkit.core.cases import Case
from evalkit.core.trials import Bill, Exchange, Observation, Trial
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.findings import LeftOut
from evalkit.runner.job import Job, without_tapes
from evalkit.runner.taping import recorded_for
from evalkit.scratch.copy import Scratch
from evalkit.tapes.modes import FOLDER, Taping

FieldPath = tuple[str | int, ...]
Divergence = tuple[int, FieldPath, Any, Any]

_TRIES_TO_PASS = 3

_MOSTLY = 0.6
_QUICK_TURN_SECONDS = 0.005
_TRIALS_OF_A_DOUBTFUL_CASE = 10
"""A turn from 1, a path into its observation, the control's value there, and the other."""
MASKED_ROOT = b"<project>"
# Token counts follow from the other fields, and vary with a provider's cache.
_COMPARED = ("actions", "state", "text", "prompts", "trace", "requests")
_CALLS = ("actions", "requests")
_PROSE = ("text", "prompts", *_CALLS)


def observations(exchanges: Sequence[Exchange], scratch: Scratch) -> list[Observation]:
    """Returns what was observed in each turn, with the scratch copy's own path masked."""
    found = [exchange.observation for exchange in exchanges]
    encoded = msgspec.json.encode(found)
    root, home = (msgspec.json.encode(str(path))[1:-1] for path in (scratch.root, scratch.home))
    if home not in encoded:
        return found
    masked = encoded.replace(root, MASKED_ROOT).replace(home, b"")
    return msgspec.json.decode(masked, type=list[Observation])


def divergences(
    control: Sequence[Observation], other: Sequence[Observation]
) -> Iterator[Divergence]:
    for turn, (ours, theirs) in enumerate(zip(control, other, strict=False), 1):
        for name in _COMPARED:
            for found in _differing(ours.get(name, MISSING), theirs.get(name, MISSING), (name,)):
                yield (turn, *found)


def dotted(path: FieldPath) -> str:
    return ".".join(map(str, path))


class Noise(msgspec.Struct, frozen=True):
    """What differs between control runs, such as ids and timestamps.

    A value that varies in one case is taken to vary in all, since a clock may not have ticked in
    the others. Prose and lists of actions are excused only where they were seen to vary. Prose
    that varies in most cases is `free` wording, and excused in all.
    """

    everywhere: set[FieldPath] = set()
    somewhere: set[tuple[str, int, FieldPath]] = set()
    free: set[FieldPath] = set()

    def __bool__(self) -> bool:
        return bool(self.everywhere or self.somewhere)

    def covers(self, case: str, turn: int, path: FieldPath) -> bool:
        return path in self.free or any(
            path[:size] in self.everywhere or (case, turn, path[:size]) in self.somewhere
            for size in range(1, len(path) + 1)
        )

    def covers_field(self, field: str) -> bool:
        return any(f"{field}.".startswith(f"{dotted(path)}.") for path in self.everywhere)


def learn_noise(runs: Mapping[str, Sequence[Sequence[Observation]]]) -> Noise:
    """Finds what varies by itself, from several trials of each case."""
    noise = Noise()
    for case, (first, *others) in runs.items():
        for other in others:
            for turn, path, _, _ in divergences(first, other):
                if path[0] in _PROSE and not {"args", "result", "json"} & set(path):
                    noise.somewhere.add((case, turn, path))
                else:
                    noise.everywhere.add(path)
    varying = Counter(path for _, path in {(case, path) for case, _, path in noise.somewhere})
    is_free = (path for path, n in varying.items() if n * 2 > len(runs) and path[0] not in _CALLS)
    noise.free.update(is_free)
    return noise


def _differing(ours: Any, theirs: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any, Any]]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from _differing(ours.get(key, MISSING), theirs.get(key, MISSING), (*path, key))
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from _differing(pair[0], pair[1], (*path, index))
    elif ours != theirs or kind_of(ours) != kind_of(theirs):
        yield path, ours, theirs


class Replies(Struct, frozen=True):
    """Says where the model's recorded replies are, so that it answers each fault as it answered the
    control.

    `numbers` gives each case the recording on which it passes. `tape` replaces the job's.
    """

    numbers: dict[str, int]
    tape: Taping | None = None

    def applied_to(self, job: Job) -> Job:
        return replace(job, tape=self.tape, cache=None) if self.tape else job


class Estimate(Struct, frozen=True):
    """A number of model calls, and their cost in US dollars unless a model has no known price."""

    calls: int
    cost: float | None


def can_reuse(job: Job) -> bool:
    """Says whether faults can reuse recorded replies.

    A cluster's workers could not read what is recorded here.
    """
    has_tap = bool(job.adapter.has_tap)
    return job.tape.mode == "replay" or ((has_tap or job.tape.reads) and not job.scheduler)


def gather_replies(
    copy: ProjectCopy, cases: Sequence[Case], folder: Path
) -> tuple[Replies, list[Trial]]:
    """Finds, or records into `folder`, replies on which each case passes.

    Also returns the trials of cases that never did.
    """
    job, tape = copy.job, None
    if job.tape.mode != "replay":
        if job.tape.reads and job.tape.folder.is_dir():
            shutil.copytree(job.tape.folder, folder / FOLDER)
        tape = Taping("replay", str(folder))
        job = replace(
            job, tape=replace(tape, mode="update", writes=True, drops_unused=True), cache=None
        )
    numbers: dict[str, int] = {}
    failed: dict[str, Trial] = {}
    for number in range(max(_TRIES_TO_PASS, *(case.k for case in cases))):
        tries = 0 if tape is None else _TRIES_TO_PASS
        waiting = [c for c in cases if c.id not in numbers and number < max(c.k, tries)]
        with copy.planted(Patch()) as variant:
            for trial in copy.run(replace(job, variant=variant), [(c, number) for c in waiting]):
                if trial.verdict == "pass":
                    numbers[trial.case] = number
                else:
                    failed.setdefault(trial.case, trial)
        if len(numbers) == len(cases):
            break
        if tape:
            job = replace(job, tape=replace(job.tape, mode="record"))
    return Replies(numbers, tape), [trial for name, trial in failed.items() if name not in numbers]


def live_price(job: Job, replies: Replies, cases: Sequence[Case], conversations: int) -> Estimate:
    """Estimates what so many conversations would cost, going by the recorded ones."""
    from evalkit.providers.prices import bill_for
    from evalkit.tap.traffic import TappedRequest

    job, bill, calls = replies.applied_to(job), Bill(), 0
    for case in cases:
        for judge in (False, True):
            for call in (
                recorded_for(job, case.id, replies.numbers[case.id] % case.k, judge=judge) or ()
            ):
                reading = TappedRequest(
                    call.request.to.split()[-1], json.dumps(call.request.body).encode()
                )
                reading.feed(call.response.body())
                reading.finish(call.response.status, call.response.type)
                bill += bill_for(reading.model, reading.usage, is_replayed=False)
                calls += 1
    share = conversations / max(1, len(cases))
    return Estimate(round(calls * share), None if bill.unpriced else round(bill.cost * share, 4))


class Control(Struct, frozen=True):
    """How the cases behave with no fault.

    `cases` passed, and `trials` holds one passing trial of each. `is_steady` says that no verdict
    varied. `standing` holds the (case, assertion) pairs that were tolerated every time.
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
        """Says whether turns are too quick to be waiting for a model or a server."""
        return self.mean_turn < _QUICK_TURN_SECONDS


def control_runs(copy: ProjectCopy) -> int:
    return max(2, copy.project.config.proof.confirm) if copy.job.adapter.kind.is_live else 1


def run_control(
    copy: ProjectCopy,
    cases: Sequence[Case],
    advance: Callable[[], None],
    replies: Replies | None = None,
    failed: Sequence[Trial] = (),
) -> Control:
    """Runs the cases several times with no fault.

    Each run starts the agent anew, so a value drawn at import shows as noise.

    `failed` are trials of further cases, which have no replies on which they pass.
    """
    job = _job_of(copy.job, replies)
    seen: dict[str, list[Trial]] = {case.id: [] for case in cases}

    def run(wanted: list[tuple[Case, int]], advance: Callable[[], None] | None = None) -> float:
        wanted = [(case, replies.numbers[case.id] if replies else n) for case, n in wanted]
        with copy.planted(Patch()) as variant:
            started = time.monotonic()
            for trial in copy.run(replace(job, variant=variant), wanted, advance):
                seen[trial.case].append(trial)
            return time.monotonic() - started

    runs = control_runs(copy)
    with copy.preloader.learning():
        slowest_run = run([(case, 0) for case in cases], advance)
    for number in range(1, runs):
        slowest_run = max(slowest_run, run([(case, number) for case in cases], advance))
    if copy.preloader.has_packages and _preloading_shows(seen, copy.scratch):
        copy.preloader.forget()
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
    scratch = copy.scratch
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
        imports=copy.preloader.plan,
    )


def _preloading_shows(seen: Mapping[str, Sequence[Trial]], scratch: Scratch) -> bool:
    """Says whether the first run, which preloaded nothing, behaved unlike the later ones."""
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
    job = replace(job, borrows=True)
    return replies.applied_to(job) if replies else without_tapes(job) if job.tape.reads else job


def _failed(trial: Trial) -> frozenset[str]:
    return frozenset(failure.assertion for failure in trial.failures + trial.tolerated)


def _is_green(case: Case, trials: Sequence[Trial]) -> bool:
    """Says whether a case passes mostly, or as often as its `min_pass` asks.

    Chance is allowed for later.
    """
    needed = min(_MOSTLY, (case.min_pass or case.k) / case.k)
    return sum(trial.verdict == "pass" for trial in trials) / len(trials) >= needed


def _alike(trials: Sequence[Trial], scratch: Scratch) -> list[list[Observation]]:
    """Returns the observations of the largest group of trials that failed the same assertions."""
    groups: dict[frozenset[str], list[list[Observation]]] = {}
    for trial in sorted(trials, key=lambda trial: trial.verdict != "pass"):
        groups.setdefault(_failed(trial), []).append(observations(trial.exchanges, scratch))
    return max(groups.values(), key=len)


def has_diverged(trial: Trial) -> bool:
    return any(failure.code == "diverged" for failure in trial.failures)
