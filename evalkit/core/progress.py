"""The interface through which long work reports its progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class Advancing(Protocol):
    def advance(self, *, bad: bool = False) -> None: ...


Watch = Callable[[str, int], AbstractContextManager[Advancing]]
"""Starts showing progress, given a label and the number of steps."""


class _Nobody:
    def advance(self, *, bad: bool = False) -> None:
        """Nobody is watching."""


def unwatched(label: str, total: int) -> AbstractContextManager[Advancing]:
    """Stands in for a progress bar when nobody is watching."""
    return nullcontext(_Nobody())
