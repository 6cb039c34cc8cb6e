"""The interface of every check, and the loading of those that a project adds to its gate."""

from collections.abc import Collection, Iterable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

from msgspec import Meta, Struct

from evalkit.checks.ratchet import DebtSurvey, Ratchet
from evalkit.core.errors import Problem, Refused
from evalkit.core.results import CheckResult, Finding
from evalkit.core.trials import Verdict
from evalkit.core.wording import show, unknown
from evalkit.suite.config import Project, Text
from evalkit.suite.files import expand
from evalkit.syntax.code.lexing import DOCUMENT_SUFFIXES, is_source
from evalkit.syntax.text_files import read_text
from evalkit.syntax.toml import Key

Globs = Annotated[list[Text], Meta(min_length=1)]

# Each type lives in the module of its name, which is imported only if the project uses it.
TYPES = {
    "command": "CommandCheck",
    "sync": "SyncCheck",
    "pattern": "PatternCheck",
    "data": "DataCheck",
    "authority": "AuthorityCheck",
}

PROSE_SUFFIXES = (*DOCUMENT_SUFFIXES, ".prompt")
_TEXT_SUFFIXES = (*PROSE_SUFFIXES, ".csv", ".tsv", ".jinja", ".j2")


class CheckContext(Protocol):
    """What the gate gives every check. `env` is added to the environment of commands."""

    project: Project
    env: dict[str, str]
    ratchet: Ratchet


G = TypeVar("G", bound=CheckContext, contravariant=True)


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
        """Runs the check. With nothing to look at, it must not pass."""
        raise NotImplementedError

    def debts(self, gate: G) -> Iterable[DebtSurvey]:
        """Returns what `evalkit ratchet` may adopt."""
        if self.adopts_findings:
            yield gate.ratchet.survey(self.name, self.examine(gate))


class CustomCheck(Check[CheckContext], Struct, frozen=True, kw_only=True):
    """One [[gate.check]] table. A subclass adds its settings, and implements `inspect`."""

    name: Text
    type: str

    def faults(self) -> list[tuple[Key, str]]:
        """Lists what is wrong with the settings although their types are right, by key."""
        return []

    def examine(self, gate: CheckContext) -> CheckResult:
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
        """Runs the check, and raises Refused if there is nothing to check."""
        raise NotImplementedError

    def problem(self, project: Project, setting: str, message: str) -> Problem:
        """Returns a problem at the line of one of this check's settings."""
        names = [table.get("name") for table in project.config.gate.check]
        place = (names.index(self.name),) if self.name in names else ()
        return project.file.problem(("gate", "check", *place, setting), message)

    def matching(
        self, project: Project, globs: Iterable[str], setting: str = "files"
    ) -> list[Path]:
        """Returns the files that the globs match, and refuses a glob that matches none."""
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
    """Makes a check's result. `troubles` could not be checked, and a failure wins over them."""
    unsure = as_findings(dict.fromkeys(troubles))
    if unsure:
        summary += f"; {len(unsure):,} could not be checked"
    verdict: Verdict = "fail" if failures else "error" if unsure else "pass"
    return CheckResult(verdict, summary, failures + unsure, unsure=len(unsure))


def _expand(project: Project, glob: str) -> list[Path]:
    """Expands a glob. Reports quote the project, so only a glob into their folder sees them."""
    files = expand(project.root, glob)
    if (project.root / glob).is_relative_to(project.reports):
        return files
    return [file for file in files if not file.is_relative_to(project.reports)]


def custom_checks(project: Project, built_in: Collection[str] = ()) -> list[CustomCheck]:
    """Returns every [[gate.check]] in order, or refuses with all that is wrong with them."""
    problems: list[Problem] = []
    checks = []
    lines: dict[str, int] = {}
    for index, table in enumerate(project.config.gate.check):
        key = ("gate", "check", index)
        if isinstance(name := table.get("name"), str):
            if fault := _name_fault(name, built_in, lines):
                problems.append(project.file.problem((*key, "name"), fault))
            lines.setdefault(name, project.file.line((*key, "name")))
        if check := _decode(project, table, key, problems):
            checks.append(check)
    if problems:
        raise Refused(problems)
    return checks


def _name_fault(name: str, built_in: Collection[str], lines: dict[str, int]) -> str | None:
    if name in built_in:
        return f"{show(name)} is the name of a built-in check; choose another"
    if name in lines:
        return f"duplicate check name {show(name)}, first on line {lines[name]}; rename one"
    if name != name.strip() or not name.isprintable():
        return f"the name {show(name)} must be one line, with no space at either end"
    return None


def _decode(
    project: Project, table: dict[str, Any], key: Key, problems: list[Problem]
) -> CustomCheck | None:
    kind = table.get("type")
    if not isinstance(kind, str):
        message = f"this check needs a type: one of {', '.join(TYPES)}"
        problems.append(project.file.problem((*key, "type"), message))
        return None
    if kind not in TYPES:
        problems.append(project.file.problem((*key, "type"), unknown("check type", kind, TYPES)))
        return None
    shape: type[CustomCheck] = getattr(import_module(f"evalkit.checks.{kind}"), TYPES[kind])
    if check := project.file.decode(table, shape, key, problems):
        problems += [project.file.problem((*key, *at), fault) for at, fault in check.faults()]
    return check


def read_texts(project: Project, files: Iterable[Path]) -> tuple[dict[str, str], list[Problem]]:
    """Returns each text by its file's name, and the files that should be text but are not."""
    texts = {}
    unread: list[Problem] = []
    for file in files:
        name = project.name_of(file)
        try:
            texts[name] = read_text(file, name)
        except Refused as refusal:
            if file.suffix.lower() in _TEXT_SUFFIXES or is_source(file.name):
                unread += refusal.problems
    return texts, unread
