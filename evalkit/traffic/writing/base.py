"""What it takes to play one API's side of an exchange."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from evalkit.model.script import Answer, Call
from evalkit.traffic.parts import Json

Schemas = dict[str, Any]
"""The JSON Schema of each tool's arguments, by its name."""


class Writer(ABC):
    """For one request. `serial` keeps ids apart within a conversation."""

    names_events: ClassVar[bool] = False
    sends_raw: ClassVar[bool] = True
    """Whether it passes on a call whose arguments are not JSON."""
    ending: ClassVar[bytes] = b""

    def __init__(self, path: str, request: Json, serial: int) -> None:
        self.path, self.request, self.serial = path, request, serial
        self.model = request.get("model", "")

    @property
    def is_streamed(self) -> bool:
        return bool(self.request.get("stream"))

    @abstractmethod
    def tools(self) -> Schemas: ...

    @abstractmethod
    def output_schema(self) -> Any:
        """What the text must conform to: a schema, {} for any JSON, or None if it is free."""

    @abstractmethod
    def forced_tools(self) -> list[str]:
        """The request demands a call to one of these, if there are any."""

    @abstractmethod
    def whole(self, answer: Answer) -> Json: ...

    @abstractmethod
    def events(self, answer: Answer) -> Iterator[Json]: ...

    def error(self, status: int, message: str) -> Json:
        kind = "rate_limit_error" if status == 429 else "api_error"
        return {"type": "error", "error": {"type": kind, "message": message, "code": None}}

    def stream(self, answer: Answer) -> tuple[str, list[bytes]]:
        """The content type, and the body."""
        chunks = []
        for event in self.events(answer):
            name = f"event: {event['type']}\n" if self.names_events else ""
            chunks.append(f"{name}data: {json.dumps(event)}\n\n".encode())
        return "text/event-stream", [*chunks, self.ending]

    def call_id(self, prefix: str, place: int) -> str:
        return f"{prefix}_scripted{self.serial:03}{place:03}"


def arguments_of(call: Call) -> str:
    return json.dumps(call.args) if call.raw is None else call.raw


def halves(text: str) -> list[str]:
    """A stream in one piece would not show whether the agent joins pieces."""
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]
