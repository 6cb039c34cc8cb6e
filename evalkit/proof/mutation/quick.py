"""Runs a mutant on no more cases than its outcome needs, starting with those that reach its code.

Only a confirmed catch, or a crash, cuts the work short. Any other mutant of code that runs gets
every case, in the usual order and from a fresh start, so the same ones survive.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.registry import rests_on_observation
from evalkit.core.cases import Case
from evalkit.core.trials import Trial
from evalkit.proof.changes import changes_in
from evalkit.proof.control import Control
from evalkit.proof.copies import Patch, ProjectCopy
from evalkit.proof.experiment import Effect, Experimenter, UnchangedAgent
from evalkit.proof.findings import Mutant
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import NotStarted

SourceLine = tuple[str, int]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Depth = Literal["whole", "exact", "quick"]
"""`exact` stops only at a catch in code, so the score and the prompt map are the whole matrix's."""


class _Record(Struct):
    is_import: bool
    lines: list[SourceLine]
    is_partial: bool
    is_entangled: bool


class Reach(Struct, frozen=True):
    """Which lines each case ran, in two traced runs of the unchanged agent.

    Those of the import are under "".

    `is_whole` says that no code of the project can matter unseen. An agent that `stands_alone`
    holds nothing that a second one could miss, and its import reads nothing outside the project.
    """

    lines: dict[str, set[SourceLine]]
    is_whole: bool
    stands_alone: bool


def trace_reach(copy: ProjectCopy, control: Control, files: Sequence[str]) -> Reach | None:
    """Traces the cases forwards and backwards.

    Returns None if the order changes how they behave.
    """
    lines: dict[str, set[SourceLine]] = {name: set() for name in ("", *control.trials)}
    names = {str(copy.scratch.moved(name)): name for name in files}
    is_partial, is_entangled = bool(copy.project.config.build), False
    for cases in (control.cases, control.cases[::-1]):
        if (traced := _traced(copy, control, cases)) is None:
            return None
        for case, record in traced:
            own = {(names[file], line) for file, line in record.lines if file in names}
            lines["" if record.is_import else case] |= own
            is_partial |= record.is_partial
            is_entangled |= record.is_entangled
    is_plain = all(rests_on_observation(case, copy.job.invariants) for case in control.cases)
    is_whole = is_plain and not is_partial and not control.is_noisy
    return Reach(lines, is_whole, stands_alone=not (is_partial or is_entangled))


def _traced(
    copy: ProjectCopy, control: Control, cases: Sequence[Case]
) -> list[tuple[str, _Record]] | None:
    batches: list[list[bytes]] = []
    numbers = control.replies.numbers if control.replies else {}
    trace = copy.scratch.home / ".evalkit-trace"  # where the sandbox lets the agent write
    with suppress(NotStarted), copy.planted(Patch()) as variant, trace.open("w+b") as file:
        variant = replace(variant, trace=(str(trace), str(copy.scratch.home)))
        job = replace(control.job_of(copy.job), variant=variant, concurrency=1)
        wanted = [(case, numbers.get(case.id, 0)) for case in cases]
        trials = copy.run(job, wanted, lambda: batches.append(file.readlines()))
        is_green = all(trial.verdict == "pass" for trial in trials)
        if is_green and any(batches) and not changes_in(trials, control, copy):
            return [
                (trial.case, msgspec.json.decode(line, type=_Record))
                for trial, batch in zip(trials, batches, strict=True)
                for line in batch
            ]
    return None


class CaseOrder:
    """Tells which cases are likeliest to catch a mutant, from the trace and the sources alone."""

    def __init__(self, reach: Reach, control: Control, root: Path) -> None:
        self._is_whole, self._cases = reach.is_whole, {case.id: case for case in control.cases}
        self._reached_by: dict[SourceLine, set[str]] = {}
        for case, lines in reach.lines.items():
            for line in lines:
                self._reached_by.setdefault(line, set()).add(case)
        self._text = cache(lambda file: (root / file).read_bytes().decode())
        self._tree = cache(lambda file: ast.parse((root / file).read_bytes()))
        self._said = {c: msgspec.json.encode(seen).decode() for c, seen in control.observed.items()}
        self._users: dict[str, set[str]] = {}
        split = cache(lambda file: self._text(file).split("\n"))
        for (file, number), cases in self._reached_by.items():
            for word in re.findall(r"\w+", "".join(split(file)[number - 1 : number])):
                self._users.setdefault(word, set()).update(cases)
        self._places = {case: at for at, case in enumerate(_most_varied_first(reach.lines))}

    def is_unreached(self, mutant: Mutant) -> bool:
        """Says whether a mutant is in the body of a plain function that nothing called.

        No wider rule is safe: once anything has run a mutant, a cache or a file may carry its
        effect to any case.
        """
        if not self._is_whole or mutant.rule or not mutant.file.endswith(".py"):
            return False
        function = self._statement_at(mutant)
        if not isinstance(function, _FUNCTIONS) or function.decorator_list:
            return False
        first, *rest = function.body
        body = rest if ast.get_docstring(function) is not None else [first, *rest]
        lines = range(body[0].lineno, (function.end_lineno or 0) + 1) if body else range(0)
        return (
            mutant.line in lines
            and not any((mutant.file, line) in self._reached_by for line in lines)
            # A generator may have been called, and not yet have run.
            and not any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))
            and _compiles(mutant.applied_to(self._text(mutant.file)))
        )

    def likeliest(self, mutant: Mutant) -> list[Case]:
        """Orders the cases that clues point to.

        A clue that points to fewer cases counts for more.
        """
        weights: Counter[str] = Counter()
        for clue in self._clues(mutant):
            for case in clue - {""}:
                weights[case] += len(self._cases) // len(clue - {""})
        ranked = sorted(weights or self._cases, key=lambda c: (-weights[c], self._places[c]))
        return [self._cases[name] for name in ranked]

    def _clues(self, mutant: Mutant) -> Iterator[set[str]]:
        """Yields the cases that ran the line, that use what it defines, or show its text."""
        ran = self._reached_by.get((mutant.file, mutant.line), set()) - {""}
        yield ran
        if not ran and mutant.file.endswith(".py"):
            match self._statement_at(mutant):
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                    yield self._users.get(name, set())
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
                    yield self._users.get(name, set())
        if words := max(re.findall(r"\w[\w ,.]+\w", mutant.original), key=len, default=""):
            yield {case for case in ran or self._cases if words in self._said[case]}

    def _statement_at(self, mutant: Mutant) -> ast.AST | None:
        """Returns the statement around a mutant that stands directly in a module or a class."""
        found: ast.AST | None = self._tree(mutant.file)
        while isinstance(found, (ast.Module, ast.ClassDef)):
            around = (s for s in found.body if s.lineno <= mutant.line <= (s.end_lineno or 0))
            found = next(around, None)
        return found


def _most_varied_first(lines: dict[str, set[SourceLine]]) -> list[str]:
    """Orders cases so that those which run rare lines come first."""
    cases = Counter(line for own in lines.values() for line in own)
    return sorted(lines, key=lambda case: -sum(10**6 // cases[line] for line in lines[case]))


def _compiles(source: str) -> bool:
    try:
        compile(source.encode(), "<mutant>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


_WORTH_TRACING = 4
_SCREENED_SHARE = 4


class Shortcut(Struct, frozen=True):
    depth: Depth = "whole"
    reach: Reach | None = None


def plan_shortcut(session: ProofSession, depth: Depth, mutants: int) -> Shortcut:
    """Decides how mutants may be cut short.

    They may not if an invariant has a rate, or the agent is noisy.
    """
    control, job, rule = session.control, session.job, session.project.config.proof.rule
    is_rated = any(invariant.max_violation_rate is not None for invariant in job.invariants)
    if depth == "whole" or is_rated or not control.is_steady or rule.effort.confirms_all:
        return Shortcut()
    is_traced = job.adapter.type == "python" and mutants >= _WORTH_TRACING
    is_traced &= len(control.cases) > 1 or depth == "quick"
    return Shortcut(
        depth, trace_reach(session.copy, control, session.editable) if is_traced else None
    )


class QuickRunner:
    def __init__(self, experimenter: Experimenter, shortcut: Shortcut) -> None:
        self._experimenter, self._depth = experimenter, shortcut.depth
        copy, control = experimenter.copy, experimenter.control
        reach, self._control = shortcut.reach, control
        self._guide = CaseOrder(reach, control, copy.project.root) if reach else None
        stays_up = reach and reach.stands_alone and not copy.job.adapter.has_tap
        self._unchanged = UnchangedAgent(copy) if stays_up else None

    def close(self) -> None:
        if self._unchanged:
            self._unchanged.close()

    def effect_of(self, mutant: Mutant, patch: Patch) -> Effect:
        if self._depth == "whole" or (self._depth == "exact" and mutant.rule):
            return self._experimenter.try_fault(patch)
        if self._guide and self._guide.is_unreached(mutant):
            return Effect(patch)
        cases = self._control.cases
        likeliest = self._guide.likeliest(mutant) if self._guide and len(cases) > 1 else []
        for tried in filter(None, (likeliest[: len(cases) // _SCREENED_SHARE or 1], cases)):
            # Staying up means one case at a time, so a slow one's cases go the usual way.
            unchanged = self._unchanged if tried is not cases or self._control.is_quick else None
            effect = self._experimenter.try_until(patch, tried, self._settles, unchanged)
            if effect.caught_by or "" in effect.errors:
                return effect
            if effect.by_chance or effect.undecided or effect.diverged:
                break
            if tried is cases or (effect.errors and self._depth == "quick"):
                return effect
        return self._experimenter.try_fault(patch)

    def _settles(self, trial: Trial) -> bool:
        return any(
            (trial.case, failure.assertion) not in self._control.standing
            if failure.verdict == "fail"
            else self._depth == "quick" and failure.code != "diverged"
            for failure in trial.failures
        )
