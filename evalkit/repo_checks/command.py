"""The `command` check: a program of the project's own must succeed."""

import shlex

from evalkit.model import secrets
from evalkit.model.check import CheckResult
from evalkit.model.errors import CannotCheck
from evalkit.model.trial import Verdict
from evalkit.model.wording import clip, show
from evalkit.repo_checks.base import CustomCheck, as_findings
from evalkit.repo_checks.pattern import by_line, regex_faults
from evalkit.suite.config import Command, Project, Seconds
from evalkit.suite.settings import Key
from evalkit.syntax import patterns
from evalkit.system.commands import run_command


class CommandCheck(CustomCheck, frozen=True, kw_only=True):
    fails_on_a_crash = True

    run: Command
    timeout: Seconds = 600.0
    output: str | None = None

    def faults(self) -> list[tuple[Key, str]]:
        found = [] if self.output is None else regex_faults("output", self.output)
        if not self.run[0].strip():
            found.append((("run",), "run: the first item is empty; it names the program"))
        return found

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        finished = run_command(self.run, project.root, env, self.timeout)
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
        if not finished.succeeded:
            return red("fail", "run", finished.ending)
        try:
            if self.output and not patterns.search(by_line(self.output), finished.output):
                missing = f"printed nothing that matches {show(self.output)}"
                return red("fail", "output", f"{finished.ending}, but {missing}")
        except CannotCheck as error:
            return red("error", "output", f"{finished.ending}, but {error}")
        return CheckResult("pass", f"{command} {finished.ending}", output=printed)
