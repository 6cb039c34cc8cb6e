"""How long work tells whoever is watching how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol


class Advancing(Protocol):
    def advance(self, *, bad: bool = False) -> None: ...


Watch = Callable[[str, int], AbstractContextManager[Advancing]]
"""Given a label and a number of steps."""
