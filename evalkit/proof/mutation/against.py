"""`[mutation] against`: the command checks that judge mutants, beside the cases or instead."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from evalkit.checks.base import custom_checks
from evalkit.checks.command import CommandCheck
from evalkit.core.errors import Refused
from evalkit.core.wording import show, unknown
from evalkit.proof.commands.copies import Copies
from evalkit.proof.commands.judge import UNREAD, Judge, Ruling
from evalkit.proof.findings import GATE_PREFIX, LeftOut, Mutant, MutantResult
from evalkit.proof.sandbox.sandbox import Patch, Sandbox
from evalkit.proof.session import ProofSession
from evalkit.suite.config import Project


def judging_checks(project: Project) -> list[CommandCheck]:
    """Raises Refused if `against` names something that cannot judge."""
    names = project.config.mutation.against
    if names == ["cases"]:
        return []
    checks = {GATE_PREFIX + check.name: check for check in custom_checks(project)}
    faults = [_fault(name, names[:at], checks) for at, name in enumerate(names)]
    if any(faults):
        key = ("mutation", "against")
        raise Refused(project.file.problem(key, f"against: {each}") for each in faults if each)
    return [check for name in names if isinstance(check := checks.get(name), CommandCheck)]


def _fault(name: str, earlier: list[str], checks: Mapping[str, Any]) -> str:
    if name in earlier:
        return f"{show(name)} is named twice"
    if name == "cases":
        return ""
    if name not in checks:
        return unknown("judge", name, ["cases", *checks])
    if not isinstance(checks[name], CommandCheck):
        return f'{name} is no test suite; name a check with type = "command"'
    if not checks[name].knows_failures:
        return (
            f"a crash would fail {name} too, so give that check what a real failure prints, as in "
            'failure = "AssertionError", or the report that it writes, as in junit = "out.xml"'
        )
    return ""


class JudgingChecks:
    """The checks that judge. With none, it leaves the cases' results as they are."""

    def __init__(self, session: ProofSession) -> None:
        self._session = session
        self.checks = judging_checks(session.project)
        self.has_cases = session.project.config.mutation.has_cases
        self._judges = [Judge(session, check) for check in self.checks]

    @property
    def basis(self) -> list[object]:
        """What results rest on, besides the code and the cases."""
        return [self.has_cases, *self.checks] if self.checks else []

    def left_out(self) -> list[LeftOut]:
        """Runs the controls. These checks did not pass theirs."""
        project, found = self._session.project, []
        for check, judge in zip(self.checks, self._judges, strict=True):
            if why := judge.control(self._session.sandbox):
                at = check.problem(project, "run", why)
                found.append(LeftOut(judge.label, at.file or "", at.line or 1, why))
        return found

    def judged(
        self, mutants: Sequence[Mutant], by_cases: Generator[MutantResult] | None
    ) -> Generator[MutantResult]:
        """Each result comes as soon as both the cases and the checks have given theirs."""
        if by_cases is None:
            yield from self._by_checks(mutants)
            return
        halves: tuple[dict[str, MutantResult], dict[str, MutantResult]] = ({}, {})
        with closing(by_cases), closing(self._by_checks(mutants)) as by_checks:
            for pair in zip_longest(by_cases, by_checks):
                if not self._judges:
                    yield pair[0]
                    continue
                for half, result in zip(halves, pair, strict=True):
                    half[result.id] = result
                for name in [name for name in halves[0] if name in halves[1]]:
                    yield _joined([half.pop(name) for half in halves])

    def aims_of(self, result: MutantResult) -> list[str]:
        """The checks that caught it. For a survivor that no case shows, the first check."""
        labels = [judge.label for judge in self._judges]
        if result.outcome == "survived" and not result.changes:
            return labels[:1]
        return [
            x for x in labels if any(f"{name}::".startswith(f"{x}::") for name in result.failed)
        ]

    def _by_checks(self, mutants: Sequence[Mutant]) -> Generator[MutantResult]:
        if not (self._judges and mutants):
            return
        with closing(Copies(self._session, len(mutants))) as copies:
            copies.narrow_unless(lambda copy: all(each.is_green(copy) for each in self._judges))
            yield from copies.map(self._try, mutants)

    def _try(self, sandbox: Sandbox, mutant: Mutant) -> MutantResult:
        text = (sandbox.project.root / mutant.file).read_bytes().decode()
        if not text.startswith(mutant.original, mutant.start):
            message = "this file changed during the run; start again"
            raise Refused.at(mutant.file, mutant.line, message)
        patch = Patch({mutant.file: mutant.applied_to(text).encode()})
        result = _joined([_result(mutant, each.rule_on(sandbox, patch)) for each in self._judges])
        if result.outcome != "survived" or any(j.reads(sandbox, mutant.file) for j in self._judges):
            return result
        return MutantResult(mutant.id, "inert", message=UNREAD)


def _result(mutant: Mutant, ruling: Ruling) -> MutantResult:
    if ruling.outcome == "failed":
        names = ruling.failed
        return MutantResult(mutant.id, "caught", names, names, witnesses=ruling.witnesses)
    if ruling.outcome == "green":
        return MutantResult(mutant.id, "survived", message=ruling.message)
    return MutantResult(mutant.id, ruling.outcome, message=ruling.message)


def _joined(results: Sequence[MutantResult]) -> MutantResult:
    """One catch is enough. Where all are green, the first says more: cases see what changed."""
    if caught := [each for each in results if each.outcome == "caught"]:
        return replace(
            caught[0],
            caught_by=[name for each in caught for name in each.caught_by],
            failed=[name for each in caught for name in each.failed],
            witnesses=[witness for each in caught for witness in each.witnesses],
        )
    return next((each for each in results if each.outcome not in ("survived", "inert")), results[0])
