"""Runs a job: trials go in, and graded trials come out. Nothing is stored or printed.

This is the only place where a conversation is held and graded.
"""

import dataclasses
import hashlib
import os
import resource
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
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
    Budget,
    CannotStart,
    Context,
    Conversation,
    Settings,
    TurnedAway,
    Variant,
)
from evalkit.adapters.registry import AdapterSpec, start_adapter
from evalkit.core.cases import Case
from evalkit.core.errors import AgentTimeout, Problem, Refused
from evalkit.core.secrets import without_tokens_in
from evalkit.core.trials import TAP_BYPASSED, Exchange, Trial, without_secrets
from evalkit.runner import sandboxing
from evalkit.runner.conversation import Transcript, converse
from evalkit.runner.grading import Evaluator, Grader, Judge
from evalkit.runner.job import Job as Job
from evalkit.runner.taping import lender, source_outside_trials
from evalkit.system.sandbox import Sandbox
from evalkit.system.threads import map_unordered

if TYPE_CHECKING:
    from evalkit.adapters.hooks import Hooks
    from evalkit.runner.workspaces import Workspace
    from evalkit.scratch.workspace import Fixture
    from evalkit.tap.forward import Proxy
    from evalkit.tap.web import Lender
    from evalkit.tapes.source import Source


_FILES_PER_TRIAL, _SPARE_FILES = 10, 64
"""A tapped trial holds pipes, a port, and both ends of each connection."""


class RunTrial(Protocol):
    def __call__(self, wanted: tuple[Case, int], source: "Source | None" = None, /) -> Trial:
        """`source` plays the model, in place of what the job and the case say."""


class NotStarted(Refused):
    """The agent never came up."""

    def __init__(self, problems: Iterable[Problem], *, timed_out: bool = False) -> None:
        super().__init__(problems)
        self.timed_out = timed_out


def execute(job: Job, shared_budget: Budget | None = None) -> Generator[Trial]:
    """Yield trials as they finish. Once the calls are spent, the rest are left out."""
    budget = shared_budget or Budget(job.max_calls, job.max_cost)
    for in_copy in (True, False):
        if trials := [t for t in job.trials if sandboxing.needs_copy(job, t[0]) == in_copy]:
            yield from _execute(replace(job, trials=trials), budget, in_copy)


def _execute(job: Job, budget: Budget, in_copy: bool) -> Generator[Trial]:
    may_be_free = job.adapter.kind.is_free or bool(job.cache) or job.tape.reads
    if job.adapter.has_tap and any(case.is_scripted for case, _ in job.trials):
        job, may_be_free = replace(job, adapter=replace(job.adapter, is_keyless=True)), True
    affordable = takewhile(lambda _: may_be_free or not budget.exhausted, job.trials)
    width = 1 if job.in_process else min(job.concurrency, len(job.trials))
    if job.adapter.has_tap or in_copy:
        width = _within_file_limit(width)
    with _started(job, budget, in_copy) as runner:
        if runner.tapping:
            yield from _grading_when_sure(runner, runner.tapping, affordable, width)
        else:
            yield from map_unordered(runner.run, affordable, width)


def _within_file_limit(width: int) -> int:
    """Returns how many trials can run at once, having raised the limit on open files if it may."""
    needed = width * _FILES_PER_TRIAL + _SPARE_FILES
    limit, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= limit < needed:
        with suppress(ValueError, OSError):
            raised = needed if most < 0 else min(needed, most)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, most))
            limit = raised
    if not 0 <= limit < needed:
        return width
    lowered = max(1, (limit - _SPARE_FILES) // _FILES_PER_TRIAL)
    sandboxing.warn_once(
        f"concurrency is lowered from {width} to {lowered}, since only {limit:,} files may be "
        f"open; `ulimit -n {needed}` would allow it"
    )
    return lowered


@contextmanager
def trial_runner(job: Job, budget: Budget) -> Iterator[RunTrial]:
    """Starts the agent, and gives a function that runs one trial at a time."""
    runners: dict[bool, _Runner] = {}
    lock = threading.Lock()

    def runner_for(in_copy: bool) -> _Runner:
        with lock:
            if in_copy not in runners:
                runners[in_copy] = stack.enter_context(_started(job, budget, in_copy))
            return runners[in_copy]

    def run(wanted: tuple[Case, int], source: "Source | None" = None) -> Trial:
        return runner_for(sandboxing.needs_copy(job, wanted[0])).run(wanted, source)

    with ExitStack() as stack:
        runner_for(any(sandboxing.needs_copy(job, case) for case, _ in job.trials))
        yield run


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
    proxy: "Proxy | None"
    stack: ExitStack
    fixtures: "dict[object, Fixture]" = dataclasses.field(default_factory=dict)

    def run(self, wanted: tuple[Case, int], source: "Source | None" = None) -> Trial:
        return self.grade(self.hold(wanted, source))

    def hold(self, wanted: tuple[Case, int], source: "Source | None" = None) -> _Held:
        case, number = wanted
        if not (case.workspace and self.adapter.is_live):
            return self._hold(case, number, source, self.adapter, None)
        from evalkit.runner.workspaces import workspace_for

        with workspace_for(self.job, case, self.fixtures, self.stack) as workspace:
            if self.job.adapter.type not in ("command", "http"):
                return self._hold(case, number, source, self.adapter, workspace)
            # A program keeps the folder that it starts in, so each trial starts its own.
            context = dataclasses.replace(self.adapter.context, workspace=workspace.folder)
            with _refusing(self.job.adapter):
                adapter = start_adapter(self.job.adapter, context)
            with closing(adapter):
                return self._hold(case, number, source, adapter, workspace)

    def _hold(
        self,
        case: Case,
        number: int,
        source: "Source | None",
        adapter: Adapter,
        workspace: "Workspace | None",
    ) -> _Held:
        is_live = not (source or case.is_scripted or sandboxing.is_replayed(self.job))
        cache = self.grader.cache_for(case)
        asks_a_model = self.adapter.is_model or (case.user and case.user.goal)
        if self.tapping or (asks_a_model and self.job.tape.mode != "off"):
            from evalkit.runner.taping import source_for

            source = source or source_for(self.job, case, number)
        tap = self.tapping.tap if self.tapping else None
        try:
            said = converse(
                adapter,
                case,
                number,
                self.budget,
                self.hooks,
                cache,
                source,
                tap,
                self.player,
                self.proxy,
                is_live,
                self.tapping.lender_for(case) if self.tapping else None,
                workspace,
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
        return without_tokens_in(without_secrets(trial), (case, self.job.invariants))


@contextmanager
def _started(job: Job, budget: Budget, in_copy: bool) -> Iterator[_Runner]:
    _refuse_unseen_cost(job)
    with (
        sandboxing.in_a_copy(job) if in_copy else nullcontext(job) as job,
        _refusing(job.adapter),
        grader_for(job, budget) as grader,
        _player(job) as player,
        _tapping(job, budget) as tapping,
        _sandboxed(job, tapping) as (context, proxy),
        closing(start_adapter(job.adapter, context)) as adapter,
        _hooks(job.adapter.settings, context, proxy) as hooks,
        ExitStack() as stack,
    ):
        if not adapter.is_live:  # or a holdout id might be offered as a dev id's nearest
            adapter.withhold(job.holdout_ids.difference(case.id for case, _ in job.trials))
        yield _Runner(job, budget, adapter, grader, hooks, tapping, player, proxy, stack)


def _context(job: Job) -> Context:
    return Context(job.variant, job.timeout, job.in_process, job.start_timeout)


@contextmanager
def _sandboxed(job: Job, tapping: "Tapping | None") -> Iterator[tuple[Context, "Proxy | None"]]:
    """Gives what the agent starts with, and its proxy if it is tapped or sandboxed."""
    tap = tapping.tap if tapping else None
    context = dataclasses.replace(_context(job), tap=tap)
    sandbox = sandboxing.sandbox_for(job)
    if sandbox is None and (job.in_process or not tap):
        yield context, None
        return
    from evalkit.tap.forward import Proxy, model_hosts

    environment = os.environ | getattr(job.adapter.settings, "env", {}) | job.variant.env
    if sandbox and not tap:  # its model is always live
        sandbox = replace(sandbox, hosts=(*sandbox.hosts, *model_hosts(environment)))
    root = job.variant.root
    rules = sandbox or job.adapter.sandbox(root, root)
    rules = rules or Sandbox((), table=f"adapters.{job.adapter.name}.sandbox")
    with closing(Proxy(rules, environment, tap, is_open=sandbox is None)) as proxy:
        yield dataclasses.replace(context, sandbox=sandbox, proxy=proxy), proxy


def _grading_when_sure(
    runner: _Runner, tapping: "Tapping", trials: Iterable[tuple[Case, int]], width: int
) -> Generator[Trial]:
    """Runs trials under the tap. One without traffic is graded once any request has come."""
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
    kind = job.adapter.kind
    is_hidden = not (kind.is_model or kind.is_free)
    if (
        job.max_cost is not None
        and is_hidden
        and not (job.adapter.has_tap or job.judge or job.user)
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
    settings, judge = job.adapter.settings, None
    python = getattr(settings, "python", None) if job.adapter.type == "python" else None
    context = Context(Variant(job.root), job.grading_timeout or job.timeout, python=python)
    if job.judge:
        from evalkit.runner.taping import source_for_judge

        with _refusing(job.judge):
            sources = partial(source_for_judge, job) if job.tape.mode != "off" else None
            judge = Judge(job.judge, start_adapter(job.judge, context), sources)
    with closing(
        Evaluator(context, settings.folders, judge, budget, job.variant.root)
    ) as evaluator:
        yield Grader(job.invariants, evaluator, Path(job.cache) if job.cache else None)


def trial_counts(job: Job, cases: Sequence[Case]) -> list[int]:
    """Returns how many trials each case gets: its k, or one for each of its recordings."""
    refuse_stray_scripts(job.adapter, cases)
    if not job.adapter.kind.is_live:
        context = Context(job.variant, job.timeout)
        with _refusing(job.adapter), closing(start_adapter(job.adapter, context)) as adapter:
            return [0 if c.skip else max(c.k, adapter.count_recorded(c.id)) for c in cases]
    message = "this case has no input or turns; add one, or take them from a replay adapter"
    if silent := [case for case in cases if not case.turns and not case.skip]:
        raise Refused(Problem(case.file, case.line, message) for case in silent)
    return [0 if case.skip else case.k for case in cases]


def refuse_stray_scripts(adapter: AdapterSpec, cases: Sequence[Case]) -> None:
    sandboxing.refuse_real_effects(adapter, cases)
    if adapter.is_hosted or adapter.kind.is_model:
        message = f"adapter {adapter.name} starts no program here, so it cannot use a `workspace`"
        if with_files := [case for case in cases if case.workspace and not case.skip]:
            raise Refused(Problem(case.file, case.line, message) for case in with_files)
    if not adapter.has_tap:
        message = f"`model` needs a tap to play it; set tap = true on adapter {adapter.name}"
        if scripted := [case for case in cases if case.is_scripted and not case.skip]:
            raise Refused(Problem(case.file, case.line, message) for case in scripted)
        message = f"`http` needs a tap to answer; set tap = true on adapter {adapter.name}"
        if not adapter.kind.is_free and (
            stubbed := [c for c in cases if c.stubs_http and not c.skip]
        ):
            raise Refused(Problem(case.file, case.line, message) for case in stubbed)


def _hooks(
    settings: Settings, context: Context, proxy: "Proxy | None"
) -> "AbstractContextManager[Hooks | None]":
    if not any(getattr(settings, hook) for hook in HOOKS):
        return nullcontext()
    from evalkit.adapters.hooks import Hooks

    own = proxy.for_hooks() if proxy else None
    return closing(Hooks(settings, dataclasses.replace(context, tap=None, proxy=own)))


def _tapping(job: Job, budget: Budget) -> "AbstractContextManager[Tapping | None]":
    if not job.adapter.has_tap:
        return nullcontext()

    return closing(Tapping(job, budget))


@contextmanager
def _refusing(adapter: AdapterSpec) -> Iterator[None]:
    """Turns an adapter's failure to start into one refusal, at its place in the settings."""
    try:
        yield
    except CannotStart as error:
        raise _not_started(adapter, error) from None
    except NotStarted:
        raise
    except Refused as refusal:
        raise Refused(
            problem if problem.file else adapter.problem(problem.message)
            for problem in refusal.problems
        ) from None


def _not_started(adapter: AdapterSpec, error: CannotStart, *, may_quote: bool = True) -> NotStarted:
    cause = error.unquoted if isinstance(error, TurnedAway) and not may_quote else error
    timed_out = isinstance(error.__context__, AgentTimeout)
    return NotStarted([adapter.cannot_start(cause)], timed_out=timed_out)


class Tapping:
    """A job's tap, and the rule for an agent that may be bypassing it.

    A trial without a request made no tool call, provided that the agent does use the tap. Only
    another trial's request shows that, so until one comes, what the tap fills in is not observed.
    """

    def __init__(self, job: Job, budget: Budget) -> None:
        from evalkit.tap.proxy import Tap
        from evalkit.tapes.files import missing_keys

        self._job, self._budget = job, budget
        self._recorded = lender(job)
        outside = Conversation("", 0, None, lambda name, args: {}, budget)
        self.tap = Tap(
            job.adapter.settings,
            _context(job),
            outside,
            source_outside_trials(job),
            is_keyless=job.adapter.is_keyless,
            tool_keys=missing_keys(Path(job.tape.root or job.root))
            if job.adapter.is_keyless
            else None,
        )

    def lender_for(self, case: Case) -> "Lender | None":
        """Returns the recorded calls that a trial may borrow from, or None if it may not."""
        if not (self._job.borrows or case.is_scripted):
            return None
        return partial(self._recorded, case.id)

    def grade(self, transcript: Transcript, grade: Callable[[Transcript], Trial]) -> Trial:
        self._budget.saw_tap_traffic |= self.tap.has_traffic
        if not self.is_in_doubt(transcript):
            return grade(transcript)
        trial = grade(replace(transcript, exchanges=transcript.unfilled or ()))
        failures = tuple(
            replace(each, message=f"{each.message}\n{TAP_BYPASSED}")
            if each.code == "not_observed"
            else each
            for each in trial.failures
        )
        return replace(trial, failures=failures, is_untapped=True)

    def close(self) -> None:
        self._budget.saw_tap_traffic |= self.tap.has_traffic
        self.tap.close()

    @property
    def has_traffic(self) -> bool:
        return self.tap.has_traffic or self._job.trusts_tap or self._budget.saw_tap_traffic

    def is_in_doubt(self, transcript: Transcript) -> bool:
        return transcript.unfilled is not None and not self.has_traffic
