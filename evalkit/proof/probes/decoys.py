"""Finds the cases that an agent which does nothing would pass."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from evalkit.adapters.registry import AdapterSpec
from evalkit.assertions.kind import AskingKind
from evalkit.assertions.registry import judged, kind_named
from evalkit.core.cases import Case, ScriptedAnswer, Turn
from evalkit.core.errors import OutOfCalls
from evalkit.core.trials import Status, Trial
from evalkit.proof.findings import Hollow, LeftOut
from evalkit.proof.session import ProofSession
from evalkit.runner.execute import execute
from evalkit.runner.job import Job

DECOYS = ("silent", "echo")


def parroted(case: Case, status: Status) -> list[dict[str, Any]]:
    """Returns the replies of a decoy that repeats a case's script, with this call status."""
    shared, replies = list(case.model or ()), []
    last = max((at for at, turn in enumerate(case.turns) if turn.model is None), default=0)
    for at, turn in enumerate(case.turns):
        answers = list(turn.model or ())
        while turn.model is None and shared:
            answers.append(shared.pop(0))
            if at != last and not answers[-1].calls and answers[-1].status == 200:
                break
        actions = [
            {"name": call.name, "args": call.args, "status": status}
            for answer in answers
            for call in answer.calls
        ]
        text = "\n".join(filter(None, map(_text_of, answers)))
        replies.append({"text": text, "actions": actions})
    return replies


def _text_of(answer: ScriptedAnswer) -> str:
    if answer.json is not UNSET:
        return json.dumps(answer.json, ensure_ascii=False)
    return answer.say if answer.status == 200 else ""


def judged_cases(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if not case.invariants_only and not case.allow_decoys]


def try_decoys(session: ProofSession) -> tuple[list[Hollow], list[LeftOut]]:
    """Returns the cases that a decoy passes, and those that only a crashing check fails."""
    # A case that takes its turns from a recording is one turn to a decoy.
    cases = [c if c.turns else replace(c, turns=(Turn(""),)) for c in judged_cases(session.cases)]
    scripted = [case for case in cases if case.is_scripted]
    cases = [_unscripted(case) for case in cases]
    passed: dict[str, str] = {}
    crashed: dict[str, LeftOut] = {}
    claims = (claim for case in cases for claim in case.all_assertions())
    asked = {claim.id for claim in claims if isinstance(kind_named(claim.kind), AskingKind)}
    # Python assertions are still imported from the real adapter's folders.
    path = session.job.adapter.table.get("path", []) if session.job.adapter.kind.is_live else []
    with session.watch("decoys", len(cases) * len(DECOYS)) as progress:
        for decoy in DECOYS:
            job = replace(
                session.job,
                adapter=AdapterSpec(decoy, "decoy", {"echo": decoy == "echo", "path": path}),
                invariants=(),
                trials=[(case, 0) for case in cases if case.id not in passed],
            )
            for trial in _judged_last(session, job):
                progress.advance(bad=trial.verdict == "pass")
                if trial.verdict == "pass":
                    passed[trial.case] = decoy
                elif all(f.verdict == "error" and f.assertion in asked for f in trial.failures):
                    first = trial.failures[0]
                    crashed[trial.case] = LeftOut(trial.case, first.file, first.line, first.message)
    for case in scripted:
        if case.id not in passed and _passes_parrot(session, case, path):
            passed[case.id] = "parrot"
    hollow = [
        Hollow(case.id, passed[case.id], case.file, case.line, _advice(case, passed[case.id]))
        for case in cases
        if case.id in passed
    ]
    return hollow, [crashed[c.id] for c in cases if c.id in crashed and c.id not in passed]


def _unscripted(case: Case) -> Case:
    """Removes a case's model script and its model-played user, which a decoy does not need."""
    user = None if case.user and case.user.goal else case.user
    return replace(
        case, user=user, model=None, turns=tuple(replace(t, model=None) for t in case.turns)
    )


def _passes_parrot(session: ProofSession, case: Case, path: object) -> bool:
    """Says whether a case passes on its script alone, whether its calls succeed or fail."""
    for status in ("ok", "error"):
        # Escaped, or the script's text would be searched for ${NAME}.
        replies = json.dumps(parroted(case, status)).replace("$", "\\u0024")
        adapter = AdapterSpec("parrot", "decoy", {"replies": replies, "path": path})
        job = replace(session.job, adapter=adapter, invariants=(), trials=[(_unscripted(case), 0)])
        if [trial.verdict for trial in _judged_last(session, job)] != ["pass"]:
            return False
    return True


def _judged_last(session: ProofSession, job: Job) -> Iterator[Trial]:
    """Runs the job, and pays for the judge only in cases where nothing else stops the decoy."""
    cases = {case.id: case for case, _ in job.trials}
    waiting = []
    for trial in execute(replace(job, judge=None), session.budget):
        judges = judged(cases[trial.case].all_assertions())
        if trial.failures and all(failure.assertion in judges for failure in trial.failures):
            waiting.append((cases[trial.case], 0))
        else:
            yield trial
    for trial in execute(replace(job, trials=waiting), session.budget):
        if trial.fault and trial.fault.cause == "budget":
            raise OutOfCalls(trial.fault.message)
        yield trial


def _advice(case: Case, decoy: str) -> str:
    excuse = "or accept it with `allow_decoys: <reason>`"
    if decoy == "parrot":
        return (
            "this case passes on its script alone, with no code behind it; assert what the code "
            f"does, such as a call's status or result, or the state that it leaves, {excuse}"
        )
    if decoy == "echo":
        return (
            "an agent that only repeats the input passes this case; require something that the "
            f"input does not hold, such as a fact in the answer, an action or state, {excuse}"
        )
    about_actions = any(kind_named(a.kind).is_about_actions for a in case.all_assertions())
    addition = (
        "the look-up that comes before a right decision (require_action), or the wording of a "
        "right refusal (require_text)"
        if about_actions
        else "the wording of a right answer or refusal (require_text), or the state that it leaves"
    )
    if case.workspace:
        addition = (
            "a `verify` that the untouched fixture fails, or the files that must be `changed`"
        )
    return f"an agent that says and does nothing passes this case; add {addition}, {excuse}"
