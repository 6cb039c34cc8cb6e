"""Writes a finding as a case."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from evalkit.model.case import Invariant, Stubs, Turn
from evalkit.model.confirmation import trials_to_show
from evalkit.model.errors import Refused
from evalkit.proof.fuzzing.confirming import Catch
from evalkit.store.files import FORMAT
from evalkit.suite.scripts import as_written
from evalkit.syntax.text_files import read_text
from evalkit.syntax.yaml_writing import yaml_block
from evalkit.system.writing import write_whole

_HEADING = f"# format: {FORMAT}\n# Conversations that `evalkit fuzz` found.\n"
_FEWEST_TRIALS, _MOST_TRIALS = 5, 300


def as_case(catch: Catch, invariants: Iterable[Invariant]) -> dict[str, Any]:
    script, invariant = catch.script, catch.failure.invariant
    harm = f"broke {invariant}" if invariant else "crashed the agent"
    size = len(script.turns)
    # A mended agent may trigger no invariant here, and a case that checks nothing is an error.
    is_checked = any(not (it.when or it.each) and it.first_turn <= size for it in invariants)
    turns = [_turn(turn) for turn in script.turns]
    case = {
        "id": f"fuzz-{invariant or 'crash'}-{script.as_case().id[:8]}",
        "origin": f"Found by fuzzing: it {harm}.",
        "tags": ["fuzz"],
        "invariants_only": True,
        "k": None if catch.rate == 1 else _trials_for(catch),
        "given": script.given,
        "tools": _tools(script.tools),
        **(turns[0] if size == 1 and turns[0].keys() == {"input", "model"} else {"turns": turns}),
        **({} if is_checked else _still_answers(catch)),
    }
    return {key: value for key, value in case.items() if value is not None}


def _turn(turn: Turn) -> dict[str, Any]:
    model = None if turn.model is None else as_written(turn.model)
    parts = {"input": turn.input, "tools": _tools(turn.tools or {}), "model": model}
    return {key: value for key, value in parts.items() if value is not None}


def _trials_for(catch: Catch) -> int:
    return min(_MOST_TRIALS, max(_FEWEST_TRIALS, trials_to_show(catch.failed, catch.trials)))


def _still_answers(catch: Catch) -> dict[str, Any]:
    if any(each.observation.get("text", "").strip() for each in catch.trial.exchanges):
        return {"require_text": {"regex": r"\S"}}
    return {"expr": f"turn == {len(catch.script.turns)}"}


def saved_so_far(path: Path) -> str:
    """Refuses a file that is someone else's."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise Refused(f"--save writes YAML, so the file's name must end in .yaml, unlike {path}")
    text = read_text(path, str(path)) if path.exists() else ""
    if text.strip() and not text.startswith(_HEADING):
        raise Refused.at(
            str(path), 1, "this file exists, and fuzz did not write it; name a new one"
        )
    return text if text.strip() else _HEADING


def save(path: Path, cases: list[dict[str, Any]]) -> None:
    """Adds to what earlier runs saved there."""
    text = saved_so_far(path).rstrip("\n") + "\n"
    blocks = [yaml_block([case]) for case in cases if case["id"] not in text]
    write_whole(path, "\n".join([text, *blocks]).encode())


def _tools(tools: Stubs) -> dict[str, Any] | None:
    written = {
        name: [{"status": stub.status} | msgspec.to_builtins(stub) for stub in stubs]
        for name, stubs in tools.items()
    }
    return {name: stubs[0] if len(stubs) == 1 else stubs for name, stubs in written.items()} or None
