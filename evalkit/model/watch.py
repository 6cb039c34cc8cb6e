"""How long work tells whoever is watching how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class Advancing(Protocol):
    def advance(self, *, bad: bool = False) -> None: ...


Watch = Callable[[str, int], AbstractContextManager[Advancing]]
"""Given a label and a number of steps."""


class _Nobody:
    def advance(self, *, bad: bool = False) -> None:
        """Nobody is watching."""


def unwatched(label: str, total: int) -> AbstractContextManager[Advancing]:
    return nullcontext(_Nobody())
