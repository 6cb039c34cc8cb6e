"""Stores the latest result of a command, such as `probe.json`, and loads it again."""

from typing import Any, TypeVar

from evalkit.holdout.seal import seal_of
from evalkit.suite.config import Project
from evalkit.system.files import prepare_reports, read_json, write_json

T = TypeVar("T")


def store_report(project: Project, name: str, value: Any) -> None:
    """Writes a result into the reports folder, without any holdout text that it quotes."""
    prepare_reports(project.reports)
    write_json(project.reports / name, seal_of(project).hide_in(value))


def load_report(project: Project, name: str, shape: type[T]) -> T | None:
    path = project.reports / name
    return read_json(path, shape, project.name_of(path)) if path.exists() else None
