"""Runs the dev cases as pytest's tests, in a session that was given --evalkit."""

import io
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.core.cases import Case
from evalkit.core.errors import Refused
from evalkit.core.results import Results
from evalkit.core.trials import Trial
from evalkit.holdout.seal import seal_of
from evalkit.reporting.run import print_conversation, print_summary
from evalkit.reporting.screen import Screen
from evalkit.runner.execute import RunTrial, trial_counts, trial_runner
from evalkit.runner.job import Options, load_job, recording
from evalkit.runner.taping import require_readable, with_tape_notes
from evalkit.runs.plans import describe_run, plan_cases
from evalkit.runs.scores import Scoreboard, case_verdict
from evalkit.store.runs import StoredRun
from evalkit.suite.config import Project, find_project, load_project
from evalkit.suite.selection import Selection, select
from evalkit.system.threads import map_unordered

_WORST_FIRST = ("fail", "error", "pass")


class RunningSuite:
    """The suite and its agent, held open to run one case at a time. Nothing is stored."""

    def __init__(self, project: Project, options: Options) -> None:
        suite, job = load_job(project, options)
        self._job = recording(job)
        self.project, self.cases = project, select(project, suite, Selection())
        require_readable(job.tape, self.cases)
        plan = plan_cases(self.cases, trial_counts(self._job, self.cases))
        self._plan = {planned.case.id: planned for planned in plan}
        self.header = describe_run(project, suite, self._job, plan, Selection())
        self.refusal: Refused | None = None
        self._run_trial: RunTrial | None = None
        self._stack = ExitStack()
        self._ahead: dict[str, list[Trial]] = {}
        self._begun: set[str] = set()
        self._has_traffic = False

    def run(self, case: Case, selected: Iterable[Case] = ()) -> list[Trial]:
        """Runs a case. If it must know that the tap is used, other `selected` cases run first."""
        trials = self._ahead.pop(case.id, None) or self._run(case)
        if not any(trial.awaits_traffic for trial in trials):
            return trials
        for other in selected:
            if self._has_traffic:
                break
            if other.id not in self._begun and not other.skip:
                self._ahead[other.id] = self._run(other)
        return self._run(case) if self._has_traffic else trials

    def _run(self, case: Case) -> list[Trial]:
        """Runs a case's trials. The first starts the agent; a refusal is not tried again."""
        if self.refusal:
            raise self.refusal
        wanted = [(case, number) for number in range(self._plan[case.id].trials)]
        try:
            if self._run_trial is None:
                runner = trial_runner(replace(self._job, trials=wanted), Budget())
                self._run_trial = self._stack.enter_context(runner)
            trials = map_unordered(self._run_trial, wanted, min(self._job.concurrency, len(wanted)))
            done = sorted(trials, key=lambda trial: trial.number)
        except Refused as refusal:
            self.refusal = refusal
            raise
        self._begun.add(case.id)
        self._has_traffic = self._has_traffic or not all(trial.is_untapped for trial in done)
        return done

    def score(self, trials: Mapping[str, Sequence[Trial]]) -> Results:
        """Returns what `evalkit run` would say of just these cases."""
        run = StoredRun(self.project, self.project.reports)
        run.header, run.plan = self.header, [self._plan[name] for name in trials]
        board = Scoreboard(run)
        for trial in (trial for each in trials.values() for trial in each):
            board.add(trial, trial.number)
        return with_tape_notes(self.header, board.results())

    def close(self) -> None:
        self._stack.close()


def written(write: Callable[[Screen], None], project: Project | None = None) -> str:
    """Returns what is printed on a screen, for pytest to print as safely as evalkit would."""
    page = io.StringIO()
    write(Screen(page, seal_of(project).hide if project else str))
    return page.getvalue().rstrip("\n")


def safe(text: str, project: Project | None = None) -> str:
    """Returns text for pytest to print, with secrets, control characters and holdout hidden."""
    return "\n".join(map(_one_line, (seal_of(project).hide(text) if project else text).split("\n")))


def _one_line(text: str) -> str:
    return written(lambda screen: screen.line(text))


class CaseFile(pytest.File):
    def __init__(self, *, suite: RunningSuite, cases: Sequence[Case], **node: Any) -> None:
        super().__init__(**node)
        self._suite, self._cases = suite, cases

    def collect(self) -> Iterator["CaseItem"]:
        for case in self._cases:
            # pytest splits a node id at each "::".
            name = _one_line(case.id.replace("::", ":\\x3a"))
            yield CaseItem.from_parent(self, name=name, suite=self._suite, case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, suite: RunningSuite, case: Case, **node: Any) -> None:
        super().__init__(**node)
        self._suite, self.case = suite, case
        self.trials: list[Trial] = []
        self.add_marker("evalkit")
        self.extra_keyword_matches.update(case.tags)
        if case.skip:
            self.add_marker(pytest.mark.skip(reason=safe(case.skip, suite.project)))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, max(self.case.line - 1, 0), self.name

    def runtest(self) -> None:
        selected = (item.case for item in self.session.items if isinstance(item, CaseItem))
        try:
            self.trials = self._suite.run(self.case, selected)
        except Refused as refusal:
            self.session.shouldfail = "evalkit refused to run"
            raise pytest.fail.Exception(
                safe(str(refusal), self._suite.project), pytrace=False
            ) from None
        verdict = case_verdict(self.case, [trial.verdict for trial in self.trials])
        worst = min(
            self.trials, key=lambda trial: (not _violates(trial), _WORST_FIRST.index(trial.verdict))
        )
        if _violates(worst) or verdict != "pass":
            verdict = "fail" if _violates(worst) else verdict
            pytest.fail(
                written(lambda screen: self._explain(screen, verdict, worst), self._suite.project),
                False,
            )

    def _explain(self, screen: Screen, verdict: str, trial: Trial) -> None:
        case, total = self.case, len(self.trials)
        screen.line(f"{verdict.upper()} {case.file}:{case.line}: {case.id}")
        if total > 1:
            passed = sum(each.verdict == "pass" for each in self.trials)
            screen.line(f"{passed} of {total} trials passed; this is trial {trial.number + 1}")
        invariants = {invariant.id: invariant for invariant in self._suite.header.invariants}
        print_conversation(screen, trial, trial.failures, invariants)


def _violates(trial: Trial) -> bool:
    return any(failure.invariant and failure.verdict == "fail" for failure in trial.failures)


class _News(msgspec.Struct):
    """A case's trials.

    They are attached to its test's report, which xdist sends to the controller.
    """

    case: str
    trials: list[Trial]
    refusal: str


class CaseSession:
    def __init__(self) -> None:
        self._files: dict[Path, list[Case]] = {}
        self._trials: dict[str, list[Trial]] = {}
        self._refusal = ""
        self._results: Results | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config = session.config
        try:
            options = Options(
                adapter=config.getoption("evalkit_adapter"), tape=config.getoption("evalkit_tape")
            )
            self._suite = RunningSuite(_project_of(config), options)
        except Refused as refusal:
            raise pytest.UsageError(*(safe(str(each)) for each in refusal.problems)) from None
        config.add_cleanup(self._suite.close)
        project, by_name = self._suite.project, dict[str, list[Case]]()
        for case in self._suite.cases:
            by_name.setdefault(case.file, []).append(case)
        self._files = {(project.root / name).resolve(): cases for name, cases in by_name.items()}
        self._folders = {
            folder.resolve() for name in by_name for folder in (project.root / name).parents
        }
        folder = project.root / project.config.cases
        is_reached = any(folder.is_relative_to(Path(arg).resolve()) for arg in config.args)
        if config.args_source != config.ArgsSource.ARGS and not is_reached:
            config.args = [*config.args, str(folder)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        """Keeps `norecursedirs` from dropping the cases in a folder such as `build`."""
        path = collection_path.resolve()
        if path not in self._folders:
            return None
        ignored = [*(config.option.ignore or ()), *(config.option.ignore_glob or ())]
        return any(fnmatch(str(path), str(Path(each).resolve())) for each in ignored)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CaseFile | None:
        if cases := self._files.get(file_path.resolve()):
            return CaseFile.from_parent(parent, path=file_path, suite=self._suite, cases=cases)
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and report.when == ("setup" if item.case.skip else "call"):
            trials, item.trials = [replace(trial, exchanges=()) for trial in item.trials], []
            news = _News(item.case.id, trials, str(self._suite.refusal or ""))
            vars(report)["evalkit"] = msgspec.json.encode(news).decode()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if encoded := getattr(report, "evalkit", None):
            news = msgspec.json.decode(encoded, type=_News)
            self._trials[news.case] = news.trials
            self._refusal = self._refusal or news.refusal

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Scores the whole run, since a verdict such as a violation rate is no one case's."""
        if hasattr(session.config, "workerinput"):
            return
        if self._refusal:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        elif self._trials:
            self._results = self._suite.score(self._trials)
            if self._results.colour != "green" and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if not terminalreporter.config.option.collectonly:
            terminalreporter.section("evalkit")
            terminalreporter.line(
                safe(self._refusal, self._suite.project)
                or written(self._summarise, self._suite.project)
            )

    def _summarise(self, screen: Screen) -> None:
        if (results := self._results) is None:
            screen.line(f"no case was run; they are under {self._suite.project.config.cases}")
            return
        print_summary(screen, results)
        if results.reasons:
            screen.verdict(results.colour, "; ".join(results.reasons))


def _project_of(config: pytest.Config) -> Project:
    """Returns the project of the first path on the command line, or of the current folder."""
    if config.args_source == config.ArgsSource.ARGS:
        path = Path(config.args[0].partition("::")[0])
        if path.exists() and (project := find_project(path if path.is_dir() else path.parent)):
            return project
    return load_project(config.invocation_params.dir)
