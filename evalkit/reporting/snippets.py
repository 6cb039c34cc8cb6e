"""Suggested assertions, as the user is to paste them."""

import json

from evalkit.proof.findings import Change
from evalkit.suite.documents import SHEET_SUFFIXES


def snippet(change: Change) -> str:
    """In the syntax of the case's file. JSON's quoting reads back as the same types in YAML."""
    [(key, value)] = (change.suggestion or {}).items()
    file = change.paste.file.lower() if change.paste else ""
    if file.endswith(SHEET_SUFFIXES):
        return " && ".join(f"({each})" for each in value) if isinstance(value, list) else str(value)
    name = json.dumps(key) if file.endswith((".json", ".jsonl")) else key
    return f"{name}: {json.dumps(value, ensure_ascii=False)}"


def destination(change: Change) -> str:
    paste, [key] = change.paste, change.suggestion or {}
    if paste is None:
        return f"turn {change.turn} of case {change.case}"
    holder = f"turn {change.turn} of case" if paste.in_turn else "case"
    holder += f" {change.case} ({paste.file}:{paste.line})"
    if paste.file.lower().endswith(SHEET_SUFFIXES):
        holder = f"the column {key} of {holder}"
    return f"{holder}, in place of its {key}" if paste.replaces else holder
