"""Refuses action names that were typed as a list in one text, and so would match nothing."""

from collections.abc import Iterable, Iterator

from evalkit.assertions.registry import kind_named
from evalkit.model.case import Assertion, Case
from evalkit.model.errors import Problem
from evalkit.model.wording import clip, show
from evalkit.suite.documents import SHEET_SUFFIXES
from evalkit.syntax.typed_lists import names_in


def stubbed_names(cases: Iterable[Case]) -> set[str]:
    stubs = (tools for case in cases for tools in (case.tools, *(t.tools for t in case.turns)))
    return {name for tools in stubs if tools for name in tools}


def listed_names(assertions: Iterable[Assertion], known: set[str]) -> Iterator[Problem]:
    for each in assertions:
        for name in kind_named(each.kind).action_names(each.spec):
            if name not in known and (meant := names_in(name, known)) != [name]:
                message = (
                    f"{each.kind}: {show(name)} would be read as one name, exactly as typed; "
                    f"write {_spelling(meant, each)}. If that is its name, list it in the "
                    "setting `actions`"
                )
                safe = f"{each.kind} is not valid"
                yield Problem.in_cell(each.file, each.line, each.cell, message, safe)


def _spelling(names: list[str], assertion: Assertion) -> str:
    if len(names) == 1:
        return clip(names[0])
    file, listed = assertion.file.lower(), clip(f"[{', '.join(names)}]")
    if file.endswith(SHEET_SUFFIXES):
        return f"{listed}, or one name on each line of the cell"
    return show(names) if file.endswith((".json", ".jsonl")) else listed
