"""Which files, and which of their lines, no message may quote."""

from contextlib import suppress
from pathlib import Path

from evalkit.model import seal
from evalkit.model.errors import Refused
from evalkit.suite.config import Project


def ensure_seal(project: Project) -> dict[str, list[seal.Span]]:
    """For work that needs no cases. A suite that is refused still registers what was read."""
    root = str(project.root)
    if seal.lines_in(root) is None and (project.root / project.config.cases).exists():
        from evalkit.suite.load import load_suite

        with suppress(Refused, OSError):
            load_suite(project, needs_cases=False)
    return seal.lines_in(root) or {}


def is_sealed(project: Project, file: Path, line: int | None = None) -> bool:
    """With no line: whether any of the file is holdout."""
    if not (project.root / project.config.cases).exists():
        return False
    cases, real = (project.root / project.config.cases).resolve(), file.resolve()
    if not real.is_relative_to(cases):
        return False
    inside = real.relative_to(cases)
    if "holdout" in map(str.lower, inside.parts[:-1]):
        return True
    spans = ensure_seal(project).get(
        project.name_of(project.root / project.config.cases / inside), ()
    )
    return any(line is None or first <= line <= last for first, last in spans)
