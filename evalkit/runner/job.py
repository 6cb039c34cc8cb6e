"""A job: the trials to run, and everything that running them needs, as plain data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Variant
from evalkit.adapters.registry import AdapterSpec, choose_adapter, choose_model
from evalkit.assertions.registry import needs_judge
from evalkit.core.cases import Case, Invariant, Suite
from evalkit.core.errors import AgentError, Refusals, Refused
from evalkit.core.results import TapeMode
from evalkit.suite.config import Project
from evalkit.suite.files import source_files
from evalkit.suite.load import load_suite
from evalkit.system.files import prepare_reports
from evalkit.tapes.modes import FOLDER, Taping, tapes_in


class Job(Struct, frozen=True, kw_only=True):
    """`trials` pairs each case with a trial number. `root` is the unchanged project."""

    trials: Sequence[tuple[Case, int]]
    invariants: Sequence[Invariant]
    adapter: AdapterSpec
    variant: Variant
    root: str
    concurrency: int
    timeout: float
    max_calls: int | None = None
    max_cost: float | None = None
    judge: AdapterSpec | None = None
    user: AdapterSpec | None = None
    cache: str | None = None
    holdout_ids: frozenset[str] = frozenset()
    tape: Taping = Taping()
    scheduler: str | None = None
    in_process: bool = False
    start_timeout: float | None = None
    grading_timeout: float | None = None
    known_to_pass: Mapping[str, bytes] = {}
    """For some cases, the `signature` of a conversation that is known to pass without grading."""
    borrows: bool = False
    """A request that is not on tape, and not to a model, may get a similar one's answer."""
    trusts_tap: bool = False
    """An earlier run showed that the agent uses its tap, so a trial without traffic is trusted."""


def job_for(project: Project, adapter: AdapterSpec, suite: Suite) -> Job:
    """Returns a job on the unchanged project, as it is configured, with no trials yet."""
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


class Options(Struct, frozen=True, kw_only=True):
    """The flags that say how the agent is called."""

    adapter: str | None = None
    concurrency: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    cache: bool = False
    tape: TapeMode | None = None
    in_process: bool = False
    scheduler: str | None = None
    env: dict[str, str] = {}


def load_job(project: Project, options: Options, *, warm_up: bool = False) -> tuple[Suite, Job]:
    """Loads the suite and the adapter, and refuses once with the problems of both.

    `warm_up` starts a Python agent's workers while the cases load.
    """
    with Refusals() as refusals:
        with refusals.collect():
            spec = choose_adapter(project, options.adapter, may_replay(project, options.tape))
            if warm_up and spec.type == "python" and "python" not in spec.table:
                from evalkit.adapters.python.workers import fork_server

                root = str(project.root)
                if not (spec.has_tap and spec.is_keyless):
                    fork_server(Variant(root))
                else:
                    with suppress(AgentError):  # the run says why there is no sandbox
                        fork_server(Variant(root), sandbox=spec.sandbox(root, root))
        with refusals.collect():
            suite = load_suite(project)
        with refusals.collect():
            source_files(project)
    return suite, job_with(project, options, spec, suite)


def job_with(
    project: Project,
    options: Options,
    adapter: AdapterSpec,
    suite: Suite,
    original: Project | None = None,
) -> Job:
    """Returns a job with the options applied. A copy uses the tapes and cache of its `original`."""
    home = original or project
    if options.cache:
        prepare_reports(home.reports)
    adapter = replace(adapter, is_keyless=may_replay(home, options.tape))
    job = replace(
        job_for(project, adapter, suite),
        variant=Variant(str(project.root), options.env),
        concurrency=options.concurrency or project.config.concurrency,
        max_calls=options.max_calls,
        max_cost=options.max_cost,
        cache=str(home.reports / "cache") if options.cache else None,
        in_process=options.in_process,
    )
    return with_tape(home, job, options.tape)


def may_replay(project: Project, asked: TapeMode | None) -> bool:
    """Says whether the job might replay. That is needed first, since its key may be missing."""
    return asked == "replay" or (asked is None and (project.root / FOLDER).is_dir())


def with_tape(project: Project, job: Job, asked: TapeMode | None) -> Job:
    """Returns the job in the tape mode that was asked for, or else the default. It only reads."""
    can_tape = job.adapter.can_be_taped or job.judge is not None or job.user is not None
    if asked not in (None, "off") and not can_tape:
        advice = "set tap = true, on an adapter that starts the agent"
        message = f"adapter {job.adapter.name} has no model traffic to tape; {advice}"
        raise Refused([job.adapter.problem(message)])
    mode = asked
    if mode is None:
        # A folder of that name that holds no tape may be one of the user's own.
        is_meant = job.adapter.has_tap or bool(tapes_in(project.root))
        mode = "replay" if can_tape and is_meant and may_replay(project, None) else "off"
    if mode == "off":
        return without_tapes(job)
    # A reply from the cache would be missing from the tape.
    job = replace(
        job,
        tape=Taping(
            mode, str(project.root), asked is not None, adapters=tuple(project.config.adapters)
        ),
        cache=None,
    )
    return _keyless(job, mode == "replay")


def recording(job: Job, *, drops_unused: bool = False) -> Job:
    """Lets the job write tapes, if its mode does. Only a run of the cases themselves may."""
    if job.tape.mode not in ("update", "record"):
        return job
    return replace(job, tape=replace(job.tape, writes=True, drops_unused=drops_unused))


def without_tapes(job: Job) -> Job:
    return _keyless(replace(job, tape=Taping()), False)


def _keyless(job: Job, is_keyless: bool) -> Job:
    judge = job.judge and replace(job.judge, is_keyless=is_keyless)
    user = job.user and replace(job.user, is_keyless=is_keyless)
    return replace(job, adapter=replace(job.adapter, is_keyless=is_keyless), judge=judge, user=user)
