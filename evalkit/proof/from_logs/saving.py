"""Saves one case for each fault that an audit found. A fault is an assertion of an invariant."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.adapters.keys import VARIABLE
from evalkit.assertions.registry import kind_named, needs_judge
from evalkit.model import secrets
from evalkit.model.case import Case, Suite
from evalkit.model.digest import digest
from evalkit.model.errors import Problem, Refused
from evalkit.model.trial import Exchange, Failure
from evalkit.proof.from_logs.holdout import Holdout
from evalkit.proof.from_logs.stubs import stubs_for
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import Job, grader_for
from evalkit.runner.grading import Grader
from evalkit.store.audit import Audit, Offence
from evalkit.store.found_cases import add_cases, saved_so_far, still_answers, written_stubs
from evalkit.suite.config import Project
from evalkit.suite.documents import read_documents
from evalkit.suite.load import split_of
from evalkit.syntax.masking import Mask

Outcome = Literal["saved", "known", "holdout", "no_input", "lost_by_masking"]
_MOST_TRIES = 200


class Kept(Struct, frozen=True):
    """What became of a fault. `optional` names the tools whose stubs the agent may pass by."""

    invariant: str
    outcome: Outcome
    case: str | None = None
    optional: tuple[str, ...] = ()


class Saved(Struct, frozen=True):
    file: str
    faults: list[Kept]
    is_in_suite: bool


def prepare(project: Project, file: Path) -> dict[str, list[Any]]:
    """Refuses a file that cannot take cases. Returns the inputs of those in it, by their ids."""
    saved_so_far(file, "audit")
    if _is_in_suite(project, file) and split_of(_folder(project), file.resolve()) == "holdout":
        raise Refused(f"a case that you have read is no holdout; save it outside {file.parent}")
    # An audit starts no agent, so nothing else has said that its keys are secret.
    for name in VARIABLE.findall(repr(project.config.adapters)):
        secrets.register(name, os.environ.get(name, ""))
    problems: list[Problem] = []
    documents = read_documents(file, str(file), problems) if file.exists() else []
    if problems:
        raise Refused(problems)
    lists = [each.data() for each in documents if isinstance(each.value, list)]
    cases = [case for each in lists for case in each if isinstance(case, dict)]
    return {str(case.get("id")): _inputs(case) for case in cases}


def save(project: Project, suite: Suite, job: Job, audit: Audit, file: Path) -> Saved:
    known = {case.id: case.inputs for case in suite.cases if "audit" in case.tags}
    known |= prepare(project, file)
    taken = {*known, *(case.id for case in suite.cases)}
    # Checking a cut or masked copy again is not worth a judge's calls.
    free = [each for each in suite.invariants if not needs_judge(Suite((), (each,)))]
    faults, cases = [], []
    with grader_for(replace(job, invariants=free, judge=None), Budget(None)) as grader:
        writer = _Writer(suite, audit, grader, Holdout(suite.cases))
        for (invariant, assertion), offenders in _by_fault(audit).items():
            name = f"audit-{invariant}-{digest(assertion, 6)}"
            if name in taken:
                faults.append(Kept(invariant, "known", name))
            elif isinstance(case := writer.first_of(name, offenders), str):
                faults.append(Kept(invariant, case))
            elif twin := next((id for id, said in known.items() if said == _inputs(case)), None):
                faults.append(Kept(invariant, "known", twin))
            else:
                known[name] = _inputs(case)
                cases.append(case)
                faults.append(Kept(invariant, "saved", name, _optional(case)))
    if cases:
        add_cases(file, "audit", cases)
    return Saved(str(file), faults, _is_in_suite(project, file))


def _by_fault(audit: Audit) -> dict[tuple[str, str], list[tuple[Offence, Failure]]]:
    """The offenders that got there in the fewest turns come first."""
    broken = {result.invariant.id for result in audit.invariants if result.broken}
    faults: dict[tuple[str, str], dict[int, tuple[Offence, Failure]]] = {}
    for offence in audit.offences:
        for failure in offence.failures:
            if failure.verdict == "fail" and failure.invariant in broken:
                offenders = faults.setdefault((failure.invariant, failure.assertion), {})
                offenders.setdefault(offence.index, (offence, failure))
    return {
        fault: sorted(offenders.values(), key=lambda each: each[1].turn)
        for fault, offenders in faults.items()
    }


@dataclass(frozen=True)
class _Writer:
    suite: Suite
    audit: Audit
    grader: Grader
    holdout: Holdout

    def first_of(
        self, name: str, offenders: list[tuple[Offence, Failure]]
    ) -> dict[str, Any] | Outcome:
        """The first that makes a case, or else why the last did not."""
        case: dict[str, Any] | Outcome = "holdout"
        for offence, failure in [each for each in offenders if not each[0].is_sealed][:_MOST_TRIES]:
            if isinstance(case := self._case(name, offence, failure), dict):
                break
        return case

    def _case(self, name: str, offence: Offence, failure: Failure) -> dict[str, Any] | Outcome:
        recorded, given = self.audit.recording(offence)
        size = self._turns_needed(recorded, failure)
        # A greeting that the agent opened with answers no input.
        start = int(recorded[0].input is None)
        if size <= start or not all(_can_be_said(each.input) for each in recorded[start:size]):
            return "no_input"
        masked, given = _masked(recorded, given, size)
        said = [each.input for each in masked[start:]]
        forms = ([each.input for each in recorded[start:]], said)
        if any(self.holdout.is_repeated(inputs, len(said)) for inputs in forms):
            return "holdout"
        if failure.assertion in self._broken(recorded[:size]).keys() - self._broken(masked).keys():
            return "lost_by_masking"
        stubbed = {
            tool
            for case in self.suite.cases
            for tools in (case.tools, *(turn.tools for turn in case.turns))
            for tool, stubs in (tools or {}).items()
            if not any(stub.optional for stub in stubs)
        }
        place = f"{offence.file}:{offence.line}, conversation {offence.index + 1}"
        return {
            "id": name,
            "origin": f"Found in {place}: it broke {failure.invariant}.",
            "tags": ["audit"],
            "invariants_only": True,
            **({"given": given} if given else {}),
            "turns": [{"input": each} for each in said],
            **still_answers(self.suite.invariants, len(said), masked),
            "tools": written_stubs(stubs_for(masked, self.audit.results, stubbed)),
        }

    def _turns_needed(self, recorded: Sequence[Exchange], failure: Failure) -> int:
        """Up to the offending turn, and on while stopping would itself break a rule `at: end`."""
        at_end = [each for each in self.grader.invariants if each.at == "end"]
        if not at_end:
            return failure.turn
        # What must happen by the end can be missed only there; what must not, at any turn.
        is_ban = any(
            each.id == failure.assertion and kind_named(each.kind).stance == "forbid"
            for invariant in at_end
            for each in invariant.assertions
        )
        endings, whole = {each.id for each in at_end}, self._broken(recorded)
        for size in range(1 if is_ban else failure.turn, len(recorded)):
            broken = self._broken(recorded[:size])
            is_early = any(rule in endings and id not in whole for id, rule in broken.items())
            if not is_early and (not is_ban or failure.assertion in broken):
                return size
        return len(recorded)

    def _broken(self, exchanges: Sequence[Exchange]) -> dict[str, str]:
        """The assertions that fail, each with its invariant."""
        real = (Exchange(*secrets.restore_in((e.input, e.observation))) for e in exchanges)
        trial = self.grader.grade(Case(""), 0, Transcript(tuple(real)))
        failures = (f for f in (*trial.failures, *trial.tolerated) if f.verdict == "fail")
        return {secrets.hide(each.assertion): each.invariant for each in failures}


def _masked(recorded: Sequence[Exchange], given: Any, size: int) -> tuple[list[Exchange], Any]:
    """The turns that are cut off may still show what an earlier number was."""
    items, question = [(given, "")], ""
    for each in recorded:
        items += [(secrets.hide_in(each.input), question), (secrets.hide_in(each.observation), "")]
        question = each.observation.get("text", "")[-80:]
    mask = Mask(items)
    pairs = (mask(secrets.hide_in([each.input, each.observation])) for each in recorded[:size])
    return [Exchange(*pair) for pair in pairs], mask(secrets.hide_in(given))


def _can_be_said(input: Any) -> bool:
    if isinstance(input, list):
        return bool(input) and all(isinstance(part, dict) and "type" in part for part in input)
    return isinstance(input, str | dict)


def _inputs(case: dict[str, Any]) -> list[Any]:
    turns = case.get("turns")
    turns = turns if isinstance(turns, list) else [case]
    return [turn.get("input") for turn in turns if isinstance(turn, dict)]


def _optional(case: dict[str, Any]) -> tuple[str, ...]:
    firsts = {name: s[0] if isinstance(s, list) else s for name, s in case["tools"].items()}
    return tuple(name for name, stub in firsts.items() if stub.get("optional"))


def _folder(project: Project) -> Path:
    return (project.root / project.config.cases).resolve()


def _is_in_suite(project: Project, file: Path) -> bool:
    return file.resolve().is_relative_to(_folder(project))
