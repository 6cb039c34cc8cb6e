"""Judges a trial up to the request at which it left the recorded conversation."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from evalkit.core.cases import Case
from evalkit.core.trials import Exchange, Failure, Observation, Trial
from evalkit.runner.conversation import Transcript
from evalkit.runner.grading import Grader

_FROM_TRAFFIC = ("actions", "prompts")


def has_diverged(trial: Trial) -> bool:
    return any(failure.code == "diverged" for failure in trial.failures)


def judged_so_far(grader: Grader, case: Case, trial: Trial, control: Trial) -> Trial:
    """With the failures that the changed tool results and prompts cause by themselves.

    The calls that were still to come are taken to go as in the control, so none is missed for
    being late. What the agent would have said or remembered is not known, and not observed.
    """
    at, seen = len(trial.exchanges), trial.fault and trial.fault.seen
    if not seen or at >= len(control.exchanges):
        return trial
    rest = [_traffic_of(exchange, control.tapped) for exchange in control.exchanges[at:]]
    changed = replace(rest[0], observation=_spliced(seen, rest[0].observation))

    def failures(exchanges: Sequence[Exchange]) -> list[Failure]:
        graded = grader.grade(case, trial.number, Transcript(tuple(exchanges)))
        return [failure for failure in graded.failures if failure.verdict == "fail"]

    # Some fail only because so little is observed.
    moot = {each.assertion for each in failures([*control.exchanges[:at], *rest])}
    found = [f for f in failures([*trial.exchanges, changed, *rest[1:]]) if f.assertion not in moot]
    return replace(trial, verdict="fail", failures=(*found, *trial.failures)) if found else trial


def _traffic_of(exchange: Exchange, tapped: Sequence[str]) -> Exchange:
    names = [name for name in _FROM_TRAFFIC if name in tapped and name in exchange.observation]
    return replace(exchange, observation={name: exchange.observation[name] for name in names})


def _spliced(seen: Observation, control: Observation) -> Observation:
    found: dict[str, Any] = {}
    if "actions" in control:
        answered = [each for each in seen["actions"] if each["status"] != "unknown"]
        found["actions"] = answered + control["actions"][len(answered) :]
    if "prompts" in control:
        found["prompts"] = seen["prompts"] + control["prompts"][len(seen["prompts"]) :]
    return found
