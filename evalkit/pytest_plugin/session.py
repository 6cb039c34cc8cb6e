"""The hooks of a session that was given --evalkit."""

from collections.abc import Generator
from fnmatch import fnmatch
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from evalkit.model.case import Case
from evalkit.model.errors import Refused
from evalkit.model.results import Results
from evalkit.model.trial import Trial
from evalkit.pytest_plugin.items import CaseFile, CaseItem, safe, written
from evalkit.reporting.summary import print_summary
from evalkit.reporting.terminal.screen import Screen
from evalkit.suite.config import Project, find_project, load_project
from evalkit.workspace.running_suite import RunningSuite
from evalkit.workspace.values import AgentOptions


class _News(msgspec.Struct):
    """It rides on a test's report, which is how xdist brings it home from a worker."""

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
            options = AgentOptions(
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
        """`norecursedirs` would silently drop the cases in a folder named `build` or `dist`."""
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
        """Some verdicts are the whole run's: a violation rate, or that every case was skipped."""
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
            terminalreporter.line(safe(self._refusal) or written(self._summarise))

    def _summarise(self, screen: Screen) -> None:
        if (results := self._results) is None:
            screen.line(f"no case was run; they are under {self._suite.project.config.cases}")
            return
        print_summary(screen, results)
        if results.reasons:
            screen.verdict(results.colour, "; ".join(results.reasons))


def _project_of(config: pytest.Config) -> Project:
    """That of the first path on the command line, or else that of the current folder."""
    if config.args_source == config.ArgsSource.ARGS:
        path = Path(config.args[0].partition("::")[0])
        if path.exists() and (project := find_project(path if path.is_dir() else path.parent)):
            return project
    return load_project(config.invocation_params.dir)
