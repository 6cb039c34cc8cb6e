"""The interface of every check, and what a project's own checks have in common."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, ClassVar, Generic, Protocol, TypeVar

from msgspec import Meta, Struct

from evalkit.model.check import CheckResult, Finding
from evalkit.model.errors import Problem, Refused
from evalkit.model.trial import Verdict
from evalkit.model.wording import show
from evalkit.repo_checks.ratchet import Ratchet, Sighting
from evalkit.suite.config import Project, Text
from evalkit.suite.files import expand
from evalkit.suite.settings import Key

Globs = Annotated[list[Text], Meta(min_length=1)]


class Surroundings(Protocol):
    """The least that the gate gives a check. `env` is added to the environment of commands."""

    project: Project
    env: dict[str, str]
    ratchet: Ratchet


G = TypeVar("G", bound=Surroundings, contravariant=True)


class Check(Generic[G]):
    """One line of the gate, built in or the project's own."""

    __slots__ = ()

    name: str
    command: ClassVar[str] = ""
    """The evalkit command that shows more, if there is a better one than `gate --only`."""
    needs_agent: ClassVar[bool] = False
    adopts_findings: ClassVar[bool] = False
    """Whether the ratchet can adopt those of its findings that name a debt."""
    unbreakable: ClassVar[str] = ""
    """Why no probe may aim at it."""

    def examine(self, gate: G) -> CheckResult:
        """With nothing to look at, it must not pass."""
        raise NotImplementedError

    def debts(self, gate: G) -> Iterable[Sighting]:
        """What `evalkit ratchet` may adopt."""
        if self.adopts_findings:
            yield gate.ratchet.sighting(self.name, self.examine(gate))


class CustomCheck(Check[Surroundings], Struct, frozen=True, kw_only=True):
    """One [[gate.check]] table. A subclass adds its settings, and implements `inspect`."""

    name: Text
    type: str

    def faults(self) -> list[tuple[Key, str]]:
        """What is wrong with the settings although their types are right, by key in the table."""
        return []

    def examine(self, gate: Surroundings) -> CheckResult:
        return self.check(gate.project, gate.env)

    def check(self, project: Project, env: dict[str, str]) -> CheckResult:
        try:
            return self.inspect(project, env)
        except Refused as refusal:
            return unchecked(refusal.problems)
        except OSError as error:
            file = project.name_of(Path(error.filename)) if error.filename else None
            return unchecked([Problem(file, None, f"cannot read it: {error.strerror}")])

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        """Raises Refused if there is nothing to check, which `check` turns into an error."""
        raise NotImplementedError

    def problem(self, project: Project, setting: str, message: str) -> Problem:
        """A problem at the line of one of this check's settings."""
        names = [table.get("name") for table in project.config.gate.check]
        place = (names.index(self.name),) if self.name in names else ()
        return project.file.problem(("gate", "check", *place, setting), message)

    def matching(
        self, project: Project, globs: Iterable[str], setting: str = "files"
    ) -> list[Path]:
        """The files that the globs match. Raises Refused if one of them matches none."""
        matches = {glob: _expand(project, glob) for glob in globs}
        if empty := [glob for glob, files in matches.items() if not files]:
            advice = "matches no file; correct it, or take it out"
            raise Refused(
                self.problem(project, setting, f"{setting}: {show(glob)} {advice}")
                for glob in empty
            )
        return sorted({file for files in matches.values() for file in files})


def as_findings(problems: Iterable[Problem], code: str = "unchecked") -> list[Finding]:
    return [Finding(each.file, each.line, each.message, code=code) for each in problems]


def unchecked(problems: list[Problem]) -> CheckResult:
    summary = f"could not check: {problems[0].message}"
    return CheckResult("error", summary, as_findings(problems), unsure=len(problems))


def concluded(summary: str, failures: list[Finding], troubles: list[Problem]) -> CheckResult:
    """`troubles` are the parts that could not be checked. A failure wins over them."""
    unsure = as_findings(dict.fromkeys(troubles))
    if unsure:
        summary += f"; {len(unsure):,} could not be checked"
    verdict: Verdict = "fail" if failures else "error" if unsure else "pass"
    return CheckResult(verdict, summary, failures + unsure, unsure=len(unsure))


def _expand(project: Project, glob: str) -> list[Path]:
    """Reports quote the project and change with each run, so only a glob into them sees them."""
    files = expand(project.root, glob)
    if (project.root / glob).is_relative_to(project.reports):
        return files
    return [file for file in files if not file.is_relative_to(project.reports)]
