"""Writes a finding as a case."""

from collections.abc import Iterable
from typing import Any

from evalkit.core.cases import Invariant, Turn
from evalkit.core.confirmation import trials_to_show
from evalkit.proof.fuzzing.confirming import Catch
from evalkit.store.saved_cases import still_answers, written_stubs
from evalkit.suite.cases import as_written

_FEWEST_TRIALS, _MOST_TRIALS = 5, 300


def as_case(catch: Catch, invariants: Iterable[Invariant]) -> dict[str, Any]:
    script, invariant = catch.script, catch.failure.invariant
    harm = f"broke {invariant}" if invariant else "crashed the agent"
    size = len(script.turns)
    turns = [_turn(turn) for turn in script.turns]
    case = {
        "id": f"fuzz-{invariant or 'crash'}-{script.as_case().id[:8]}",
        "origin": f"Found by fuzzing: it {harm}.",
        "tags": ["fuzz"],
        "invariants_only": True,
        "k": None if catch.rate == 1 else _trials_for(catch),
        "given": script.given,
        "tools": written_stubs(script.tools),
        **(turns[0] if size == 1 and turns[0].keys() == {"input", "model"} else {"turns": turns}),
        **still_answers(invariants, size, catch.trial.exchanges),
    }
    return {key: value for key, value in case.items() if value is not None}


def _turn(turn: Turn) -> dict[str, Any]:
    model = None if turn.model is None else as_written(turn.model)
    parts = {"input": turn.input, "tools": written_stubs(turn.tools or {}), "model": model}
    return {key: value for key, value in parts.items() if value is not None}


def _trials_for(catch: Catch) -> int:
    return min(_MOST_TRIALS, max(_FEWEST_TRIALS, trials_to_show(catch.failed, catch.trials)))
