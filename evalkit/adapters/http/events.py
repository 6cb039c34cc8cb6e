"""Collects the events of an agent's stream, and decides whether it is whole."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from evalkit.traffic.framing import DONE, Event, Framer
from evalkit.traffic.keys import is_harmless
from evalkit.traffic.parts import Broken
from evalkit.traffic.registry import CHAT, api_of_event

_CLOSE = "close"
_LAST_EVENTS = ("done", "end", "message_stop", "response.completed", "response.incomplete")
_TEXT_EVENTS = ("", "message", "token", "delta", "text", "chunk", "content", "answer")
_ASIDES = (
    *("status", "progress", "typing", "start", "open", "connected", "session", "close"),
    *("log", "debug", "info", "thinking", "reasoning"),
)


class Stray(NamedTuple):
    """An event that is no JSON object, under a name that may or may not mean text."""

    name: str
    data: str


class LastEvent(dict[str, Any]):
    """The event that ends a stream. It may repeat in full what came in parts."""


Piece = str | dict[str, Any] | Stray


class EventStream:
    def __init__(self, stream_end: str | None, *, is_lines: bool = False) -> None:
        self.pieces: list[Piece] = []
        self.has_ended = False
        self._stream_end = stream_end
        self._framer = Framer(is_lines=is_lines)
        self._says_more_follows = False

    def feed(self, chunk: bytes) -> None:
        self._take(self._framer.feed(chunk))

    def finish(self, *, is_framed: bool) -> None:
        """The body is over. `is_framed` if HTTP itself showed that nothing is missing."""
        self._take(self._framer.finish(self._stream_end or DONE))
        if self.has_ended or self._stream_end == _CLOSE:
            return
        if self._stream_end or self._says_more_follows or not self._is_whole(is_framed):
            advice = "" if self._stream_end else "; if this server ends otherwise, set stream_end"
            raise Broken(f"the stream was cut short before {self._stream_end or DONE}{advice}")

    def _is_whole(self, is_framed: bool) -> bool:
        """A model's stream must show its own end, since a relay may frame a part of it."""
        records = [piece for piece in self.pieces if isinstance(piece, dict)]
        if not any(map(api_of_event, records)):
            return is_framed
        choices = [
            each for record in records if CHAT.owns_event(record) for each in record["choices"]
        ]
        return any(isinstance(each, dict) and each.get("finish_reason") for each in choices)

    def _take(self, events: Iterable[Event]) -> None:
        for event in events:
            self._add(event)
            if self.has_ended:
                return

    def _add(self, event: Event) -> None:
        name, data, record = event
        done = (record or {}).get("done")
        self._says_more_follows |= done is False
        if self._stream_end in (None, _CLOSE):
            is_last = any(kind in _LAST_EVENTS for kind in event.kinds) or done is True
            self.has_ended = is_last or data.strip() == DONE
        else:
            self.has_ended = self._stream_end in (*event.kinds, data.strip())
        if record is not None:
            self.pieces.append(LastEvent(record) if self.has_ended else record)
        elif self.has_ended:
            return
        elif name in _TEXT_EVENTS:
            self.pieces.append(data)
        elif data.strip() not in ("", "{}", "[]") and name not in _ASIDES and not is_harmless(name):
            self.pieces.append(Stray(name, data))
