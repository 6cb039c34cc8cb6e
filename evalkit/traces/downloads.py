"""Rewrites downloads from Jaeger, Langfuse and LangSmith as plain OpenTelemetry spans."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from evalkit.core.wording import as_text
from evalkit.providers.parts import Json
from evalkit.providers.status import data_in

KIND = "evalkit.download.kind"
"""The attribute that holds the kind which Langfuse or LangSmith gave a step."""
_PAGE_KEYS = {"data", "runs", "total", "limit", "offset", "errors", "meta", "cursors"}


def lists_in_page(keys: Collection[str]) -> list[str]:
    """Returns the keys that hold the traces, if these are the keys of a page of an API's answer."""
    return [key for key in keys if key in ("data", "runs")] if _PAGE_KEYS.issuperset(keys) else []


def reader_for(keys: Collection[str]) -> Callable[[Json], Iterator[Json]] | None:
    """Returns what turns a record with these keys into spans, if the record is a download."""
    for marks, reader in (
        (("traceID", "spans"), _jaeger),
        (("observations",), _langfuse),
        (("traceId", "type", "parentObservationId"), lambda r: _langfuse({"observations": [r]})),
        (("run_type", "id"), _langsmith),
    ):
        if all(mark in keys for mark in marks) and not ("messages" in keys or "turns" in keys):
            return reader
    return None


def _jaeger(trace: Json) -> Iterator[Json]:
    for span in trace["spans"]:
        tags = _tags(span.get("tags"))
        parents = [r["spanID"] for r in span.get("references") or ()]
        process = (trace.get("processes") or {}).get(span.get("processID"), {})
        logs = [_tags(log["fields"]) for log in span.get("logs") or ()]
        code = "ERROR" if tags.get("error") in (True, "true") else tags.get("otel.status_code")
        yield {
            "trace_id": trace["traceID"],
            "span_id": span["spanID"],
            "parent_id": parents[0] if parents else span.get("parentSpanID"),
            "name": span["operationName"],
            "start_time": int(span["startTime"]) * 1000,
            "end_time": int(span["startTime"] + span["duration"]) * 1000,
            "attributes": tags,
            "resource": {"attributes": _tags(process.get("tags"))},
            "events": [{"name": log.get("event"), "attributes": log} for log in logs],
            "status": {"code": code, "message": tags.get("otel.status_description")},
        }


def _tags(pairs: list[Json] | None) -> Json:
    return {pair["key"]: pair.get("value") for pair in pairs or ()}


def _langfuse(download: Json) -> Iterator[Json]:
    trace = download.get("trace") or download
    for step in download["observations"]:
        # What came through OpenTelemetry keeps its attributes, but not always their content.
        own = _mapping(_mapping(step.get("metadata")).get("attributes"))
        tokens = _mapping(step.get("usageDetails") or step.get("usage"))
        whole = {} if step.get("parentObservationId") or step["type"] == "TOOL" else trace
        given, output = (
            whole.get(key)
            if step.get(key) is None and step["type"] != "GENERATION"
            else step.get(key)
            for key in ("input", "output")
        )
        error = step.get("statusMessage") or "failed" if step.get("level") == "ERROR" else None
        session = trace.get("sessionId") or step.get("sessionId")
        yield _outcome(error) | {
            "trace_id": step.get("traceId") or trace["id"],
            "span_id": step["id"],
            "parent_id": step.get("parentObservationId"),
            "name": step.get("name") or "",
            "start_time": step["startTime"],
            "end_time": step.get("endTime"),
            "attributes": own | _attributes(step["type"], given, output, session, tokens),
        }


def _langsmith(run: Json, parent: Json | None = None) -> Iterator[Json]:
    metadata = _mapping((run.get("extra") or {}).get("metadata"))
    session = next(
        filter(None, map(metadata.get, ("thread_id", "session_id", "conversation_id"))), None
    )
    given, output = run.get("inputs"), run.get("outputs")
    if run["run_type"] == "tool":  # a value that is no mapping is wrapped in one
        if isinstance(given, dict) and given.keys() == {"input"}:
            given = _mapping(given["input"]) or given
        if isinstance(output, dict) and output.keys() == {"output"}:
            output = output["output"]
    tokens = {"input": run.get("prompt_tokens"), "output": run.get("completion_tokens")}
    span = _outcome(run.get("error")) | {
        "trace_id": run.get("trace_id") or (parent["trace_id"] if parent else run["id"]),
        "span_id": run["id"],
        "parent_id": run.get("parent_run_id") or (parent and parent["span_id"]),
        "name": run["name"],
        "start_time": run["start_time"],
        "end_time": run.get("end_time"),
        "attributes": _attributes(run["run_type"], given, output, session, tokens),
    }
    yield span
    for child in run.get("child_runs") or ():
        yield from _langsmith(child, span)


def _outcome(error: Any) -> Json:
    return {"status": {"code": "ERROR" if error else "OK", "message": error}}


def _attributes(kind: str, given: Any, output: Any, session: Any, tokens: Json) -> Json:
    found = {
        KIND: kind.lower(),
        "session.id": session,
        "input.value": _text(given),
        "output.value": _text(output),
        "llm.token_count.prompt": tokens.get("input") or None,
        "llm.token_count.completion": tokens.get("output") or None,
    }
    return {key: value for key, value in found.items() if value is not None}


def _text(value: Any) -> str | None:
    """Returns an input or output as text. Langfuse writes some texts as JSON strings."""
    if isinstance(data := data_in(value), str):
        return data
    return None if value is None else as_text(value)


def _mapping(value: Any) -> Json:
    return data if isinstance(data := data_in(value), dict) else {}
