"""A span, from any of the JSON forms that exporters write."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from evalkit.core.wording import show
from evalkit.providers.parts import Json, Unreadable, expecting
from evalkit.traces.downloads import lists_in_page, reader_for

ENVELOPES = ("resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches", "spans")
LEVELS = (
    *ENVELOPES,
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
    *("scopeLogs", "scope_logs", "logRecords", "log_records"),
)
"""The keys of the lists that lead down to spans and log records."""
_SESSION_KEYS = (
    *("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id", "gen_ai.session.id"),
    *("traceloop.association.properties.session_id", "traceloop.association.properties.thread_id"),
    *("ai.telemetry.metadata.sessionId", "langfuse.session.id"),
)
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")
_PAUSE = re.compile(r"([\w.]+\.)?(GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred)\b")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Span(Struct):
    """A span, with its times in nanoseconds. Each event is a name and its fields.

    A log record is a span with no name and one event, which belongs to the span with its id.
    """

    trace: str
    id: str
    parent: str
    name: str | None
    start: int
    end: int
    attributes: Json
    events: list[tuple[str, Json]]
    error: str | None
    sessions: list[str]
    is_paused: bool = False


def is_span(record: Any) -> bool:
    """Says whether a record is a span, and not a recording that only names one."""
    if not isinstance(record, dict) or not record.keys().isdisjoint(("messages", "turns", "text")):
        return False
    is_timed = not record.keys().isdisjoint((*_STARTS, "attributes", "body"))
    return is_timed and _own_id(record) is not None and _trace_id(record) is not None


def spans_in(record: Any, resource: Json | None = None) -> Iterator[Span]:
    """Yields the spans in a record, which is a span, a list, or one of OTLP's envelopes."""
    if isinstance(record, list):
        for item in record:
            yield from spans_in(item, resource)
    elif isinstance(record, dict) and (reader := reader_for(record)):
        with expecting("a download from Jaeger, Langfuse or LangSmith", record):
            spans = list(reader(record))
        yield from map(read_span, spans)
    elif isinstance(record, dict) and (
        levels := [key for key in LEVELS if key in record] or lists_in_page(record)
    ):
        for key in levels:
            yield from spans_in(record[key], record.get("resource") or resource)
    else:
        yield read_span(record, resource)


def read_span(record: Any, resource: Json | None = None) -> Span:
    with expecting("an OpenTelemetry span", record):
        if _trace_id(record) is None or _own_id(record) is None:
            raise KeyError("trace_id")
        attributes = _attributes(record.get("attributes"))
        shared = _attributes((record.get("resource") or resource or {}).get("attributes"))
        events = record.get("events") or record.get("span_events") or ()
        is_log = "name" not in record
        if is_log and not ("body" in record or _event(record)[0]):
            raise KeyError("name")
        end = _first(record, "endTimeUnixNano", "end_time_unix_nano", "end_time")
        began = _time(_first(record, *_STARTS, "timestamp", "timeUnixNano"))
        parent = _first(record, "parentSpanId", "parent_span_id", "parent_id", "parentId")
        span = Span(
            _id(_trace_id(record)),
            _id(_own_id(record)),
            _id(parent or _own_id(record.get("parentSpanContext") or record.get("parent") or {})),
            None if is_log else str(record["name"]),
            began,
            max(began, _time(end or record.get("endTime"))),
            {} if is_log else attributes,
            [_event(record)] if is_log else [_event(event) for event in events],
            None,
            [str(id) for key in _SESSION_KEYS if (id := attributes.get(key) or shared.get(key))],
        )
        error = _error(record, span)
        thrown = [fields.get("exception.type") for _, fields in span.events]
        signs = (*thrown, error, attributes.get("error.type"))
        span.is_paused = any(_PAUSE.match(str(sign)) for sign in signs if sign)
        span.error = None if span.is_paused else error
        # BeeAI writes one span as a tool starts, and another with its outcome.
        span.is_paused |= bool(re.fullmatch(r"tool\..+\.start", str(attributes.get("target"))))
        return span


def unflatten(attributes: Json, prefix: str) -> list[Any]:
    """Turns attributes such as `prefix.0.a.b` back into the list that they were made from."""
    tree: Json = {}
    for key, value in attributes.items():
        if key.startswith(prefix + "."):
            *path, last = key[len(prefix) + 1 :].split(".")
            place = tree
            for step in path:
                if not isinstance(place.get(step), dict):
                    place[step] = {}
                place = place[step]
            place.setdefault(last, value)
    listed = _with_lists({key: item for key, item in tree.items() if key.isdecimal()})
    return list(listed)


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(item) for key, item in tree.items()}


def _first(record: Json, *names: str) -> Any:
    for name in names:
        if (value := record.get(name)) is not None:
            return value
    return None


def _context(record: Json) -> Json:
    context = record.get("context") or record.get("spanContext")
    return context if isinstance(context, dict) else record


def _trace_id(record: Json) -> Any:
    return _first(_context(record), "traceId", "trace_id", "traceID")


def _own_id(record: Json) -> Any:
    own = _first(_context(record), "spanId", "span_id", "spanID")
    return record.get("id") if own is None and "traceId" in record and "name" in record else own


def _id(value: Any) -> str:
    return "" if value is None else str(value).removeprefix("0x")


def _time(value: Any) -> int:
    if isinstance(value, list):  # JavaScript's seconds and nanoseconds
        return _time(value[0] * 10**9 + value[1])
    if isinstance(value, float):  # seconds, unless it is too large for that
        return int(value * 10**9) if value < 10**11 else int(value)
    if not isinstance(value, str) or value.isdecimal():
        return int(value or 0)
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise Unreadable(f"a span's time is {show(value)}, which is no time") from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return since // timedelta(microseconds=1) * 1000


def _attributes(given: Any) -> Json:
    if isinstance(given, list):
        return {pair["key"]: _any_value(pair.get("value")) for pair in given}
    if not isinstance(given or {}, dict):
        raise TypeError(given)
    flat = given or {}
    for key in ("gen_ai", "llm", "openinference", "tool", "input", "output", "session", "error"):
        if isinstance(flat.get(key), dict):  # stores such as Phoenix nest the dotted names
            flat = flat | dict(_flattened(flat[key], key))
    return flat


def _flattened(tree: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield f"{prefix}.{key}", value
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}.{key}")


def _any_value(value: Any) -> Any:
    """Unwraps a value that OTLP has wrapped in the name of its type."""
    if not isinstance(value, dict) or len(value) > 1:
        return value
    for kind, inner in value.items():
        if kind in ("arrayValue", "array_value"):
            return [_any_value(item) for item in inner.get("values", ())]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(inner.get("values", []))
        if kind in ("intValue", "int_value") and str(inner).removeprefix("-").isdecimal():
            return int(inner)
        return inner if kind.endswith(("Value", "_value")) else value
    return None


def _event(event: Json) -> tuple[str, Json]:
    fields, body = _attributes(event.get("attributes")), _any_value(event.get("body"))
    name = _first(event, "name", "event_name", "eventName") or fields.get("event.name", "")
    return str(name), fields | body if isinstance(body, dict) else fields


def _error(record: Json, span: Span) -> str | None:
    """Returns what went wrong, if the span failed."""
    status = record.get("status") or record.get("status_code")
    status = status if isinstance(status, dict) else {"code": status}
    code = str(_first(status, "code", "status_code", "statusCode")).upper()
    kind = span.attributes.get("error.type")
    if code != "2" and not code.endswith("ERROR") and not kind:
        return None
    thrown = (each.get("exception.message") for name, each in span.events if name == "exception")
    return str(next(thrown, None) or _first(status, "message", "description") or kind or "")
