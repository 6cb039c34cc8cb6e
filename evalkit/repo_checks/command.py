"""The `command` check: a program of the project's own must succeed."""

import os
import shlex
from pathlib import Path

from msgspec import Struct

from evalkit.model import secrets
from evalkit.model.check import CheckResult
from evalkit.model.errors import CannotCheck
from evalkit.model.trial import Verdict
from evalkit.model.wording import clip, listed, show
from evalkit.repo_checks.base import CustomCheck, as_findings
from evalkit.repo_checks.junit import Test, read_tests
from evalkit.repo_checks.pattern import by_line, regex_faults
from evalkit.suite.config import Command, Project, Seconds, Text
from evalkit.suite.settings import Key
from evalkit.syntax import patterns
from evalkit.system.commands import Finished, run_command


class Attempt(Struct, frozen=True):
    """One run. `unreported` says why the JUnit report that was due names no test."""

    result: CheckResult
    finished: Finished
    tests: list[Test]
    unreported: str


class CommandCheck(CustomCheck, frozen=True, kw_only=True):
    run: Command
    timeout: Seconds = 600.0
    output: str | None = None
    failure: Text | None = None
    junit: Text | None = None

    @property
    def knows_failures(self) -> bool:
        """Whether a real failure can be told from a crash."""
        return bool(self.failure or self.junit)

    def faults(self) -> list[tuple[Key, str]]:
        found = [] if self.output is None else regex_faults("output", self.output)
        found += regex_faults("failure", self.failure) if self.failure else []
        if not self.run[0].strip():
            found.append((("run",), "run: the first item is empty; it names the program"))
        if self.junit and (os.path.isabs(self.junit) or not Path(self.junit).name):
            found.append((("junit",), 'junit: give a path from the project root, as in "out.xml"'))
        return found

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        return self.attempt(project, project.root, env).result

    def attempt(self, project: Project, folder: Path, env: dict[str, str]) -> Attempt:
        """`folder` is the project's root, or a copy of it."""
        before = self._reports(folder)
        finished = run_command(self.run, folder, env, self.timeout)
        tests, unreported = [], ""
        if self.junit:
            try:
                tests = self._tests(folder, before)
            except CannotCheck as error:
                unreported = str(error)
        result = self._result(project, finished, tests, unreported)
        return Attempt(result, finished, tests, unreported)

    def _reports(self, folder: Path) -> set[tuple[Path, int]]:
        if not self.junit:
            return set()
        files = folder.glob(self.junit) if "*" in self.junit else [folder / self.junit]
        return {(file, file.stat().st_ctime_ns) for file in files if file.is_file()}

    def _tests(self, folder: Path, before: set[tuple[Path, int]]) -> list[Test]:
        if not (written := sorted(self._reports(folder) - before)):
            older = "; the one there is from an earlier run" if before else ""
            raise CannotCheck(f"it did not write {self.junit}{older}")
        if not (tests := [test for file, _ in written for test in read_tests(file)]):
            raise CannotCheck(f"{self.junit} names no test that ran")
        return tests

    def _result(
        self, project: Project, finished: Finished, tests: list[Test], unreported: str
    ) -> CheckResult:
        command = clip(shlex.join(self.run), 80)
        printed = secrets.hide(finished.output)

        def red(verdict: Verdict, setting: str, ending: str) -> CheckResult:
            tail = finished.describe().removeprefix(finished.ending)
            problem = self.problem(project, setting, f"{command} {ending}{tail}")
            code = "command_failed" if verdict == "fail" else "unchecked"
            return CheckResult(verdict, ending, as_findings([problem], code), printed)

        if finished.timed_out:
            return red("error", "timeout", f"{finished.ending}; raise `timeout` if it needs longer")
        if finished.status is None:
            return red("error", "run", f"did not start: {finished.ending}")
        if names := [secrets.hide(test.name) for test in tests if test.outcome != "passed"]:
            # They are screened for holdout as part of the output, and the summary is not.
            ending = f"{finished.ending}, and {len(names):,} of {len(tests):,} tests did not pass"
            printed += "".join(f"\nnot passed: {name}" for name in names)
            tail = finished.describe().removeprefix(finished.ending).removeprefix(":")
            told = self.problem(project, "run", f"{command} {ending}:\n{listed(names, 5)}{tail}")
            return CheckResult("fail", ending, as_findings([told], "command_failed"), printed)
        if not finished.succeeded:
            return red("fail", "run", finished.ending)
        if unreported:
            return red("error", "junit", f"{finished.ending}, but {unreported}")
        try:
            if self.output and not patterns.search(by_line(self.output), finished.output):
                missing = f"printed nothing that matches {show(self.output)}"
                return red("fail", "output", f"{finished.ending}, but {missing}")
        except CannotCheck as error:
            return red("error", "output", f"{finished.ending}, but {error}")
        return CheckResult("pass", f"{command} {finished.ending}", output=printed)
