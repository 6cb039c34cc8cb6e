"""Joins the events of a stream into one reply."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from evalkit.adapters.http.events import LastEvent, Piece, first_choice
from evalkit.adapters.replies import pick
from evalkit.model.errors import AgentError
from evalkit.model.wording import show
from evalkit.syntax.json_data import decode

_GROWING = {"text": str, "actions": list, "prompts": list, "messages": list}
_ENVELOPE = ("type", "event", "done", "error")


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(msgspec.Struct):
    index: int = 0
    function: _Function = msgspec.field(default_factory=_Function)


class _Delta(msgspec.Struct):
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


def join(pieces: list[Piece], expressions: Mapping[str, str]) -> dict[str, Any]:
    """Text and lists grow with each event. Of any other field, the last value stands."""
    records = [piece for piece in pieces if isinstance(piece, dict)]
    plain = [piece for piece in pieces if isinstance(piece, str)]
    reply = _chat_reply(records) | _merged(records, expressions)
    if "text" in reply or "text" in expressions:
        if stray := next(filter(None, plain), None):
            raise AgentError(f"the stream holds {show(stray)} where a JSON object was expected")
    elif plain:
        reply["text"] = _plain_text(plain)
    if not reply:
        found = f"the adapter's map finds nothing in its events, such as {show(records[:1])}"
        raise AgentError(f"the stream holds no reply{f': {found}' if records else ''}")
    return reply


def _merged(records: list[dict[str, Any]], expressions: Mapping[str, str]) -> dict[str, Any]:
    parts: dict[str, list[Any]] = {}
    for record in records:
        for name, value in _fields(record, expressions).items():
            if value is None:
                continue
            if not isinstance(value, _GROWING.get(name, object)):
                raise AgentError(f"an event's {name} cannot be {show(value)}")
            earlier = parts.setdefault(name, [])
            if not (isinstance(record, LastEvent) and earlier and value == _whole(name, earlier)):
                earlier.append(value)
    return {name: _whole(name, values) for name, values in parts.items()}


def _fields(record: dict[str, Any], expressions: Mapping[str, str]) -> dict[str, Any]:
    if expressions:
        return pick(expressions, record)
    if "choices" in record:
        return {}
    return {name: value for name, value in record.items() if name not in _ENVELOPE}


def _whole(name: str, values: list[Any]) -> Any:
    if name == "text":
        return "".join(values)
    return [item for value in values for item in value] if name in _GROWING else values[-1]


def _plain_text(deltas: list[str]) -> str:
    """Some servers send each delta as a JSON string."""
    with suppress(msgspec.DecodeError):
        return "".join(msgspec.json.decode(delta, type=str) for delta in deltas)
    return "".join(deltas)


def _chat_reply(records: list[dict[str, Any]]) -> dict[str, Any]:
    """What the chunks in OpenAI's style amount to, if there are any."""
    texts: list[str] = []
    calls: dict[int, list[_Function]] = {}
    reply: dict[str, Any] = {}
    for record in records:
        if "choices" in record and record.get("usage"):
            reply["usage"] = record["usage"]
        try:
            choice = msgspec.convert(first_choice(record) or {}, _Choice)
        except msgspec.ValidationError as error:
            raise AgentError(f"the chunk {show(record)} is malformed: {error}") from None
        if choice.finish_reason in ("length", "content_filter"):
            raise AgentError(f"the reply was cut off: its finish_reason is {choice.finish_reason}")
        delta = choice.delta or _Delta()
        texts += [] if delta.content is None else [delta.content]
        for call in delta.tool_calls or ():
            calls.setdefault(call.index, []).append(call.function)
    if texts:
        reply["text"] = "".join(texts)
    if calls:
        reply["actions"] = [_action(parts) for parts in calls.values()]
    return reply


def _action(parts: list[_Function]) -> dict[str, Any]:
    name = next((part.name for part in parts if part.name), None)
    arguments = "".join(part.arguments or "" for part in parts)
    try:
        return {"name": name, "args": decode(arguments or "{}"), "status": "unknown"}
    except ValueError:
        raise AgentError(f"the arguments of {name} are not JSON: {show(arguments)}") from None
