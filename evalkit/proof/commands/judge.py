"""Runs a command check with a fault in the copy, and says whether a test really failed."""

import time
from collections.abc import Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evalkit.checks.command import Attempt, CommandCheck, JunitTest
from evalkit.checks.pattern import by_line
from evalkit.core import secrets
from evalkit.core.confirmation import ShowsSymptom, Suspect, until_one_is_worse
from evalkit.core.errors import CannotCheck
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import clip, show
from evalkit.holdout.seal import screened
from evalkit.proof.commands import printed
from evalkit.proof.findings import GATE_PREFIX, Witness
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import NotStarted
from evalkit.suite.files import code_files
from evalkit.syntax import patterns

UNREAD = (
    "the tests pass with rubbish in the file: no test loads it, or they load the original and not "
    "the scratch copy (through an absolute path, an installed package, or a missing `build`)"
)
_SLOWDOWN = 4
_SPARE_SECONDS = 5.0
_TAIL = 600
_NO_CODE = b")]} \x00 no language reads this\n"


class Ruling(Struct, frozen=True):
    """`failed` names the tests that really failed, or the check if it does not name them."""

    outcome: Literal["green", "failed", "crashed", "timeout", "undecided"]
    message: str = ""
    failed: list[str] = []
    witnesses: list[Witness] = []


class Judge:
    """`control` comes first. A probe's `output` takes the place of the check's `failure`."""

    def __init__(self, session: ProofSession, check: CommandCheck) -> None:
        self.label = GATE_PREFIX + check.name
        self._session, self._check = session, check
        self._green = ""
        self._is_steady = True
        self._reads: dict[str, bool] = {}

    def control(self, sandbox: Sandbox) -> str:
        """Why it can judge nothing, if so. It learns how long a run takes, and what it prints."""
        slowest = 0.0
        for number in range(max(2, self._session.project.config.proof.confirm)):
            started = time.monotonic()
            attempt = self._attempt(sandbox, Patch())
            slowest = max(slowest, time.monotonic() - started)
            if attempt.result.verdict != "pass":
                how = "passes only now and then" if number else "is not green"
                said = self._screened(attempt.result.findings[0].message)
                return f"{self.label} {how} without a fault: {said}"
            self._green = printed.own_words(attempt.finished.output, ())
        # An endless loop shows long before the user's own limit.
        limit = round(_SPARE_SECONDS + _SLOWDOWN * slowest, 1)
        self._check = replace(self._check, timeout=min(self._check.timeout, limit))
        return ""

    def is_green(self, sandbox: Sandbox) -> bool:
        return self._once(sandbox, Patch()).outcome == "green"

    def reads(self, sandbox: Sandbox, file: str) -> bool:
        """False if it passes with rubbish in the file: it tests the original, or other code."""
        if file not in self._reads:
            self._reads[file] = self._once(sandbox, Patch({file: _NO_CODE})).outcome != "green"
        return self._reads[file]

    def rule_on(self, sandbox: Sandbox, patch: Patch, output: str = "") -> Ruling:
        """A test may fail by chance. To the rule, each run of the command is a trial."""
        first = self._once(sandbox, patch, output)
        if first.outcome != "failed":
            return first

        def draw(with_fault: bool, sizes: Mapping[str, int]) -> list[tuple[str, ShowsSymptom]]:
            fault, runs = patch if with_fault else Patch(), range(sizes[self.label])
            rulings = [self._once(sandbox, fault, output) for _ in runs]
            self._is_steady &= with_fault or all(each.outcome == "green" for each in rulings)
            return [(self.label, _sighting(each)) for each in rulings]

        suspects = [Suspect(self.label, name) for name in first.failed]
        self._session.project.config.proof.rule.confirm(
            suspects, draw, is_steady=self._is_steady, is_wanted=until_one_is_worse(suspects)
        )
        if worse := [each for each in suspects if each.answer == "worse"]:
            witnesses = [Witness(each.symptom, "", each.counts) for each in worse]
            return Ruling("failed", "", [each.symptom for each in worse], witnesses)
        self._is_steady = False
        if open_ := [each for each in suspects if each.answer == "undecided"]:
            return Ruling("undecided", f"{open_[0].symptom} {open_[0].counts}")
        return Ruling("green", f"{suspects[0].symptom} {suspects[0].counts}, which is chance")

    def _attempt(self, sandbox: Sandbox, patch: Patch) -> Attempt:
        root, junit = sandbox.scratch.root, self._check.junit
        with sandbox.planted(patch) as variant:
            # A folder that git ignores may be missing from the copy.
            if junit and "*" not in junit and ".." not in junit:
                (root / junit).parent.mkdir(parents=True, exist_ok=True)
            return self._check.attempt(sandbox.project, root, variant.env)

    def _once(self, sandbox: Sandbox, patch: Patch, output: str = "") -> Ruling:
        try:
            attempt = self._attempt(sandbox, patch)
        except NotStarted as refusal:
            said = self._screened(refusal.problems[0].message)
            return Ruling("timeout" if refusal.timed_out else "crashed", said)
        if attempt.result.verdict == "pass":
            return Ruling("green")
        if attempt.finished.timed_out:
            return Ruling("timeout", f"{self.label}: {attempt.finished.ending}")
        try:
            return Ruling("failed", failed=self._failures(attempt, patch, output))
        except CannotCheck as crash:
            said = self._screened(f"{crash}\n{attempt.finished.output}".strip())
            why, _, seen = said.partition("\n")
            ending = f"{self.label} {attempt.finished.ending}, but {clip(why, _TAIL)}"
            return Ruling("crashed", f"{ending}\n{seen[-_TAIL:]}".strip())

    def _failures(self, attempt: Attempt, patch: Patch, output: str) -> list[str]:
        """Raises CannotCheck if the red is not that of a test which failed."""
        check, finished = self._check, attempt.finished
        if attempt.unreported or finished.status is None or finished.status < 0:
            raise CannotCheck(attempt.unreported or "it did not run to its end")
        red = [test for test in attempt.tests if test.outcome != "passed"]
        told = "\n".join([finished.output, *(test.text for test in red)])
        if output and not patterns.search(by_line(output), told):
            raise CannotCheck(f"its output does not match {show(output)}")
        code = self._code | printed.lines_of(patch.files.values())
        if check.junit:
            if check.failure and not output:
                self._require(check.failure, printed.own_words(told, code))
            if names := [test.name for test in red if self._has_failed(test, code, output)]:
                return [*dict.fromkeys(f"{self.label}::{self._screened(n)}" for n in names)]
            first = red and red[0].text.partition("\n")[0]
            cause = f"; {red[0].name} crashed: {first}" if red else ""
            raise CannotCheck(f"no test in {check.junit} failed an assertion{cause}")
        if not output and check.failure:
            words = printed.own_words(finished.output, code)
            if line := printed.load_error(words, self._green):
                raise CannotCheck(f"the code did not load: {line}")
            self._require(check.failure, words)
        return [self.label]

    def _require(self, failure: str, words: str) -> None:
        if not printed.shows(failure, words, self._green):
            raise CannotCheck(f"it printed no failure that matches {show(failure)}")

    def _has_failed(self, test: JunitTest, code: set[str], output: str) -> bool:
        words = printed.own_words(test.text, code)
        if test.outcome == "error" or printed.load_error(words, ""):
            return False
        failure = output or self._check.failure
        return test.outcome == "failure" or bool(failure and printed.shows(failure, words, ""))

    @cached_property
    def _code(self) -> set[str]:
        return printed.lines_of(file.read_bytes() for file in code_files(self._session.project))

    def _screened(self, text: str) -> str:
        text = secrets.hide(text)
        result = CheckResult("fail", "", [Finding(None, None, text)], text)
        return screened(result, self._session.suite).output


def _sighting(ruling: Ruling) -> ShowsSymptom:
    could_tell = ruling.outcome in ("green", "failed")
    return lambda name: name in ruling.failed if could_tell else None
