"""Saves one case for each fault that an audit found. A fault is an assertion of an invariant."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Budget
from evalkit.adapters.environment import VARIABLE
from evalkit.assertions.registry import kind_named, needs_judge
from evalkit.audit.recordings import Audit, Offence
from evalkit.checks.leak import conversation_text, folded_turns
from evalkit.checks.near_copies import ConversationIndex
from evalkit.core import secrets
from evalkit.core.cases import ANY_TOOL, Case, Stub, Stubs, Suite
from evalkit.core.errors import Problem, Refused
from evalkit.core.formats import digest
from evalkit.core.trials import Action, Exchange, Failure
from evalkit.core.wording import as_text
from evalkit.holdout.seal import Seal, seal_of
from evalkit.runner.conversation import Transcript
from evalkit.runner.execute import grader_for
from evalkit.runner.grading import Grader
from evalkit.runner.job import Job
from evalkit.store.saved_cases import add_cases, saved_so_far, still_answers, written_stubs
from evalkit.suite.config import Project
from evalkit.suite.documents import read_documents
from evalkit.suite.load import split_of
from evalkit.syntax.personal_data import Mask

_FIELD_NAME = re.compile(r"[A-Za-z_]+\d?")

SaveOutcome = Literal["saved", "known", "holdout", "no_input", "lost_by_masking"]
_MOST_TRIES = 200


class _HoldoutInputs:
    def __init__(self, cases: Iterable[Case]) -> None:
        forms = [
            f
            for c in cases
            if c.split == "holdout" and c.inputs
            for f in _plain_and_masked(c.inputs)
        ]
        self._sizes = {len(form) for form in forms}
        self._exact = {folded_turns(form) for form in forms}
        self._whole = _comparable(forms)
        self._openings = _comparable(f[:size] for f in forms for size in range(1, len(f) + 1))

    def is_repeated(self, inputs: Sequence[Any], kept: int) -> bool:
        """Says whether the inputs hold a holdout case, or the first `kept` begin one."""
        for form in _plain_and_masked(inputs) if self._sizes else ():
            if not self._exact.isdisjoint((folded_turns(form), folded_turns(form[:kept]))):
                return True
            runs = (form[at : at + size] for size in self._sizes for at in range(len(form)))
            if _has(self._openings, form[:kept]) or any(_has(self._whole, run) for run in runs):
                return True
        return False


def _plain_and_masked(inputs: Sequence[Any]) -> list[list[Any]]:
    """Returns the inputs as they are, and with all addresses and numbers made alike."""
    return [list(inputs), Mask([(inputs, "")], alike=True)(inputs)]


def _comparable(conversations: Iterable[Sequence[Any]]) -> ConversationIndex:
    return ConversationIndex(list(set(filter(None, map(conversation_text, conversations)))))


def _has(known: ConversationIndex, inputs: Sequence[Any]) -> bool:
    return bool((text := conversation_text(inputs)) and known.repeated_by(text))


def stubs_for(
    exchanges: Sequence[Exchange], elsewhere: Mapping[str, Any], stubbed: Collection[str]
) -> Stubs:
    """Returns stubs that answer as a recording's tools did.

    `elsewhere` has a result of each tool in the log, and `stubbed` names those that the suite
    stubs.
    """
    calls: dict[str, list[tuple[Action, str]]] = {}
    heard = ""
    for exchange in exchanges:
        heard += "\n" + as_text(exchange.input)
        for action in exchange.observation.get("actions", ()):
            # With neither, it may be only a label for what the agent did.
            if action["status"] or action["result"] is not None:
                calls.setdefault(action["name"], []).append((action, heard))
                heard += "\n" + as_text(action["result"])
    tools = {name: _answers(each) for name, each in calls.items()}
    for name in sorted(elsewhere.keys() - tools.keys()):
        tools[name] = [Stub(result=_blank(elsewhere[name]))]
    for name in tools.keys() - set(stubbed):
        tools[name][0] = replace(tools[name][0], optional=True)
    return {name: tuple(each) for name, each in tools.items()} | {ANY_TOOL: (Stub(result={}),)}


def _answers(calls: list[tuple[Action, str]]) -> list[Stub]:
    """Returns a tool's stubs in order, keyed by any argument that tells its calls apart."""
    stubs = [Stub(action["status"] or "ok", action["result"]) for action, _ in calls]
    if all(stub == stubs[0] for stub in stubs):
        return stubs[:1]
    args = [_repeatable(action["args"], heard) for action, heard in calls]
    keys = [
        key
        for key in args[0]
        if all(key in each for each in args) and len({each[key] for each in args}) > 1
    ]
    if not keys:
        return stubs
    keyed = [replace(s, args={k: a[k] for k in keys}) for s, a in zip(stubs, args, strict=True)]
    usual = next((stub for stub in stubs if stub.status == "ok"), stubs[0])
    return [*keyed, replace(usual, result=_blank(usual.result))]


def _repeatable(args: Any, heard: str) -> dict[str, Any]:
    """Returns the arguments that the agent was told. One that it made up differs next time."""
    return {
        key: value
        for key, value in (args.items() if isinstance(args, dict) else ())
        if type(value) in (str, int)
        and not key.startswith("$")
        and re.search(rf"(?<![A-Za-z0-9]){re.escape(str(value))}(?![A-Za-z0-9])", heard)
    }


def _blank(result: Any) -> Any:
    """Returns a value of a result's shape, with nothing of the conversation that it came from."""
    if isinstance(result, dict):
        return {key: _blank(item) for key, item in result.items() if _FIELD_NAME.fullmatch(key)}
    if isinstance(result, list):
        return [_blank(item) for item in result[:1]]
    return type(result)()


class SavedFault(Struct, frozen=True):
    """What became of a fault. `optional` names the tools whose stubs the agent may pass by."""

    invariant: str
    outcome: SaveOutcome
    case: str | None = None
    optional: tuple[str, ...] = ()


class Saved(Struct, frozen=True):
    file: str
    faults: list[SavedFault]
    is_in_suite: bool


def prepare(project: Project, file: Path) -> dict[str, list[Any]]:
    """Refuses a file that cannot take cases. Returns the inputs of those in it, by their ids."""
    saved_so_far(file, "audit")
    if _is_in_suite(project, file) and split_of(_folder(project), file.resolve()) == "holdout":
        raise Refused(f"a case that you have read is no holdout; save it outside {file.parent}")
    # An audit starts no agent, so nothing else has said that its keys are secret.
    for name in VARIABLE.findall(as_text(project.config.adapters)):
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
        writer = _CaseWriter(suite, audit, grader, _HoldoutInputs(suite.cases), seal_of(project))
        for (invariant, assertion), offenders in _by_fault(audit).items():
            name = f"audit-{invariant}-{digest(assertion, 6)}"
            if name in taken:
                faults.append(SavedFault(invariant, "known", name))
            elif isinstance(case := writer.first_of(name, offenders), str):
                faults.append(SavedFault(invariant, case))
            elif twin := next((id for id, said in known.items() if said == _inputs(case)), None):
                faults.append(SavedFault(invariant, "known", twin))
            else:
                known[name] = _inputs(case)
                cases.append(case)
                faults.append(SavedFault(invariant, "saved", name, _optional(case)))
    if cases:
        add_cases(file, "audit", cases)
    return Saved(str(file), faults, _is_in_suite(project, file))


def _by_fault(audit: Audit) -> dict[tuple[str, str], list[tuple[Offence, Failure]]]:
    """Groups the offending conversations by assertion, those with the fewest turns first."""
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
class _CaseWriter:
    suite: Suite
    audit: Audit
    grader: Grader
    holdout: _HoldoutInputs
    seal: Seal

    def first_of(
        self, name: str, offenders: list[tuple[Offence, Failure]]
    ) -> dict[str, Any] | SaveOutcome:
        """Returns a case from the first offender that makes one, or why the last did not."""
        case: dict[str, Any] | SaveOutcome = "holdout"
        for offence, failure in [each for each in offenders if not each[0].is_sealed][:_MOST_TRIES]:
            if isinstance(case := self._case(name, offence, failure), dict):
                break
        return case

    def _case(self, name: str, offence: Offence, failure: Failure) -> dict[str, Any] | SaveOutcome:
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
        kept = [given, [each.observation for each in masked]]
        if self.seal.hide_in(kept) != kept:
            return "holdout"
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
        """Counts the turns to keep: up to the offence, and on while stopping breaks a rule."""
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
        """Returns the assertions that fail on some turns, each with its invariant."""
        real = (Exchange(*secrets.restore_in((e.input, e.observation))) for e in exchanges)
        trial = self.grader.grade(Case(""), 0, Transcript(tuple(real)))
        failures = (f for f in (*trial.failures, *trial.tolerated) if f.verdict == "fail")
        return {secrets.hide(each.assertion): each.invariant for each in failures}


def _masked(recorded: Sequence[Exchange], given: Any, size: int) -> tuple[list[Exchange], Any]:
    """Masks the first `size` turns. Later ones are read too: they may show what a number is."""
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
