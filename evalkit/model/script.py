"""What a scripted model answers."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType


class Call(Struct, frozen=True, omit_defaults=True):
    """`raw` is sent in place of `args`, as it is. An `unoffered` call names no tool on purpose."""

    name: str
    args: Any = {}
    raw: str | None = None
    unoffered: bool = False


class Answer(Struct, frozen=True, omit_defaults=True):
    """One answer to one request. `json` is structured output, and `raw` the whole body."""

    say: str = ""
    calls: tuple[Call, ...] = ()
    json: Any | UnsetType = UNSET
    cut: bool = False
    status: int = 200
    raw: str | None = None


ModelScript = tuple[Answer, ...]
