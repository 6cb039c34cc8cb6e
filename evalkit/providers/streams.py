"""Cuts a stream into events as it arrives, and puts a model's reply together from them."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from evalkit.core.wording import show
from evalkit.providers.base import Api, Assembler
from evalkit.providers.parts import BrokenReply, Json, ModelRequest, Reply, Unreadable, expecting
from evalkit.providers.registry import MESSAGES, api_of_event
from evalkit.syntax.json_data import decode, mend

DONE = "[DONE]"
EVENTS = "text/event-stream"
JSON_LINES = (
    *("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonl"),
    *("application/jsonlines", "application/x-jsonlines", "application/stream+json"),
)
_FAILURES = ("error", "response.failed")
_KEEP_ALIVES = ("ping", "heartbeat", "keepalive", "keep-alive")


class StreamEvent(NamedTuple):
    """One event. `record` is its data if that is a JSON object, and may hold half a character."""

    name: str
    data: str
    record: Json | None

    @property
    def kinds(self) -> tuple[Any, ...]:
        fields = self.record or {}
        return self.name, fields.get("type"), fields.get("event")


class Framer:
    """Cuts bytes into server-sent events or JSON lines. A half-sent last event is a fault.

    Keep-alives are left out, and an event that reports an error raises BrokenReply.
    """

    def __init__(self, *, is_lines: bool = False) -> None:
        self._is_lines = is_lines
        utf8 = codecs.getincrementaldecoder("utf-8-sig")()
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._line: list[str] = []
        self._name = ""
        self._data: list[str] = []

    def feed(self, chunk: bytes, *, final: bool = False) -> Iterator[StreamEvent]:
        *whole, rest = self._decoder.decode(chunk, final).split("\n")
        if whole:
            whole[0], self._line = "".join([*self._line, whole[0]]), []
        for line in whole:
            if event := self._read_line(line):
                yield event
        self._line.append(rest)

    def finish(self, marker: str = DONE) -> Iterator[StreamEvent]:
        """Ends the body. Only the `marker` of the end may lack the blank line after it."""
        yield from self.feed(b"", final=True)
        if (rest := "".join(self._line)) and (event := self._read_line(rest)):
            yield event
        if self._data == [marker] and (event := self._read_line("")):
            yield event
        if self._data or self._name:
            raise BrokenReply("the stream was cut short in the middle of an event")

    def _read_line(self, line: str) -> StreamEvent | None:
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
            raise BrokenReply(
                f"the stream holds a line that is no part of an event: {show(line, 400)}"
            )
        return None


class ArrayFramer:
    """Cuts a JSON array into its objects as they come, holding only the one under way."""

    _MARK = re.compile(rb'\\.?|["{}\]]', re.DOTALL)

    def __init__(self) -> None:
        self._held = bytearray()
        self._at = self._depth = 0
        self._is_in_text = self._is_closed = False

    def feed(self, chunk: bytes) -> Iterator[StreamEvent]:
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

    def finish(self) -> Iterator[StreamEvent]:
        if not self._is_closed or self._held.strip(b"[] \t\r\n"):
            raise BrokenReply("the stream was cut short, or is not an array of objects")
        yield from ()


def _event(name: str, data: str, *, must_be_json: bool = False) -> StreamEvent | None:
    value = None
    try:
        if must_be_json or data.lstrip().startswith("{"):
            value = decode(data, keep_halves=True)
    except ValueError:
        if must_be_json:
            raise BrokenReply(
                f"a line of the stream is cut short, or not JSON: {show(data)}"
            ) from None
    record = value if isinstance(value, dict) and (value or must_be_json) else None
    event = StreamEvent(name, data, record)
    kinds = {kind for kind in event.kinds if isinstance(kind, str)}
    if (record or {}).get("error") or not kinds.isdisjoint(_FAILURES):
        said = (record or {}).get("response")
        said = said.get("error") if isinstance(said, dict) else None
        raise BrokenReply(f"the stream reported an error: {show(said or record or data, 400)}")
    return event if kinds.isdisjoint(_KEEP_ALIVES) else None


def read_request(api: Api, body: Any) -> ModelRequest:
    with expecting(f"a request to {api.name} API", body):
        return api.request(body)


def read_reply(api: Api, body: Any) -> Reply:
    with expecting(f"a reply of {api.name} API", body):
        return api.reply(body)


class StreamedReply:
    """Puts a reply together from a stream's bytes (`feed`) or its events (`add`).

    Without an `api`, the first event that some API owns decides which it is.
    """

    def __init__(self, api: Api | None = None) -> None:
        self.api = api
        self._assembler: Assembler | None = None
        self._framer = Framer()
        self._earlier: list[Reply] = []
        self._saw_done = self._was_opened = False

    def feed(self, chunk: bytes) -> None:
        self.take(self._framer.feed(chunk))

    def finish(self) -> Reply:
        """Returns the reply, once all bytes have been fed."""
        self.take(self._framer.finish())
        return self.reply(has_ended=self._saw_done)

    def add(self, record: Json) -> bool:
        """Takes an event, and says whether it was the API's. If not, the caller must read it."""
        api = self.api = self.api or api_of_event(record)
        # Agents end streams of their own with this, so it does not show which API is speaking.
        is_stop = api is MESSAGES and record.get("type") == "message_stop"
        if api is None or not (is_stop or api.owns_event(record)):
            return False
        if api.assembler.opening and record.get("type") == api.assembler.opening:
            if self._assembler:  # an agent that relays its model has a reply for each round
                self._earlier.append(self._latest(has_ended=False))
            self._assembler, self._was_opened = None, True
        self._assembler = self._assembler or api.assembler()
        with expecting(f"an event of {api.name} API", record):
            self._assembler.add(record)
        return True

    def reply(self, *, has_ended: bool = False) -> Reply:
        """Returns the reply. `has_ended` says that another marker showed the stream's end."""
        last = self._latest(has_ended=has_ended and not self._was_opened)
        if not self._earlier:
            return last
        replies = [*self._earlier, last]
        tokens: Counter[str] = Counter()
        for reply in replies:
            tokens.update(reply.tokens)
        messages = [message for reply in replies for message in reply.messages]
        return Reply(last.model, messages, dict(tokens), dict(tokens), last.is_paused)

    def _latest(self, *, has_ended: bool) -> Reply:
        if self.api is None or self._assembler is None:
            raise Unreadable("the stream holds no reply")
        if not (self._assembler.is_whole or has_ended):
            raise BrokenReply("the stream was cut short before the end of the reply")
        with expecting(f"a stream of {self.api.name} API", "what the events add up to"):
            body = mend(self._assembler.body())
        return read_reply(self.api, body)

    def take(self, events: Iterable[StreamEvent]) -> None:
        try:
            for event in events:
                if event.data.strip() == DONE:
                    self._saw_done = True
                elif event.data and not (event.record and self.add(event.record)):
                    raise Unreadable(f"the event {show(event.data)} is not one that evalkit reads")
        except UnicodeError as error:
            raise Unreadable(f"the stream cannot be read as text: {error}") from None
