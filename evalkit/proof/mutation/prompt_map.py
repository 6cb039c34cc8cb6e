"""Which rules of a prompt the cases guard."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from evalkit.proof.mutation.report import Row


class Rule(Struct, frozen=True):
    """Nothing guards an `unknown` rule so far, but its mutants crashed or were not all run."""

    file: str
    line: int
    text: str
    status: Literal["guarded", "unguarded", "unknown"]
    guarded_by: list[str]


def prompt_rules(rows: Sequence[Row]) -> list[Rule]:
    groups: dict[tuple[str, int], list[Row]] = {}
    for row in rows:
        if row.mutant.rule:
            groups.setdefault((row.mutant.file, row.mutant.rule_start), []).append(row)
    return [_rule(groups[place]) for place in sorted(groups)]


def _rule(rows: Sequence[Row]) -> Rule:
    mutant = min((row.mutant for row in rows), key=lambda each: each.line)
    guards = list(dict.fromkeys(name for row in rows for name in row.result.failed))
    has_run = any(row.result.outcome in ("survived", "inert") for row in rows)
    status: Literal["guarded", "unguarded", "unknown"]
    is_settled = has_run and not rows[0].rule_is_open
    status = "guarded" if guards else "unguarded" if is_settled else "unknown"
    return Rule(mutant.file, mutant.line, mutant.rule, status, guards)
