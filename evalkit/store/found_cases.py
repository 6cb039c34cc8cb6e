"""The file of cases that `fuzz --save` or `audit --save` keeps."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from evalkit.model import secrets
from evalkit.model.case import Invariant, Stubs
from evalkit.model.errors import Refused
from evalkit.model.trial import Exchange
from evalkit.store.files import FORMAT
from evalkit.syntax.text_files import read_text
from evalkit.syntax.yaml_writing import yaml_block
from evalkit.system.writing import write_whole

Finder = Literal["fuzz", "audit"]


def saved_so_far(path: Path, finder: Finder) -> str:
    """Refuses a file that is someone else's."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise Refused(f"--save writes YAML, so the file's name must end in .yaml, unlike {path}")
    heading = f"# format: {FORMAT}\n# Conversations that `evalkit {finder}` found.\n"
    text = read_text(path, str(path)) if path.exists() else ""
    if text.strip() and not text.startswith(heading):
        message = f"this file exists, and {finder} did not write it; name a new one"
        raise Refused.at(str(path), 1, message)
    return text if text.strip() else heading


def add_cases(path: Path, finder: Finder, cases: Iterable[dict[str, Any]]) -> None:
    """Adds to what earlier runs saved there."""
    text = saved_so_far(path, finder).rstrip("\n") + "\n"
    blocks = [yaml_block([secrets.hide_in(case)]) for case in cases if case["id"] not in text]
    write_whole(path, "\n".join([text, *blocks]).encode())


def written_stubs(tools: Stubs) -> dict[str, Any] | None:
    written = {
        name: [{"status": stub.status} | msgspec.to_builtins(stub) for stub in stubs]
        for name, stubs in tools.items()
    }
    return {name: stubs[0] if len(stubs) == 1 else stubs for name, stubs in written.items()} or None


def still_answers(
    invariants: Iterable[Invariant], size: int, exchanges: Sequence[Exchange]
) -> dict[str, Any]:
    """A mended agent may trigger no invariant here, and a case that checks nothing is an error."""
    if any(not (it.when or it.each) and it.first_turn <= size for it in invariants):
        return {}
    if any(each.observation.get("text", "").strip() for each in exchanges):
        return {"require_text": {"regex": r"\S"}}
    return {"expr": f"turn == {size}"}
