"""Writes the file of cases that `fuzz --save` or `audit --save` keeps."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from evalkit.core import secrets
from evalkit.core.cases import HTTP, Invariant, Stub, Stubs
from evalkit.core.errors import Refused
from evalkit.core.formats import FORMAT
from evalkit.core.trials import Exchange
from evalkit.syntax.text_files import read_text
from evalkit.syntax.yaml_nodes import yaml_block
from evalkit.system.files import locked, write_whole, writing

Finder = Literal["fuzz", "audit"]


def saved_so_far(path: Path, finder: Finder) -> str:
    """Returns the file's text so far, and refuses a file that this command did not write."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise Refused(f"--save writes YAML, so the file's name must end in .yaml, unlike {path}")
    heading = f"# format: {FORMAT}\n# Conversations that `evalkit {finder}` found.\n"
    text = read_text(path, str(path)) if path.exists() else ""
    if text.strip() and not text.startswith(heading):
        message = f"this file exists, and {finder} did not write it; name a new one"
        raise Refused.at(str(path), 1, message)
    return text if text.strip() else heading


def add_cases(path: Path, finder: Finder, cases: Iterable[dict[str, Any]]) -> None:
    """Adds cases to those that were saved in the file earlier."""
    with writing(path), locked(path.resolve().parent):
        text = saved_so_far(path, finder).rstrip("\n") + "\n"
        blocks = [yaml_block([secrets.hide_in(case)]) for case in cases if case["id"] not in text]
        write_whole(path, "\n".join([text, *blocks]).encode())


def written_stubs(tools: Stubs) -> dict[str, Any] | None:
    written = {
        name: [{"status": stub.status} | msgspec.to_builtins(stub) for stub in stubs]
        for name, stubs in tools.items()
        if not name.startswith(HTTP)
    }
    return _unwrapped(written)


def written_http(tools: Stubs) -> dict[str, Any] | None:
    routes = (name for name in tools if name.startswith(HTTP))
    return _unwrapped({r.removeprefix(HTTP): list(map(Stub.http_answer, tools[r])) for r in routes})


def _unwrapped(written: dict[str, list[Any]]) -> dict[str, Any] | None:
    return {name: stubs[0] if len(stubs) == 1 else stubs for name, stubs in written.items()} or None


def still_answers(
    invariants: Iterable[Invariant], size: int, exchanges: Sequence[Exchange]
) -> dict[str, Any]:
    """Returns an assertion for a saved case that might otherwise check nothing.

    A mended agent may trigger no invariant in it, and a case that checks nothing is an error.
    """
    if any(not (it.when or it.each) and it.first_turn <= size for it in invariants):
        return {}
    if any(each.observation.get("text", "").strip() for each in exchanges):
        return {"require_text": {"regex": r"\S"}}
    return {"expr": f"turn == {size}"}
