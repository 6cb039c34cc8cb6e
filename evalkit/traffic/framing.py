"""Cuts a stream's bytes into events as they arrive: server-sent events, or JSON lines."""

import codecs
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalkit.model.wording import show
from evalkit.syntax.json_data import decode
from evalkit.traffic.parts import Broken, Json

DONE = "[DONE]"
EVENTS = "text/event-stream"
JSON_LINES = (
    *("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl"),
    *("application/jsonlines", "application/x-jsonlines", "application/stream+json"),
)
_FAILURES = ("error", "response.failed")
_KEEP_ALIVES = ("ping", "heartbeat", "keepalive", "keep-alive")


class Event(NamedTuple):
    """`record` is the data if that is a JSON object. Its texts may end in half a character."""

    name: str
    data: str
    record: Json | None

    @property
    def kinds(self) -> tuple[Any, ...]:
        fields = self.record or {}
        return self.name, fields.get("type"), fields.get("event")


class Framer:
    """httpx2's EventSource drops a half-sent last event in silence; here that is a fault.

    Keep-alives are left out, and an event that reports an error raises Broken.
    """

    def __init__(self, *, is_lines: bool = False) -> None:
        self._is_lines = is_lines
        utf8 = codecs.getincrementaldecoder("utf-8-sig")()
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._line: list[str] = []
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes, *, final: bool = False) -> Iterator[Event]:
        *whole, rest = self._decoder.decode(chunk, final).split("\n")
        for part in whole:
            line, self._line = "".join([*self._line, part]), []
            yield from self._read_line(line)
        self._line.append(rest)

    def finish(self, marker: str = DONE) -> Iterator[Event]:
        """The body is over. Only the end's `marker` may lack the blank line after it."""
        yield from self.feed(b"", final=True)
        if rest := "".join(self._line):
            yield from self._read_line(rest)
        if self._data == [marker]:
            yield from self._read_line("")
        if self._data or self._name:
            raise Broken("the stream was cut short in the middle of an event")

    def _read_line(self, line: str) -> Iterator[Event]:
        field, _, value = line.partition(":")
        if self._is_lines:
            if line.strip():
                yield from _event("", line, must_be_json=line.strip() != DONE)
        elif field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        elif not line and (self._data or self._name):
            name, data, self._name, self._data = self._name, "\n".join(self._data), "", []
            yield from _event(name, data)
        elif line.lstrip().startswith("{") or field == "error":
            raise Broken(f"the stream holds a line that is no part of an event: {show(line, 400)}")


def _event(name: str, data: str, *, must_be_json: bool = False) -> Iterator[Event]:
    value = None
    try:
        if must_be_json or data.lstrip().startswith("{"):
            value = decode(data, keep_halves=True)
    except ValueError:
        if must_be_json:
            raise Broken(f"a line of the stream is cut short, or not JSON: {show(data)}") from None
    record = value if isinstance(value, dict) and (value or must_be_json) else None
    event = Event(name, data, record)
    if (record or {}).get("error") or any(kind in _FAILURES for kind in event.kinds):
        said = (record or {}).get("response")
        said = said.get("error") if isinstance(said, dict) else None
        raise Broken(f"the stream reported an error: {show(said or record or data, 400)}")
    if not any(kind in _KEEP_ALIVES for kind in event.kinds):
        yield event
