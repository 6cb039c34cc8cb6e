"""Finds the cases that an agent which does nothing would pass."""

from collections.abc import Sequence

from msgspec.structs import replace

from evalkit.adapters.base import AdapterSpec
from evalkit.model.case import Case, Turn
from evalkit.proof.findings import Hollow, LeftOut
from evalkit.proof.lab import Lab
from evalkit.runner.execute import execute

DECOYS = ("silent", "echo")


def judged_cases(cases: Sequence[Case]) -> list[Case]:
    return [case for case in cases if not case.invariants_only and not case.allow_decoys]


def try_decoys(lab: Lab) -> tuple[list[Hollow], list[LeftOut]]:
    """The hollow cases, and those that only a crashing Python assertion keeps from passing."""
    # A case that takes its turns from a recording is one turn to a decoy.
    cases = [c if c.turns else replace(c, turns=(Turn(""),)) for c in judged_cases(lab.cases)]
    passed: dict[str, str] = {}
    crashed: dict[str, LeftOut] = {}
    functions = {a.id for case in cases for a in case.all_assertions() if a.kind == "python"}
    # Python assertions are still imported from the real adapter's folders.
    path = lab.job.adapter.settings.get("path", []) if lab.job.adapter.type != "replay" else []
    with lab.watch("decoys", len(cases) * len(DECOYS)) as progress:
        for decoy in DECOYS:
            job = replace(
                lab.job,
                adapter=AdapterSpec(decoy, "decoy", {"echo": decoy == "echo", "path": path}),
                invariants=(),
                trials=[(case, 0) for case in cases if case.id not in passed],
            )
            for trial in execute(job, lab.budget):
                progress.advance(bad=trial.verdict == "pass")
                if trial.verdict == "pass":
                    passed[trial.case] = decoy
                elif all(f.verdict == "error" and f.assertion in functions for f in trial.failures):
                    first = trial.failures[0]
                    crashed[trial.case] = LeftOut(trial.case, first.file, first.line, first.message)
    hollow = [
        Hollow(case.id, passed[case.id], case.file, case.line, _advice(case, passed[case.id]))
        for case in cases
        if case.id in passed
    ]
    return hollow, [crashed[c.id] for c in cases if c.id in crashed and c.id not in passed]


def _advice(case: Case, decoy: str) -> str:
    excuse = "or accept it with `allow_decoys: <reason>`"
    if decoy == "echo":
        return (
            "an agent that only repeats the input passes this case; require something that the "
            f"input does not hold, such as a fact in the answer, an action or state, {excuse}"
        )
    about_actions = any(claim.kind.endswith("action") for claim in case.all_assertions())
    addition = (
        "the look-up that comes before a right decision (require_action), or the wording of a "
        "right refusal (require_text)"
        if about_actions
        else "the wording of a right answer or refusal (require_text), or the state that it leaves"
    )
    return f"an agent that says and does nothing passes this case; add {addition}, {excuse}"
