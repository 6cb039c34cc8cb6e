"""Reads a stream of server-sent events, and decides whether it is whole."""

import codecs
import io
from typing import Any

from evalkit.model.errors import AgentError
from evalkit.model.wording import show
from evalkit.syntax.json_data import decode

Piece = str | dict[str, Any]

_DONE = "[DONE]"
_CLOSE = "close"
_LAST_EVENTS = ("done", "end", "message_stop", "response.completed")
_FAILURES = ("error", "response.failed", "response.incomplete")
_KEEP_ALIVES = ("ping", "heartbeat", "keepalive", "keep-alive")
_TEXT_EVENTS = ("", "message", "token", "delta", "text", "chunk", "content", "answer")


class Broken(AgentError):
    """The request may have reached the agent, and no whole answer came back."""


class EventStream:
    """httpx2's EventSource drops a half-sent last event in silence; here that is a fault."""

    def __init__(self, stream_end: str | None) -> None:
        self.pieces: list[Piece] = []
        self.has_ended = False
        self._stream_end = stream_end
        utf8 = codecs.getincrementaldecoder("utf-8-sig")()
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._line: list[str] = []
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes, *, final: bool = False) -> None:
        *whole, rest = self._decoder.decode(chunk, final).split("\n")
        for part in whole:
            self._read_line("".join([*self._line, part]))
            self._line = []
            if self.has_ended:
                return
        self._line.append(rest)

    def finish(self, *, is_framed: bool) -> None:
        """The body is over. `is_framed` if HTTP itself showed that nothing is missing."""
        self.feed(b"", final=True)
        if not self.has_ended and (rest := "".join(self._line)):
            self._read_line(rest)
        if self.has_ended or self._data == [self._stream_end or _DONE]:
            return
        if self._data or self._name:
            raise Broken("the stream was cut short in the middle of an event")
        if self._stream_end == _CLOSE:
            return
        choices = [choice for piece in self.pieces if (choice := first_choice(piece))]
        is_whole = any(each.get("finish_reason") for each in choices) if choices else is_framed
        if self._stream_end or not is_whole:
            advice = "" if self._stream_end else "; if this server ends otherwise, set stream_end"
            raise Broken(f"the stream was cut short before {self._stream_end or _DONE}{advice}")

    def _read_line(self, line: str) -> None:
        field, _, value = line.partition(":")
        if field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        elif not line:
            if self._data or self._name:
                self._dispatch(self._name, "\n".join(self._data))
            self._name, self._data = "", []

    def _dispatch(self, name: str, data: str) -> None:
        record = _record(data)
        fields = record or {}
        kinds = (name, fields.get("type"), fields.get("event"))
        if fields.get("error") or any(kind in _FAILURES for kind in kinds):
            raise Broken(f"the stream reported an error: {show(record or data, 400)}")
        if any(kind in _KEEP_ALIVES for kind in kinds):
            return
        if self._stream_end in (None, _CLOSE):
            is_last = any(kind in _LAST_EVENTS for kind in kinds) or fields.get("done") is True
            self.has_ended = is_last or data.strip() == _DONE
        else:
            self.has_ended = self._stream_end in (*kinds, data.strip())
        if record is not None:
            self.pieces.append(LastEvent(record) if self.has_ended else record)
        elif name in _TEXT_EVENTS and not self.has_ended:
            self.pieces.append(data)


class LastEvent(dict[str, Any]):
    """The event that ends a stream. It may repeat in full what came in parts."""


def first_choice(piece: Piece) -> dict[str, Any] | None:
    """Of a chunk in OpenAI's style."""
    choices = piece.get("choices") if isinstance(piece, dict) else None
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return None if choices[0].get("index") else choices[0]
    return None


def _record(data: str) -> dict[str, Any] | None:
    try:
        return (decode(data) or None) if data.lstrip().startswith("{") else None
    except ValueError:
        return None
