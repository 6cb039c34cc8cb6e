"""Collects the events of an agent's stream, checks that it is whole, and joins it into a reply."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from evalkit.adapters.replies import REPLY_KEYS, pick, without_reasoning
from evalkit.core.trials import ErrorWhen
from evalkit.core.wording import show
from evalkit.providers.parts import BrokenReply, Unreadable, is_harmless
from evalkit.providers.registry import CHAT, api_of_event
from evalkit.providers.status import refuse_if_cut
from evalkit.providers.streams import DONE, Framer, StreamedReply, StreamEvent
from evalkit.syntax.json_data import decode, mend
from evalkit.traces.messages import observe_reply, overlay

_CLOSE = "close"
_LAST_EVENTS = ("done", "end", "message_stop", "response.completed", "response.incomplete")
_TEXT_EVENTS = ("", "message", "token", "delta", "text", "chunk", "content", "answer")
_ASIDES = (
    *("status", "progress", "typing", "start", "open", "connected", "session", "close"),
    *("log", "debug", "info", "thinking", "reasoning"),
)

_GROWING = {"text": str, "actions": list, "prompts": list, "messages": list}
_ENVELOPE = ("type", "event", "done", "error")


class UnknownEvent(NamedTuple):
    """An event that is no JSON object, under a name that may or may not mean text."""

    name: str
    data: str


class LastEvent(dict[str, Any]):
    """The event that ends a stream. It may repeat in full what came in parts."""


Piece = str | dict[str, Any] | UnknownEvent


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
        """Ends the body. `is_framed` says that HTTP itself showed that nothing is missing."""
        self._take(self._framer.finish(self._stream_end or DONE))
        if self.has_ended or self._stream_end == _CLOSE:
            return
        if self._stream_end or self._says_more_follows or not self._is_whole(is_framed):
            advice = "" if self._stream_end else "; if this server ends otherwise, set stream_end"
            raise BrokenReply(f"the stream was cut short before {self._stream_end or DONE}{advice}")

    def _is_whole(self, is_framed: bool) -> bool:
        """Says whether the stream is whole. A model's must show its own end, even if relayed."""
        records = [piece for piece in self.pieces if isinstance(piece, dict)]
        if not any(map(api_of_event, records)):
            return is_framed
        choices = [
            each for record in records if CHAT.owns_event(record) for each in record["choices"]
        ]
        return any(isinstance(each, dict) and each.get("finish_reason") for each in choices)

    def _take(self, events: Iterable[StreamEvent]) -> None:
        for event in events:
            self._add(event)
            if self.has_ended:
                return

    def _add(self, event: StreamEvent) -> None:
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
            self.pieces.append(UnknownEvent(name, data))


def join(
    pieces: list[Piece], expressions: Mapping[str, str], error_when: ErrorWhen | None = None
) -> dict[str, Any]:
    """Joins events into a reply.

    Text and lists grow, and of any other field the last value stands.
    """
    records = [piece for piece in pieces if isinstance(piece, dict)]
    plain = [piece for piece in pieces if isinstance(piece, str)]
    strays = [piece for piece in pieces if isinstance(piece, UnknownEvent)]
    if strays and "text" not in expressions:
        name, data = strays[0]
        advice = "name it `message` if it is text, or `status` if it is not"
        raise Unreadable(f"the event {show(name)} may hold a call or text: {show(data)}; {advice}")
    try:
        read, others = _from_model(records, error_when)
    except Unreadable:
        if "text" not in expressions:
            raise
        read, others = {}, []  # the map says where the text is, and calls stay unobserved
    own = mend(_merged(records if expressions else others, expressions))
    is_unread = strays or (expressions and any(_is_unread(each, expressions) for each in others))
    if is_unread and read.get("actions") == []:
        del read["actions"]  # an event that the map passes over may be a call
    if read.get("actions") and "actions" in own:
        named = [each.get("name") if isinstance(each, dict) else each for each in own["actions"]]
        own["actions"] += [each for each in read["actions"] if each["name"] not in named]
    reply = overlay(read, without_reasoning(own) if len(others) < len(records) else own)
    if "text" in reply or "text" in expressions:
        if stray := next(filter(None, plain), None):
            raise Unreadable(f"the stream holds {show(stray)} where a JSON object was expected")
    elif plain:
        reply["text"] = _plain_text(plain)
    if not reply:
        found = f"the adapter's map finds nothing in its events, such as {show(records[:1])}"
        raise Unreadable(f"the stream holds no reply{f': {found}' if records else ''}")
    return reply


def _from_model(
    records: list[dict[str, Any]], error_when: ErrorWhen | None
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns what the events of a model API amount to, and those that are the agent's own."""
    stream = StreamedReply()
    others = [
        each for each in records if (not stream.api and _is_own(each)) or not stream.add(each)
    ]
    if stream.api is None:
        return {}, others
    reply = stream.reply(has_ended=True)
    for call in reply.calls:
        if isinstance(call.args, str) and not call.is_free_text:
            raise Unreadable(f"the arguments of {call.name} are not JSON: {show(call.args)}")
    return observe_reply(reply, error_when), others


def _is_own(record: dict[str, Any]) -> bool:
    """Says whether an event is the agent's own, although it may borrow an API's `type`."""
    return record.keys() <= {*REPLY_KEYS, *_ENVELOPE}


def _is_unread(record: dict[str, Any], expressions: Mapping[str, str]) -> bool:
    is_empty = record.keys() <= set(_ENVELOPE)
    return not is_empty and all(value is None for value in pick(expressions, record).values())


def _merged(records: list[dict[str, Any]], expressions: Mapping[str, str]) -> dict[str, Any]:
    parts: dict[str, list[Any]] = {}
    for record in records:
        refuse_if_cut(record)
        for name, value in _fields(record, expressions).items():
            if value is None:
                continue
            if not isinstance(value, _GROWING.get(name, object)):
                raise Unreadable(f"an event's {name} cannot be {show(value)}")
            earlier = parts.setdefault(name, [])
            if not (
                isinstance(record, LastEvent) and earlier and value == _joined_value(name, earlier)
            ):
                earlier.append(value)
    return {name: _joined_value(name, values) for name, values in parts.items()}


def _fields(record: dict[str, Any], expressions: Mapping[str, str]) -> dict[str, Any]:
    if expressions:
        return pick(expressions, record)
    return {name: value for name, value in record.items() if name not in _ENVELOPE}


def _joined_value(name: str, values: list[Any]) -> Any:
    if name == "text":
        return "".join(values)
    return [item for value in values for item in value] if name in _GROWING else values[-1]


def _plain_text(deltas: list[str]) -> str:
    """Joins text deltas, which some servers send as JSON strings."""
    with suppress(ValueError):
        if all(delta.lstrip().startswith('"') for delta in deltas):
            return str(mend("".join(decode(delta, keep_halves=True) for delta in deltas)))
    return "".join(deltas)
