"""Cuts a stream's bytes into events as they arrive: server-sent events, JSON lines or an array."""

import codecs
import io
import re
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
        if whole:
            whole[0], self._line = "".join([*self._line, whole[0]]), []
        for line in whole:
            if event := self._read_line(line):
                yield event
        self._line.append(rest)

    def finish(self, marker: str = DONE) -> Iterator[Event]:
        """The body is over. Only the end's `marker` may lack the blank line after it."""
        yield from self.feed(b"", final=True)
        if (rest := "".join(self._line)) and (event := self._read_line(rest)):
            yield event
        if self._data == [marker] and (event := self._read_line("")):
            yield event
        if self._data or self._name:
            raise Broken("the stream was cut short in the middle of an event")

    def _read_line(self, line: str) -> Event | None:
        field, _, value = line.partition(":")
        if self._is_lines:
            if line.strip():
                return _event("", line, must_be_json=line.strip() != DONE)
        elif field == "data":
            self._data.append(value.removeprefix(" "))
        elif field == "event":
            self._name = value.strip()
        elif not line and (self._data or self._name):
            name, data, self._name, self._data = self._name, "\n".join(self._data), "", []
            return _event(name, data)
        elif line.lstrip().startswith("{") or field == "error":
            raise Broken(f"the stream holds a line that is no part of an event: {show(line, 400)}")
        return None


class ArrayFramer:
    """A JSON array whose objects come one by one. It holds only the one that is under way."""

    _MARK = re.compile(rb'\\.?|["{}\]]', re.DOTALL)

    def __init__(self) -> None:
        self._held = bytearray()
        self._at = self._depth = 0
        self._is_in_text = self._is_closed = False

    def feed(self, chunk: bytes) -> Iterator[Event]:
        held = self._held
        held += chunk
        while found := self._MARK.search(held, self._at):
            mark, start, self._at = bytes(found[0]), found.start(), found.end()
            if mark == b"\\":  # what it escapes is still to come
                self._at = start
                return
            if mark == b'"':
                self._is_in_text = not self._is_in_text
            elif self._is_in_text:
                continue
            elif mark == b"{":
                self._depth += 1
            elif mark == b"]":
                self._is_closed = not self._depth
            elif mark == b"}":
                self._depth -= 1
                if not self._depth:
                    data = held[: self._at].decode().lstrip("[, \t\r\n")
                    del held[: self._at]
                    self._at = 0
                    if event := _event("", data, must_be_json=True):
                        yield event
        self._at = len(held)

    def finish(self) -> Iterator[Event]:
        if not self._is_closed or self._held.strip(b"[] \t\r\n"):
            raise Broken("the stream was cut short, or is not an array of objects")
        yield from ()


def _event(name: str, data: str, *, must_be_json: bool = False) -> Event | None:
    value = None
    try:
        if must_be_json or data.lstrip().startswith("{"):
            value = decode(data, keep_halves=True)
    except ValueError:
        if must_be_json:
            raise Broken(f"a line of the stream is cut short, or not JSON: {show(data)}") from None
    record = value if isinstance(value, dict) and (value or must_be_json) else None
    event = Event(name, data, record)
    kinds = {kind for kind in event.kinds if isinstance(kind, str)}
    if (record or {}).get("error") or not kinds.isdisjoint(_FAILURES):
        said = (record or {}).get("response")
        said = said.get("error") if isinstance(said, dict) else None
        raise Broken(f"the stream reported an error: {show(said or record or data, 400)}")
    return event if kinds.isdisjoint(_KEEP_ALIVES) else None
