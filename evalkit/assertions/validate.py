"""Finds malformed assertions when they are loaded, before any agent is called."""

from typing import Any

from evalkit.assertions.registry import kind_named


def faults(kind: str, spec: Any, *, has_item: bool = False) -> list[str]:
    return list(kind_named(kind).faults(spec, has_item))
