"""How a value differs from its matcher, and the words for it."""

from typing import Any

from msgspec import Struct

from evalkit.core.errors import CannotCheck
from evalkit.core.trials import Mismatch
from evalkit.core.wording import clip, count, nearest, show

MISSING: Any = object()
"""What `lookup` gives for a path that leads nowhere."""


class Difference(Struct, frozen=True):
    """Its message is worded only on demand: most differences are never shown."""

    path: str
    relation: str
    wanted: Any
    seen: Any
    note: str = ""
    undecided: bool = False
    parent: Any = None

    def mismatch(self) -> Mismatch:
        wanted = "" if self.wanted is MISSING else f" {show(self.wanted)}"
        expected = f"{clip(self.path) or 'the value'} to {self.relation}{wanted}"
        if self.seen is MISSING:
            return Mismatch(
                expected, "no such path", hint_for(self.path.split(".")[-1], self.parent)
            )
        return Mismatch(expected, show(self.seen), self.note)

    def error(self) -> CannotCheck:
        path = clip(self.path) or "the value"
        if self.seen is MISSING:
            hint = hint_for(self.path.split(".")[-1], self.parent)
            return CannotCheck(
                f"{path} is missing, so what it must not be cannot be ruled out. {hint} "
                "If it is optional, match it with operators and add `$absent: false`."
            )
        return CannotCheck(
            f"cannot tell whether {path}, which is {show(self.seen)}, would {self.relation} "
            f"{show(self.wanted)}. {self.note}".rstrip()
        )


def hint_for(key: str, parent: Any) -> str:
    if isinstance(parent, list):
        return f"The list there has {count(len(parent), 'item')}."
    if not isinstance(parent, dict):
        return f"{show(key)} was looked for in {show(parent, 80)}."
    if guess := nearest(key, map(str, parent)):
        return f"Did you mean {show(guess)}?"
    return f"The keys there are {show(list(parent))}."
