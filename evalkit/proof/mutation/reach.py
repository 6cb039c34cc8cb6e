"""Which cases reach a mutant's code, as two traced runs of the unchanged agent show."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalkit.assertions.registry import rests_on_observation
from evalkit.core.cases import Case
from evalkit.proof.findings import Mutant
from evalkit.proof.sandbox.changes import changes_in
from evalkit.proof.sandbox.control import Control
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.runner.execute import NotStarted
from evalkit.system import cleanup

Line = tuple[str, int]
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class _Record(Struct):
    is_import: bool
    lines: list[Line]
    is_partial: bool
    is_entangled: bool


class Reach(Struct, frozen=True):
    """`lines` holds what each case ran, and under "" what the import did.

    `is_whole` says that no code of the project can matter unseen. An agent that `stands_alone`
    holds nothing that a second one could miss, and its import reads nothing outside the project.
    """

    lines: dict[str, set[Line]]
    is_whole: bool
    stands_alone: bool


def trace_reach(sandbox: Sandbox, control: Control, files: Sequence[str]) -> Reach | None:
    """None unless the cases behave alike forwards and backwards, and so may be reordered."""
    lines: dict[str, set[Line]] = {name: set() for name in ("", *control.trials)}
    names = {str(sandbox.scratch.moved(name)): name for name in files}
    is_partial, is_entangled = bool(sandbox.project.config.build), False
    for cases in (control.cases, control.cases[::-1]):
        if (traced := _traced(sandbox, control, cases)) is None:
            return None
        for case, record in traced:
            own = {(names[file], line) for file, line in record.lines if file in names}
            lines["" if record.is_import else case] |= own
            is_partial |= record.is_partial
            is_entangled |= record.is_entangled
    is_plain = all(rests_on_observation(case, sandbox.job.invariants) for case in control.cases)
    is_whole = is_plain and not is_partial and not control.is_noisy
    return Reach(lines, is_whole, stands_alone=not (is_partial or is_entangled))


def _traced(
    sandbox: Sandbox, control: Control, cases: Sequence[Case]
) -> list[tuple[str, _Record]] | None:
    batches: list[list[bytes]] = []
    numbers = control.replies.numbers if control.replies else {}
    with cleanup.temporary(cleanup.new_folder()) as folder, (folder / "trace").open("a+b") as file:
        file.seek(0)
        with suppress(NotStarted), sandbox.planted(Patch()) as variant:
            variant = replace(variant, trace=(str(folder / "trace"), str(sandbox.scratch.home)))
            job = replace(control.job_of(sandbox.job), variant=variant, concurrency=1)
            wanted = [(case, numbers.get(case.id, 0)) for case in cases]
            trials = sandbox.run(job, wanted, lambda: batches.append(file.readlines()))
            is_green = all(trial.verdict == "pass" for trial in trials)
            if is_green and any(batches) and not changes_in(trials, control, sandbox.scratch):
                return [
                    (trial.case, msgspec.json.decode(line, type=_Record))
                    for trial, batch in zip(trials, batches, strict=True)
                    for line in batch
                ]
    return None


class Guide:
    """Answers from the trace and the sources alone, so every run and process answers alike."""

    def __init__(self, reach: Reach, control: Control, root: Path) -> None:
        self._is_whole, self._cases = reach.is_whole, {case.id: case for case in control.cases}
        self._reached_by: dict[Line, set[str]] = {}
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
        """Only in the body of a plain function that nothing called. Once anything has run a
        mutant, a cache or a file may carry its effect to any case.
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
        """The cases that a clue points to. The fewer it points to, the more it counts."""
        weights: Counter[str] = Counter()
        for clue in self._clues(mutant):
            for case in clue - {""}:
                weights[case] += len(self._cases) // len(clue - {""})
        ranked = sorted(weights or self._cases, key=lambda c: (-weights[c], self._places[c]))
        return [self._cases[name] for name in ranked]

    def _clues(self, mutant: Mutant) -> Iterator[set[str]]:
        """Cases that ran the line, or a line that uses what it defines, or that show its text."""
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
        """The one directly in a module or a class."""
        found: ast.AST | None = self._tree(mutant.file)
        while isinstance(found, (ast.Module, ast.ClassDef)):
            around = (s for s in found.body if s.lineno <= mutant.line <= (s.end_lineno or 0))
            found = next(around, None)
        return found


def _most_varied_first(lines: dict[str, set[Line]]) -> list[str]:
    """Cases that run rare lines come first."""
    cases = Counter(line for own in lines.values() for line in own)
    return sorted(lines, key=lambda case: -sum(10**6 // cases[line] for line in lines[case]))


def _compiles(source: str) -> bool:
    try:
        compile(source.encode(), "<mutant>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True
