"""The one seam: a job goes in, and graded trials come out. Nothing is stored or printed."""

import hashlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from evalkit.adapters.base import (
    HOOKS,
    Adapter,
    AdapterSpec,
    Budget,
    CannotStart,
    Context,
    Settings,
    TurnedAway,
    Variant,
)
from evalkit.adapters.registry import (
    adapter_class,
    choose_model,
    is_live,
    settings_of,
    start_adapter,
)
from evalkit.adapters.tap.settings import tap_of
from evalkit.assertions.registry import needs_judge
from evalkit.model.case import Case, Suite
from evalkit.model.errors import AgentTimeout, Problem, Refused
from evalkit.model.hiding import without_secrets
from evalkit.model.trial import Exchange, Trial
from evalkit.runner.conversation import Transcript, converse
from evalkit.runner.deciding import Decider, Judge
from evalkit.runner.grading import Grader
from evalkit.runner.job import Job as Job
from evalkit.suite.config import Project
from evalkit.system.threads import map_unordered

if TYPE_CHECKING:
    from evalkit.adapters.hooks import Hooks
    from evalkit.adapters.tap.source import Source
    from evalkit.runner.tapping import Tapping


class RunTrial(Protocol):
    def __call__(self, wanted: tuple[Case, int], source: "Source | None" = None, /) -> Trial:
        """`source` plays the model, in place of what the job and the case say."""


class NotStarted(Refused):
    """The agent never came up."""

    def __init__(self, problems: Iterable[Problem], *, timed_out: bool = False) -> None:
        super().__init__(problems)
        self.timed_out = timed_out


def job_for(project: Project, adapter: AdapterSpec, suite: Suite) -> Job:
    """A job on the unchanged project, as configured, with no trials yet."""
    return Job(
        trials=(),
        invariants=suite.invariants,
        holdout_ids=frozenset(case.id for case in suite.cases if case.split == "holdout"),
        judge=choose_model(project, "judge", adapter.is_keyless)
        if project.config.judge and needs_judge(suite)
        else None,
        user=choose_model(project, "user", adapter.is_keyless)
        if any(case.user and case.user.goal for case in suite.cases)
        else None,
        adapter=adapter,
        variant=Variant(str(project.root)),
        root=str(project.root),
        concurrency=project.config.concurrency,
        timeout=project.config.timeout,
    )


def execute(job: Job, shared_budget: Budget | None = None) -> Generator[Trial]:
    """Yield trials as they finish. Once the calls are spent, the rest are left out."""
    if not job.trials:
        return
    budget = shared_budget or Budget(job.max_calls, job.max_cost)
    may_be_free = adapter_class(job.adapter.type).is_free or bool(job.cache) or job.tape.reads
    if job.adapter.settings.get("tap") and any(case.is_scripted for case, _ in job.trials):
        job, may_be_free = replace(job, adapter=replace(job.adapter, is_keyless=True)), True
    affordable = takewhile(lambda _: may_be_free or not budget.exhausted, job.trials)
    width = 1 if job.in_process else min(job.concurrency, len(job.trials))
    with _started(job, budget) as runner:
        if runner.tapping:
            yield from _grading_when_sure(runner, runner.tapping, affordable, width)
        else:
            yield from map_unordered(runner.run, affordable, width)


@contextmanager
def trial_runner(job: Job, budget: Budget) -> Iterator[RunTrial]:
    """The agent, started, for a caller whose next trial depends on the last."""
    with _started(job, budget) as runner:
        yield runner.run


class _Held(NamedTuple):
    case: Case
    number: int
    transcript: Transcript


@dataclass(frozen=True)
class _Runner:
    job: Job
    budget: Budget
    adapter: Adapter
    grader: Grader
    hooks: "Hooks | None"
    tapping: "Tapping | None"
    player: Adapter | None

    def run(self, wanted: tuple[Case, int], source: "Source | None" = None) -> Trial:
        return self.grade(self.hold(wanted, source))

    def hold(self, wanted: tuple[Case, int], source: "Source | None" = None) -> _Held:
        case, number = wanted
        cache = self.grader.cache_for(case)
        asks_a_model = self.adapter.is_model or (case.user and case.user.goal)
        if self.tapping or (asks_a_model and self.job.tape.mode != "off"):
            from evalkit.runner.sources import source_for

            source = source or source_for(self.job, case, number)
        tap = self.tapping.tap if self.tapping else None
        try:
            said = converse(
                self.adapter, case, number, self.budget, self.hooks, cache, source, tap, self.player
            )
        except CannotStart as error:
            raise _not_started(self.job.adapter, error, may_quote=case.split == "dev") from None
        return _Held(case, number, said)

    def grade(self, held: _Held) -> Trial:
        case, number, transcript = held
        known = self.job.known_to_pass.get(case.id)
        if known and not transcript.fault and known == signature(transcript.exchanges):
            return Trial(case.id, number, "pass", calls=transcript.calls)
        if self.tapping:
            trial = self.tapping.grade(transcript, partial(self.grader.grade, case, number))
            trial = replace(trial, tapped=transcript.tapped)
        else:
            trial = self.grader.grade(case, number, transcript)
        return without_secrets(trial)


@contextmanager
def _started(job: Job, budget: Budget) -> Iterator[_Runner]:
    _refuse_unseen_cost(job)
    context = Context(job.variant, job.timeout, job.in_process, job.start_timeout)
    with (
        _refusing(job.adapter),
        grader_for(job, budget) as grader,
        _player(job) as player,
        _tapping(job, context, budget) as tapping,
        closing(start_adapter(job.adapter, tapping.context if tapping else context)) as adapter,
        _hooks(adapter.settings, context) as hooks,
    ):
        if not adapter.is_live:  # or a holdout id might be offered as a dev id's nearest
            adapter.withhold(job.holdout_ids.difference(case.id for case, _ in job.trials))
        yield _Runner(job, budget, adapter, grader, hooks, tapping, player)


def _grading_when_sure(
    runner: _Runner, tapping: "Tapping", trials: Iterable[tuple[Case, int]], width: int
) -> Generator[Trial]:
    """A trial without traffic waits for the run's first request, or for its end."""
    waiting: list[_Held] = []

    def run(wanted: tuple[Case, int]) -> Trial | _Held:
        held = runner.hold(wanted)
        is_early = tapping.is_in_doubt(held.transcript) and not held.transcript.fault
        return held if is_early else runner.grade(held)

    with closing(map_unordered(run, trials, width)) as results:
        for result in results:
            if isinstance(result, _Held):
                waiting.append(result)
            else:
                yield result
            if waiting and tapping.has_traffic:
                yield from map_unordered(runner.grade, waiting, width)
                waiting = []
    yield from map_unordered(runner.grade, waiting, width)


def _player(job: Job) -> AbstractContextManager[Adapter | None]:
    if not job.user or not any(case.user and case.user.goal for case, _ in job.trials):
        return nullcontext()
    context = Context(Variant(job.root), job.grading_timeout or job.timeout)
    with _refusing(job.user):
        return closing(start_adapter(job.user, context))


def _refuse_unseen_cost(job: Job) -> None:
    kind = adapter_class(job.adapter.type)
    is_hidden = not (kind.is_model or kind.is_free)
    if (
        job.max_cost is not None
        and is_hidden
        and not (job.adapter.settings.get("tap") or job.judge or job.user)
    ):
        raise Refused(
            f"--max-cost would be no limit, since the model calls of adapter {job.adapter.name} "
            "are not seen; give it tap = true, or use --max-calls"
        )


def signature(exchanges: Sequence[Exchange]) -> bytes:
    observed = msgspec.json.encode([exchange.observation for exchange in exchanges])
    return hashlib.blake2b(observed, digest_size=16).digest()


@contextmanager
def grader_for(job: Job, budget: Budget) -> Iterator[Grader]:
    settings, judge = settings_of(job.adapter), None
    python = settings.python if job.adapter.type == "python" else None
    context = Context(Variant(job.root), job.grading_timeout or job.timeout, python=python)
    if job.judge:
        from evalkit.runner.sources import source_for_judge

        with _refusing(job.judge):
            sources = partial(source_for_judge, job) if job.tape.mode != "off" else None
            judge = Judge(job.judge, start_adapter(job.judge, context), sources)
    with closing(Decider(context, settings.folders, judge, budget, job.variant.root)) as decider:
        yield Grader(job.invariants, decider, Path(job.cache) if job.cache else None)


def trial_counts(job: Job, cases: Sequence[Case]) -> list[int]:
    """How many trials each case gets: its k, or one for each of its recordings."""
    refuse_stray_scripts(job.adapter, cases)
    if not is_live(job.adapter.type):
        context = Context(job.variant, job.timeout)
        with _refusing(job.adapter), closing(start_adapter(job.adapter, context)) as adapter:
            return [0 if c.skip else max(c.k, adapter.count_recorded(c.id)) for c in cases]
    message = "this case has no input or turns; add one, or take them from a replay adapter"
    if silent := [case for case in cases if not case.turns and not case.skip]:
        raise Refused(Problem(case.file, case.line, message) for case in silent)
    return [0 if case.skip else case.k for case in cases]


def refuse_stray_scripts(adapter: AdapterSpec, cases: Sequence[Case]) -> None:
    if not adapter.settings.get("tap"):
        message = f"`model` needs a tap to play it; set tap = true on adapter {adapter.name}"
        if scripted := [case for case in cases if case.is_scripted and not case.skip]:
            raise Refused(Problem(case.file, case.line, message) for case in scripted)


def _hooks(settings: Settings, context: Context) -> "AbstractContextManager[Hooks | None]":
    if not any(getattr(settings, hook) for hook in HOOKS):
        return nullcontext()
    from evalkit.adapters.hooks import Hooks

    return closing(Hooks(settings, context))


def _tapping(
    job: Job, context: Context, budget: Budget
) -> "AbstractContextManager[Tapping | None]":
    if not tap_of(settings_of(job.adapter)):
        return nullcontext()
    from evalkit.runner.tapping import Tapping

    return closing(Tapping(job, context, budget))


@contextmanager
def _refusing(adapter: AdapterSpec) -> Iterator[None]:
    """An adapter that cannot start is refused once, at its place in the configuration."""
    try:
        yield
    except CannotStart as error:
        raise _not_started(adapter, error) from None
    except NotStarted:
        raise
    except Refused as refusal:
        raise Refused(
            problem if problem.file else Problem(adapter.file, adapter.line, problem.message)
            for problem in refusal.problems
        ) from None


def _not_started(adapter: AdapterSpec, error: CannotStart, *, may_quote: bool = True) -> NotStarted:
    cause = error.unquoted if isinstance(error, TurnedAway) and not may_quote else error
    timed_out = isinstance(error.__context__, AgentTimeout)
    return NotStarted([adapter.cannot_start(cause)], timed_out=timed_out)
