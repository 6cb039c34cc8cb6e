"""Plants a fault in a scratch copy of the project, builds it, and runs cases there."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager

from msgspec import Struct, convert
from msgspec.structs import replace

from evalkit.adapters.base import Budget, Variant
from evalkit.adapters.python.workers import Preloader, stop_fork_servers
from evalkit.adapters.registry import BUILT_IN, NO_AGENT, AdapterSpec
from evalkit.core.cases import Case
from evalkit.core.trials import Trial
from evalkit.runner.execute import NotStarted, RunTrial, execute, trial_runner
from evalkit.runner.job import Job
from evalkit.runner.programs import CHECK_TABLE, run_in
from evalkit.scratch.copy import Scratch, copy_environment
from evalkit.suite.config import Project
from evalkit.system.sandbox import SandboxSettings

_TIMEOUTS_TO_GIVE_UP = 2
_PATHS = ("path", "system", "tools")


class Patch(Struct, frozen=True):
    """A fault: new contents for some files, and more environment."""

    files: Mapping[str, bytes] = {}
    env: dict[str, str] = {}


class ProjectCopy:
    """A scratch copy in which faults are planted and cases are run.

    `editable` names the files that may take a fault.
    """

    def __init__(self, project: Project, job: Job, editable: Sequence[str], budget: Budget) -> None:
        self.project, self.budget = project, budget
        self.scratch = Scratch(project, editable)
        inherited = os.environ | getattr(job.adapter.settings, "env", {})
        self.env = copy_environment(project.root, self.scratch, editable, inherited)
        self.job = job
        self.preloader = Preloader(str(self.scratch.root), str(self.scratch.home))

    def close(self) -> None:
        self.preloader.close()
        stop_fork_servers(str(self.scratch.root))
        self.scratch.close()

    @contextmanager
    def planted(self, patch: Patch) -> Iterator[Variant]:
        """Plants a fault and builds the copy, for as long as the context lasts.

        Raises NotStarted if the build fails.
        """
        with self.scratch.patched(patch.files):
            variant = Variant(str(self.scratch.root), self.env | patch.env)
            if self.project.config.build:
                self._build(self.project.config.build, variant.env)
            yield variant

    def _build(self, command: list[str], env: dict[str, str]) -> None:
        """Builds in the adapter's sandbox or, with no agent, in the first that a check sets."""
        adapter, config = self.job.adapter, self.project.config
        setting, table = adapter.settings.sandbox, f"adapters.{adapter.name}.sandbox"
        if adapter == NO_AGENT:
            own = (each["sandbox"] for each in config.gate.check if "sandbox" in each)
            setting, table = convert(next(own, True), bool | SandboxSettings), CHECK_TABLE
        table = self.project.file.table(table)
        done = run_in(self.scratch.root, command, env, config.build_timeout, setting, table)
        if done.refused or not done.succeeded:
            news = f"build: {done.refused[0]}" if done.refused else f"build {done.describe()}"
            problem = self.project.file.problem(("build",), news)
            raise NotStarted([problem], timed_out=done.timed_out)

    def run(
        self,
        job: Job,
        trials: Sequence[tuple[Case, int]],
        advance: Callable[[], None] | None = None,
        *,
        gives_up: bool = False,
        until: Callable[[Trial], bool] | None = None,
    ) -> list[Trial]:
        """Runs trials in the copy.

        With `gives_up`, it stops after two time-outs, which suggest an endless loop.
        """
        job = replace(job, trials=trials, adapter=self._from_the_root(job.adapter))
        running = execute(job, self.budget)
        return self.gather(running, len(trials), advance, gives_up=gives_up, until=until)

    def started(self, job: Job) -> AbstractContextManager[RunTrial]:
        job = replace(job, variant=replace(job.variant, is_serial=True))
        return trial_runner(replace(job, adapter=self._from_the_root(job.adapter)), self.budget)

    def gather(
        self,
        running: Generator[Trial],
        wanted: int,
        advance: Callable[[], None] | None = None,
        *,
        gives_up: bool = False,
        until: Callable[[Trial], bool] | None = None,
    ) -> list[Trial]:
        done: list[Trial] = []
        timeouts, is_stopped, has_given_up = 0, False, False
        with closing(running):
            for trial in running:
                done.append(trial)
                if advance:
                    advance()
                cause = trial.fault.cause if trial.fault else None
                # Calls that are under way have been counted, so they are let finish.
                is_stopped |= cause == "budget"
                timeouts += cause == "timeout"
                has_given_up = gives_up and timeouts == _TIMEOUTS_TO_GIVE_UP
                if has_given_up := has_given_up or bool(until and not is_stopped and until(trial)):
                    break
        if is_stopped or not (has_given_up or len(done) == wanted):
            raise self.budget.refusal()
        return done

    def _from_the_root(self, adapter: AdapterSpec) -> AdapterSpec:
        """Makes the adapter's paths relative, so that the agent finds them in the copy."""

        def relative(value: object) -> object:
            if isinstance(value, list):
                return [*map(relative, value)]
            if isinstance(value, str) and os.path.isabs(name := os.path.expandvars(value)):
                place = self.scratch.moved(name)
                if place.is_relative_to(self.scratch.home):
                    return os.path.relpath(place, self.scratch.root)
            return value

        if adapter.type not in BUILT_IN:
            return adapter
        paths = {key: relative(value) for key, value in adapter.table.items() if key in _PATHS}
        return replace(adapter, table=adapter.table | paths)
