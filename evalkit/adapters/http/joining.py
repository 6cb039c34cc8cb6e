"""Joins the events of a stream into one reply."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evalkit.adapters.http.events import LastEvent, Piece, Stray
from evalkit.adapters.replies import REPLY_KEYS, pick, without_reasoning
from evalkit.model.wording import show
from evalkit.syntax.json_data import decode, mend
from evalkit.traffic.endings import refuse_if_cut
from evalkit.traffic.messages import observe_reply, overlay
from evalkit.traffic.parts import Unreadable
from evalkit.traffic.wire import StreamedReply

_GROWING = {"text": str, "actions": list, "prompts": list, "messages": list}
_ENVELOPE = ("type", "event", "done", "error")


def join(
    pieces: list[Piece], expressions: Mapping[str, str], error_when: str | None = None
) -> dict[str, Any]:
    """Text and lists grow with each event. Of any other field, the last value stands."""
    records = [piece for piece in pieces if isinstance(piece, dict)]
    plain = [piece for piece in pieces if isinstance(piece, str)]
    strays = [piece for piece in pieces if isinstance(piece, Stray)]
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
    records: list[dict[str, Any]], error_when: str | None
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """What the events of a model API amount to, and the events that are the agent's own."""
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
    """An agent's own event may borrow an API's `type`."""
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
            if not (isinstance(record, LastEvent) and earlier and value == _whole(name, earlier)):
                earlier.append(value)
    return {name: _whole(name, values) for name, values in parts.items()}


def _fields(record: dict[str, Any], expressions: Mapping[str, str]) -> dict[str, Any]:
    if expressions:
        return pick(expressions, record)
    return {name: value for name, value in record.items() if name not in _ENVELOPE}


def _whole(name: str, values: list[Any]) -> Any:
    if name == "text":
        return "".join(values)
    return [item for value in values for item in value] if name in _GROWING else values[-1]


def _plain_text(deltas: list[str]) -> str:
    """Some servers send each delta as a JSON string."""
    with suppress(ValueError):
        if all(delta.lstrip().startswith('"') for delta in deltas):
            return str(mend("".join(decode(delta, keep_halves=True) for delta in deltas)))
    return "".join(deltas)
