"""One way in which the suite is looser than at the base, and the two sides that show it."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from evalkit.model.case import Case, Invariant, Suite
from evalkit.model.digest import digest
from evalkit.model.wording import show
from evalkit.proof.probes.files import Probe
from evalkit.repo_checks.base import CustomCheck
from evalkit.suite.config import Project
from evalkit.suite.files import expand, relative_name

Standing = Literal["broken", "unchecked", "unguarded", "loosened"]
"""What became of the old promise, worst first. A mere setting is `loosened`."""


class Loosening(Struct, frozen=True):
    """`facts` are what it was and what it is: a waiver is bound to exactly these.

    The base's `cases`, `invariant` or `check` can be run to see whether the promise still holds;
    for a check, with its own files put back as `reverted`. A `sealed` one gives counts only.
    """

    id: str
    says: str
    facts: Any
    file: str | None = None
    line: int | None = None
    cases: tuple[Case, ...] = ()
    invariant: Invariant | None = None
    check: CustomCheck | None = None
    reverted: tuple[str, ...] = ()
    sealed: bool = False

    @property
    def change(self) -> str:
        return digest([self.id, self.facts], 32)


class Side:
    """The project at the base, or today. `top` is the top of its checkout."""

    def __init__(
        self,
        project: Project,
        top: Path,
        suite: Suite,
        probes: list[Probe],
        checks: list[CustomCheck],
    ) -> None:
        self.project, self.top, self.config = project, top, project.config
        self.suite, self.probes, self.checks = suite, probes, checks

    def matching(self, patterns: Any) -> set[str]:
        root = self.project.root
        return {relative_name(self.project, f) for each in patterns for f in expand(root, each)}

    def content(self, name: str) -> bytes | None:
        """As git stores it, which on some machines is not as it checks it out."""
        path = self.project.root / name
        return path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None

    @cached_property
    def sources(self) -> set[str]:
        return self.matching(self.config.sources)


class Sides(Struct, frozen=True):
    """`changed` names the files that differ, from the root."""

    old: Side
    new: Side
    changed: list[str]

    def left_out(self, before: set[str], after: set[str]) -> list[str]:
        """The files that were among `before`, and are still here but not among `after`."""
        gone = {name for name in before - after if self.new.content(name) is None}
        names, contents = {Path(name).name for name in gone}, set(map(self.old.content, gone))
        moved = [
            name
            for name in (self.changed if gone else ())
            if name not in after and self.old.content(name) is None
            if (content := self.new.content(name))
            if content in contents or Path(name).name in names - {Path(n).name for n in after}
        ]
        return sorted([*(before - after - gone), *moved])


def was_and_is(old: Any, new: Any) -> str:
    before, after = ("not set" if value is None else show(value, 80) for value in (old, new))
    return f"was {before}, and is {after}"
