"""The `command` check: a program of the project's own must succeed.

Its JUnit report tells a failed test from a crashed one. pytest, Node and Jest file every exception
under <failure>, so the exception's name has to decide.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from msgspec import UNSET, Struct, UnsetType

from evalkit.checks.base import CustomCheck, as_findings
from evalkit.checks.pattern import by_line, regex_faults
from evalkit.core import secrets
from evalkit.core.errors import CannotCheck
from evalkit.core.results import CheckResult
from evalkit.core.trials import Verdict
from evalkit.core.wording import clip, listed, show
from evalkit.runner.programs import CHECK_TABLE, run_in
from evalkit.suite.config import Command, Project, Seconds, Text
from evalkit.syntax import patterns
from evalkit.syntax.toml import Key
from evalkit.system.processes import CommandResult
from evalkit.system.sandbox import SandboxSettings

_MOST_BYTES = 64 * 2**20
_NAME = r"((?:\w+\.)*\w*(?:Error|Exception|Failure|Failed|Exit))\b"
_THROWN = (
    re.compile(r"(?s)ERR_TEST_FAILURE.*?\bcause: (?:\[|')?(\w+)"),  # Node wraps what was thrown
    re.compile(r"(?m)^\S.*\.py:\d+: (\w+)\s*\Z"),  # pytest's last line
    re.compile(rf"\A\s*{_NAME}(?::|$| \[)"),
    re.compile(r"(?m)^(panic): "),
)
_OF_AN_ASSERTION = re.compile(r"(?i)assert|expectation|comparison|mismatch|fail(?:ed|ure)$")
_OF_A_MATCHER = re.compile(r"\bError: (?:\S*expect\S*\(|Snapshot\b)|^Snapshot\b")
_CUT_SHORT = re.compile(r"testTimeoutFailure|cancelledByParent|hookFailed|^Failed: Timeout")


class JunitTest(Struct, frozen=True):
    """A test in a JUnit report.

    An `exception` is filed as a failure, but no assertion raised it.
    """

    name: str
    outcome: Literal["passed", "failure", "exception", "error"]
    text: str = ""


def read_tests(file: Path) -> list[JunitTest]:
    """Returns the tests in a JUnit report that were not skipped."""
    if file.stat().st_size > _MOST_BYTES:
        raise CannotCheck(f"{file.name} is larger than {_MOST_BYTES // 2**20} MB")
    # Node copies colour codes into its report, and XML forbids them.
    content = re.sub(rb"\x1b\[[0-9;]*m|[\x01-\x08\x0b\x0c\x0e-\x1f]", b"", file.read_bytes())
    try:
        return list(_tests(ElementTree.fromstring(content)))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise CannotCheck(f"{file.name} is not XML ({error})") from None


def _tests(root: ElementTree.Element) -> Iterator[JunitTest]:
    suites = {case: suite.get("name", "") for suite in root.iter("testsuite") for case in suite}
    for case in root.iter("testcase"):
        name, group = case.get("name", ""), case.get("classname", "")
        if group == "test":  # all that Node ever says there
            group = suites.get(case, "")
        name = f"{group}::{name}" if group and not name.startswith(group) else name
        if case.find("skipped") is not None:
            continue
        if (failure := case.find("failure")) is not None:
            outcome = _outcome(failure)
            yield JunitTest(name, outcome, _failure_text(failure))
        elif (error := case.find("error")) is not None:
            yield JunitTest(name, "error", _failure_text(error))
        else:
            yield JunitTest(name, "passed")


def _failure_text(element: ElementTree.Element) -> str:
    parts = (element.get("message"), element.get("type"), element.text)
    return "\n".join(part.strip() for part in parts if part)


def _outcome(failure: ElementTree.Element) -> Literal["failure", "exception", "error"]:
    kind, message, body = failure.get("type", ""), failure.get("message", ""), failure.text or ""
    if _CUT_SHORT.search(kind) or _CUT_SHORT.search(message) or "cause: 'test failed'" in body:
        return "error"
    found = (pattern.search(text) for pattern in _THROWN for text in (body, message, kind))
    thrown = next((match[1] for match in found if match), None)
    if thrown is None or _OF_AN_ASSERTION.search(thrown):
        return "failure"
    is_matcher = _OF_A_MATCHER.search(body) or _OF_A_MATCHER.search(message)
    return "failure" if thrown == "Error" and is_matcher else "exception"


class Attempt(Struct, frozen=True):
    """One run of the command. `unreported` says why the JUnit report that was due names no test."""

    result: CheckResult
    finished: CommandResult
    tests: list[JunitTest]
    unreported: str


class CommandCheck(CustomCheck, frozen=True, kw_only=True):
    run: Command
    timeout: Seconds = 600.0
    output: str | None = None
    failure: Text | None = None
    junit: Text | None = None
    # Unset, it stays out of the digests that waivers and journals hold.
    sandbox: bool | SandboxSettings | UnsetType = UNSET

    @property
    def knows_failures(self) -> bool:
        """Says whether a real failure can be told from a crash."""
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
        """Runs the command in `folder`, which is the project's root or a copy of it."""
        before = self._reports(folder)
        setting = True if self.sandbox is UNSET else self.sandbox
        table = project.file.table(CHECK_TABLE)
        finished = run_in(folder, self.run, env, self.timeout, setting, table)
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

    def _tests(self, folder: Path, before: set[tuple[Path, int]]) -> list[JunitTest]:
        if not (written := sorted(self._reports(folder) - before)):
            older = "; the one there is from an earlier run" if before else ""
            raise CannotCheck(f"it did not write {self.junit}{older}")
        if not (tests := [test for file, _ in written for test in read_tests(file)]):
            raise CannotCheck(f"{self.junit} names no test that ran")
        return tests

    def _result(
        self, project: Project, finished: CommandResult, tests: list[JunitTest], unreported: str
    ) -> CheckResult:
        command = clip(shlex.join(self.run), 80)
        printed = secrets.hide(finished.output)

        def red(verdict: Verdict, setting: str, ending: str) -> CheckResult:
            tail = finished.describe().removeprefix(finished.ending)
            problem = self.problem(project, setting, f"{command} {ending}{tail}")
            code = "command_failed" if verdict == "fail" else "unchecked"
            return CheckResult(verdict, ending, as_findings([problem], code), printed)

        if finished.refused:
            return red("error", "run", f"proves nothing: {finished.refused[0]}")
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
