"""All that the reader asks of a format."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from evalkit.traffic.parts import Json, Message, Reply, Request


class Assembler(ABC):
    """Builds, from a stream's events, the body that the API would have sent whole."""

    opening: ClassVar[str | None] = None
    """The type of the event that begins a reply. One that was begun so must also be ended."""
    is_whole = False
    """Whether the API's own sign of the end has come."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...


class Api(ABC):
    """A model API. Its methods may index freely, since callers use `expecting`."""

    name: ClassVar[str]
    paths: ClassVar[tuple[str, ...]]
    assembler: ClassVar[type[Assembler]]

    @abstractmethod
    def owns_reply(self, body: Json) -> bool: ...

    @abstractmethod
    def owns_event(self, event: Json) -> bool: ...

    @abstractmethod
    def request(self, body: Json) -> Request: ...

    @abstractmethod
    def reply(self, body: Json) -> Reply: ...

    @abstractmethod
    def stored(self, entry: Json) -> list[Message] | None:
        """One entry of a list of messages, or None if it is not this format's."""


def grow(pieces: list[Any], piece: Any) -> None:
    """Short texts are joined as they come: kept apart, each would take many times its length."""
    if isinstance(piece, str) and pieces and isinstance(pieces[-1], str) and len(pieces[-1]) < 2000:
        pieces[-1] += piece
    else:
        pieces.append(piece)


def tokens(usage: Any, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> dict[str, int]:
    """A count that the server left out stays out: it is not zero."""
    counts = {}
    for name, keys in (("input_tokens", inputs), ("output_tokens", outputs)):
        if found := [usage[key] for key in keys if type(usage.get(key)) is int]:
            counts[name] = sum(found)
    return counts
