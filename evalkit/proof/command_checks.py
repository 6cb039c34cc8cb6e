"""Runs a project's test command on a copy with a fault, and tells a failure from a crash."""

import os
import re
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evalkit.checks.base import custom_checks
from evalkit.checks.command import Attempt, CommandCheck, JunitTest
from evalkit.checks.pattern import by_line
from evalkit.core import secrets
from evalkit.core.confirmation import PASSES_TO_CONFIRM_ONCE, FailureCounts
from evalkit.core.errors import CannotCheck
from evalkit.core.formats import digest
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import clip, show
from evalkit.holdout.seal import screened
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.findings import GATE_PREFIX, Witness
from evalkit.proof.probes.files import Probe
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import NotStarted
from evalkit.suite.files import code_files, is_code
from evalkit.syntax import patterns

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_GUTTER = re.compile(r"^[\s#>|❯]*(?:\d+\s*\|)?\s*")
_FRAME = re.compile(r'\s*File ".*", line \d+')
_HANDLING = re.compile(r"(?:except|raise|throw new) [\w.(]|\}? ?catch ?\(")
_NOT_LOADED = re.compile(
    r"(?m)^(?:E |#)?[ \t]*(?:(?:Syntax|Indentation|Tab|Import|ModuleNotFound)Error\b:"
    r"|Error(?: \[\w+\])?: Cannot find (?:module|package)|_+ ERROR collecting ).*"
)
_PYTEST_FAILED = re.compile(r"(?m)^FAILED \S+\.py::(?:\w+::)*(\w+)")

UNREAD = (
    "the tests pass with rubbish in the file: no test loads it, or they load the original and not "
    "the scratch copy (through an absolute path, an installed package, or a missing `build`)"
)
_SLOWDOWN = 4
_SPARE_SECONDS = 5.0
_SLOW_SUITE_SECONDS = 1.0
_TAIL = 600
_NO_CODE = b")]} \x00 no language reads this\n"


def without_source(output: str, code: Collection[str]) -> str:
    """Removes the lines of a test runner's output that quote source code.

    `code` comes from `source_lines`.
    """
    lines = _COLOUR.sub("", output).splitlines()
    bare = map(_bare, lines)
    return "\n".join(
        line
        for above, line, text in zip(["", *lines], lines, bare, strict=False)
        if text not in code
        and not _HANDLING.match(text)
        and not (_FRAME.match(above) and line.startswith("    "))
    )


def source_lines(contents: Iterable[bytes]) -> set[str]:
    """Returns the lines of source files, less single words, which may as well be printed data."""
    lines = (_bare(line) for each in contents for line in each.decode(errors="replace").split("\n"))
    return {line for line in lines if line and not line.isalnum()}


def shows_failure(failure: str, words: str, green: str) -> bool:
    """Says whether output matches `failure` on a line that a green run does not print."""
    pattern = by_line(failure)
    usual = set()
    for line in green.splitlines():
        if span := patterns.search(pattern, line):
            start, end = span
            before = re.findall(r"[^\W\d]+\W?$", line[:start][-40:])
            after = re.findall(r"^\W?[^\W\d]+", line[end:])
            usual.add("".join([*before, line[start:end], *after]))
    news = [line for line in words.splitlines() if not any(each in line for each in usual)]
    return bool(patterns.search(pattern, "\n".join(news)))


def load_error(words: str, green: str) -> str:
    """Returns a line that says code did not parse or import, unless a green run has it too."""
    return next((line.strip() for line in _NOT_LOADED.findall(words) if line not in green), "")


def _bare(line: str) -> str:
    return _GUTTER.sub("", line).rstrip()


@contextmanager
def _unreadable(file: Path) -> Iterator[None]:
    """Puts a folder in a file's place, which fails a reader that takes any text."""
    aside = file.rename(file.with_name(f".{file.name}.aside"))
    file.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(file, ignore_errors=True)
        aside.replace(file)


class CommandOutcome(Struct, frozen=True):
    """How a test command ended with a fault.

    `failed` names the tests that failed, or else the check. `first_test` is the first that pytest
    says failed.
    """

    outcome: Literal["green", "failed", "crashed", "timeout", "undecided"]
    message: str = ""
    failed: list[str] = []
    witnesses: list[Witness] = []
    first_test: str = ""


class CommandJudge:
    """Runs one command check on faults.

    Call `control` first. A probe's `output` replaces the check's `failure`.
    """

    def __init__(self, session: ProofSession, check: CommandCheck) -> None:
        self.label = GATE_PREFIX + check.name
        self._session, self._check = session, check
        self._green = ""
        self._is_steady = True
        self._passes = 0
        self._is_slow = False
        self._passes_alone: dict[str, bool] = {}
        self._reads: dict[str, bool] = {}

    def control(self, copy: ProjectCopy) -> str:
        """Runs the command with no fault, to learn its time and output.

        Returns why it is not green, or "".
        """
        slowest = 0.0
        for number in range(max(2, self._session.project.config.proof.confirm)):
            started = time.monotonic()
            attempt = self._attempt(copy, Patch())
            slowest = max(slowest, time.monotonic() - started)
            if attempt.result.verdict != "pass":
                how = "passes only now and then" if number else "is not green"
                said = self._screened(attempt.result.findings[0].message)
                return f"{self.label} {how} without a fault: {said}"
            self._green = without_source(attempt.finished.output, ())
            self._passes += 1
        self._is_slow = slowest >= _SLOW_SUITE_SECONDS
        # An endless loop shows long before the user's own limit.
        limit = round(_SPARE_SECONDS + _SLOWDOWN * slowest, 1)
        self._check = replace(self._check, timeout=min(self._check.timeout, limit))
        return ""

    def is_green(self, copy: ProjectCopy) -> bool:
        return self._once(copy, Patch()).outcome == "green"

    def stays_green(self, copy: ProjectCopy) -> bool:
        """Runs the command with no fault. One failure ends all trust in its steadiness."""
        if is_green := self.is_green(copy):
            self._passes += 1
        else:
            self._is_steady = False
        return is_green

    def proves_steady(self, copy: ProjectCopy) -> bool:
        """Says whether one more failure can confirm a catch, after the runs needed to know."""
        if not self._session.project.config.proof.rule.trusts_steadiness:
            return False
        while self._is_steady and self._passes < PASSES_TO_CONFIRM_ONCE:
            self.stays_green(copy)
        return self._is_steady

    def reads(self, copy: ProjectCopy, file: str) -> bool:
        """Says whether the tests load the copy of a file.

        They do not if they pass with rubbish in it and, for a prompt, with no file to read.
        """
        if file not in self._reads:
            rubbish = Patch({file: _NO_CODE})
            is_read = self._once(copy, rubbish).outcome != "green"
            if not is_read and not is_code(Path(file)):
                # A build may have passed the text on before it is hidden.
                is_read = bool(copy.project.config.build) or (
                    self._attempt(copy, rubbish, hidden=file).result.verdict != "pass"
                )
            self._reads[file] = is_read
        return self._reads[file]

    def try_fault(
        self, copy: ProjectCopy, patch: Patch, output: str = "", *, confirms_once: bool = False
    ) -> CommandOutcome:
        """Runs the command with a fault, and confirms that a failure is not chance.

        With `confirms_once`, a catch holds only if `stays_green` does afterwards.
        """
        first = self._once(copy, patch, output)
        if first.outcome != "failed":
            return first
        if confirms_once and self.proves_steady(copy):
            if names := self._failing_again(copy, patch, first):
                counts = FailureCounts(2, 2, 0, self._passes)
                return CommandOutcome("failed", "", names, [Witness(n, "", counts) for n in names])
            self._is_steady = False

        def failures(with_fault: bool) -> list[str] | None:
            again = self._once(copy, patch if with_fault else Patch(), output)
            self._is_steady &= with_fault or again.outcome == "green"
            return again.failed if again.outcome in ("green", "failed") else None

        rule = self._session.project.config.proof.rule
        suspects = rule.confirm_runs(first.failed, failures, is_steady=self._is_steady)
        if worse := [each for each in suspects if each.answer == "worse"]:
            witnesses = [Witness(each.symptom, "", each.counts) for each in worse]
            return CommandOutcome("failed", "", [each.symptom for each in worse], witnesses)
        self._is_steady = False
        if open_ := [each for each in suspects if each.answer == "undecided"]:
            return CommandOutcome("undecided", f"{open_[0].symptom} {open_[0].counts}")
        return CommandOutcome(
            "green", f"{suspects[0].symptom} {suspects[0].counts}, which is chance"
        )

    def _failing_again(self, copy: ProjectCopy, patch: Patch, first: CommandOutcome) -> list[str]:
        """Returns the failures that one more run repeats. Of a slow pytest suite, one test runs."""
        patches = [patch]
        if self._is_slow and (test := first.first_test):
            env = {"PYTEST_ADDOPTS": f"{os.environ.get('PYTEST_ADDOPTS', '')} -k {test}"}
            # A test that needs the ones before it fails alone, whatever the fault.
            if test not in self._passes_alone:
                self._passes_alone[test] = self._once(copy, Patch(env=env)).outcome == "green"
            if self._passes_alone[test]:
                patches.insert(0, replace(patch, env=patch.env | env))
        runs = (self._once(copy, each).failed for each in patches)
        return next(filter(None, ([n for n in run if n in first.failed] for run in runs)), [])

    def _attempt(self, copy: ProjectCopy, patch: Patch, hidden: str = "") -> Attempt:
        root, junit = copy.scratch.root, self._check.junit
        hiding = _unreadable(root / hidden) if hidden else nullcontext()
        with copy.planted(patch) as variant, hiding:
            # A folder that git ignores may be missing from the copy.
            if junit and "*" not in junit and ".." not in junit:
                (root / junit).parent.mkdir(parents=True, exist_ok=True)
            return self._check.attempt(copy.project, root, variant.env)

    def _once(self, copy: ProjectCopy, patch: Patch, output: str = "") -> CommandOutcome:
        try:
            attempt = self._attempt(copy, patch)
        except NotStarted as refusal:
            said = self._screened(refusal.problems[0].message)
            return CommandOutcome("timeout" if refusal.timed_out else "crashed", said)
        if attempt.result.verdict == "pass":
            return CommandOutcome("green")
        if refused := attempt.finished.refused:
            return CommandOutcome("crashed", self._screened(f"{self.label}: {refused[0]}"))
        if attempt.finished.timed_out:
            return CommandOutcome("timeout", f"{self.label}: {attempt.finished.ending}")
        try:
            named = _PYTEST_FAILED.search(_COLOUR.sub("", attempt.finished.output))
            failed = self._failures(attempt, patch, output)
            return CommandOutcome("failed", failed=failed, first_test=named[1] if named else "")
        except CannotCheck as crash:
            said = self._screened(f"{crash}\n{attempt.finished.output}".strip())
            why, _, seen = said.partition("\n")
            ending = f"{self.label} {attempt.finished.ending}, but {clip(why, _TAIL)}"
            return CommandOutcome("crashed", f"{ending}\n{seen[-_TAIL:]}".strip())

    def _failures(self, attempt: Attempt, patch: Patch, output: str) -> list[str]:
        """Names the tests that failed. Raises CannotCheck if the command crashed instead."""
        check, finished = self._check, attempt.finished
        if attempt.unreported or finished.status is None or finished.status < 0:
            raise CannotCheck(attempt.unreported or "it did not run to its end")
        red = [test for test in attempt.tests if test.outcome != "passed"]
        told = "\n".join([finished.output, *(test.text for test in red)])
        if output and not patterns.search(by_line(output), told):
            raise CannotCheck(f"its output does not match {show(output)}")
        code = self._code | source_lines(patch.files.values())
        if check.junit:
            if check.failure and not output:
                self._require(check.failure, without_source(told, code))
            if names := [test.name for test in red if self._has_failed(test, code, output)]:
                return [*dict.fromkeys(f"{self.label}::{self._screened(n)}" for n in names)]
            first = red and red[0].text.partition("\n")[0]
            cause = f"; {red[0].name} crashed: {first}" if red else ""
            raise CannotCheck(f"no test in {check.junit} failed an assertion{cause}")
        if not output and check.failure:
            words = without_source(finished.output, code)
            if line := load_error(words, self._green):
                raise CannotCheck(f"the code did not load: {line}")
            self._require(check.failure, words)
        return [self.label]

    def _require(self, failure: str, words: str) -> None:
        if not shows_failure(failure, words, self._green):
            raise CannotCheck(f"it printed no failure that matches {show(failure)}")

    def _has_failed(self, test: JunitTest, code: set[str], output: str) -> bool:
        words = without_source(test.text, code)
        if test.outcome == "error" or load_error(words, ""):
            return False
        failure = output or self._check.failure
        return test.outcome == "failure" or bool(failure and shows_failure(failure, words, ""))

    @cached_property
    def _code(self) -> set[str]:
        return source_lines(file.read_bytes() for file in code_files(self._session.project))

    def _screened(self, text: str) -> str:
        text = secrets.hide(text)
        result = CheckResult("fail", "", [Finding(None, None, text)], text)
        return screened(result, self._session.suite).output


class CommandJudges:
    """Keeps one judge for each command that probes run, so that they share its control."""

    def __init__(self, session: ProofSession) -> None:
        self._session = session
        self._checks = {check.name: check for check in custom_checks(session.project)}
        self._known: dict[str, tuple[CommandJudge, str]] = {}

    def is_command(self, name: str) -> bool:
        return isinstance(self._checks.get(name), CommandCheck)

    def of(self, probe: Probe, name: str) -> tuple[CommandJudge, str] | None:
        """Returns a test command's judge and why its control is red, or None for other checks."""
        check = self._checks.get(name)
        if not isinstance(check, CommandCheck) or not (check.knows_failures or probe.run):
            return None
        if probe.run:
            # Another command prints other things, and need not write the report.
            junit = None if probe.output or check.failure else check.junit
            check = replace(check, run=probe.run, output=None, junit=junit)
        if (key := digest(check)) not in self._known:
            judge = CommandJudge(self._session, check)
            self._known[key] = judge, judge.control(self._session.copy)
        return self._known[key]
