"""Reads the checks that a project adds to its gate."""

from collections.abc import Collection
from importlib import import_module
from typing import Any

from evalkit.model.errors import Problem, Refused
from evalkit.model.wording import show, unknown
from evalkit.repo_checks.base import CustomCheck
from evalkit.suite.config import Project
from evalkit.suite.settings import Key

# Each type lives in the module of its name, which is imported only if the project uses it.
TYPES = {
    "command": "CommandCheck",
    "sync": "SyncCheck",
    "pattern": "PatternCheck",
    "data": "DataCheck",
    "authority": "AuthorityCheck",
}


def custom_checks(project: Project, built_in: Collection[str] = ()) -> list[CustomCheck]:
    """Every [[gate.check]], in order. Raises Refused with all that is wrong with them."""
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
    shape: type[CustomCheck] = getattr(import_module(f"evalkit.repo_checks.{kind}"), TYPES[kind])
    if check := project.file.decode(table, shape, key, problems):
        problems += [project.file.problem((*key, *at), fault) for at, fault in check.faults()]
    return check
