"""Picks the cases that a command was asked for."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.cases import Case, Suite
from evalkit.core.errors import Problem, Refused
from evalkit.core.wording import show, unknown
from evalkit.suite.config import Project

T = TypeVar("T")
_SEALED = (
    "holdout is sealed: run it whole with --split holdout, "
    "and add --reveal, which is logged, to select among its cases"
)


class Selection(Struct, frozen=True):
    """Which cases a command was asked for. `targets` are ids or paths; `k` overrides the cases'."""

    split: str = "dev"
    targets: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    sample: int | None = None
    seed: int = 0
    k: int | None = None
    reveal: bool = False
    shard: tuple[int, int] | None = None


def in_split(suite: Suite, split: str) -> list[Case]:
    return [case for case in suite.cases if split in (case.split, "all")]


def select(project: Project, suite: Suite, selection: Selection) -> list[Case]:
    """Returns the chosen cases.

    A target or tag that matches none is refused: it would test less.
    """
    cases = in_split(suite, selection.split)
    if not cases:
        raise Refused(f"there are no {selection.split} cases under {project.config.cases}/")
    if not selection.reveal and (selection.targets or selection.tags):
        cases = _selectable(project, cases, selection)
    problems = []
    known_tags = {tag for case in cases for tag in case.tags}
    for tag in selection.tags:
        if tag not in known_tags:
            message = f"no {selection.split} case has this tag: "
            problems.append(Problem(None, None, message + unknown("tag", tag, sorted(known_tags))))
    wanted = set()
    for target in selection.targets:
        matches = _matching(project, cases, target)
        wanted.update(matches)
        if not matches:
            problems.append(Problem(None, None, _no_match(project, suite, cases, target)))
    if problems:
        raise Refused(problems)

    if selection.targets:
        cases = [case for case in cases if case.id in wanted]
    if selection.tags:
        cases = [case for case in cases if any(tag in selection.tags for tag in case.tags)]
    if not cases:
        raise Refused("no case is both among those named and tagged so")
    if selection.sample:
        runnable = [case for case in cases if not case.skip]
        cases = sample(runnable, selection.sample, selection.seed) or cases
    return with_k(cases, selection.k)


def with_k(cases: list[Case], k: int | None) -> list[Case]:
    return [replace(case, k=k) for case in cases] if k else cases


def sample(items: Sequence[T], size: int, seed: int) -> list[T]:
    """Returns a seeded sample, in the order given."""
    import random

    chosen = random.Random(seed).sample(range(len(items)), min(size, len(items)))
    return [items[index] for index in sorted(chosen)]


def _selectable(project: Project, cases: list[Case], selection: Selection) -> list[Case]:
    """Refuses to choose among sealed cases by id, path or tag, since totals would expose them."""
    holdout = [case for case in cases if case.split == "holdout"]
    named = {name for target in selection.targets for name in _matching(project, holdout, target)}
    tagged = any(tag in selection.tags for case in holdout for tag in case.tags)
    is_whole = len(named) == len(holdout) and named.isdisjoint(selection.targets)
    are_known = all(_matching(project, cases, target) for target in selection.targets)
    if is_whole and are_known and not selection.tags:
        return cases
    if named or (tagged and not selection.targets) or len(holdout) == len(cases):
        raise Refused(_SEALED)
    return [case for case in cases if case.split != "holdout"]


def _matching(project: Project, cases: Sequence[Case], target: str) -> list[str]:
    if any(case.id == target for case in cases):
        return [target]
    path = Path(target).resolve()
    files = {case.file for case in cases}
    inside = {file for file in files if (project.root / file).resolve().is_relative_to(path)}
    return [case.id for case in cases if case.file in inside] if target else []


def _no_match(project: Project, suite: Suite, cases: Sequence[Case], target: str) -> str:
    if _matching(project, in_split(suite, "holdout"), target):
        return _SEALED
    if _matching(project, suite.cases, target):
        return f"{show(target)} is in the other split; choose that with --split"
    if Path(target).exists():
        return f"{show(target)} holds no cases"
    return unknown("case or path", target, [case.id for case in cases])
