"""OpenTelemetry's GenAI conventions, old and new, and what Google's ADK adds to them."""

from typing import Any

from evalkit.providers import content
from evalkit.providers.parts import Json, ToolCall, ToolResult
from evalkit.providers.status import data_in
from evalkit.traces.conventions import (
    Convention,
    SpanKind,
    captured,
    first_of,
    from_chat,
    listed,
    read_heard,
    saying,
    tool_output,
)
from evalkit.traces.messages import read_stored
from evalkit.traces.spans import Span, unflatten

_OPERATIONS: dict[str, SpanKind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("invoke_workflow", "execute_task", "execute_event_loop_cycle"), "chain"),
    **dict.fromkeys(("create_agent", "embeddings", "embedding", "retrieval", "rerank"), "aside"),
    **dict.fromkeys(("agent_handoff", "handoff", "guardrail_check", "plan"), "aside"),
    "invoke_agent": "agent",
    "execute_tool": "tool",
}
_HEARD = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "tool_arguments", "input.value", "gen_ai.tool.args"),
    *("ai.toolCall.args", "ai.toolCall.input"),
)
_RESULTS = (
    *("gen_ai.tool.call.result", "tool_response", "output.value", "gen_ai.output"),
    *("ai.toolCall.result", "ai.toolCall.output"),
)

_OWN = "gcp.vertex.agent."


class GenAi(Convention):
    def kind(self, span: Span) -> SpanKind | None:
        given = span.attributes
        operation = given.get("gen_ai.operation.name")
        if isinstance(operation, str) and operation in _OPERATIONS:
            return _OPERATIONS[operation]
        if "gen_ai.tool.name" in given:
            return "tool"
        if operation is not None:
            return "aside" if "memory" in str(operation) else "unknown"
        if "embed" in str(given.get("llm.request.type")):
            return "aside"
        if "pydantic_ai.all_messages" in given or "all_messages_events" in given:
            return "agent"
        marks = ("gen_ai.request.model", "gen_ai.output.messages", "gen_ai.completion.0.role")
        is_model = first_of(given, *marks) or any(n == "gen_ai.choice" for n, _ in span.events)
        return "model" if is_model else None

    def inputs(self, span: Span) -> list[Any]:
        if found := _messages(span, "gen_ai.input.messages"):
            return found
        told = [from_chat(fields, _HEARD[name]) for name, fields in _events(span) if name in _HEARD]
        return told or _oldest(span, "gen_ai.prompt", "user")

    def outputs(self, span: Span) -> list[Any]:
        if found := _messages(span, "gen_ai.output.messages"):
            return found
        if choices := [fields for name, fields in _events(span) if name == "gen_ai.choice"]:
            return [_choice(fields) for fields in choices]
        final = saying("assistant", span.attributes.get("final_result"))  # pydantic-ai
        return final or _oldest(span, "gen_ai.completion", "assistant")

    def tool(self, span: Span) -> tuple[ToolCall, ToolResult]:
        given, events = span.attributes, dict(span.events)
        args, value = first_of(given, *_ARGUMENTS), first_of(given, *_RESULTS)
        # Strands puts them in events.
        args = captured(
            events.get("gen_ai.tool.message", {}).get("content") if args is None else args
        )
        value = captured(events.get("gen_ai.choice", {}).get("message") if value is None else value)
        if args is None or value is None:
            entries = [
                e for way in ("input", "output") for e in _messages(span, f"gen_ai.{way}.messages")
            ]
            for part in (part for message in read_heard(entries) for part in message.parts):
                args = part.args if args is None and isinstance(part, ToolCall) else args
                value = part.content if value is None and isinstance(part, ToolResult) else value
        id = content.id_of(captured(first_of(given, "gen_ai.tool.call.id", "ai.toolCall.id")))
        name = first_of(given, "gen_ai.tool.name", "ai.toolCall.name")
        name = name or str(span.name).removeprefix("execute_tool ")
        call = ToolCall(
            id, content.text_of(name), None if args is None else content.arguments(args)
        )
        carrier = {"status": first_of(given, "gen_ai.tool.status", "tool.status") or None}
        return call, content.result(id, carrier, tool_output(value))


def _events(span: Span) -> list[tuple[str, Json]]:
    """Returns a span's events, with those that pydantic-ai keeps in an attribute."""
    kept = listed(span.attributes.get("events"), "events")
    found = span.events + [(event["event.name"], event) for event in kept]
    return [(name, _opened(fields)) for name, fields in found]


def _opened(fields: Json) -> Json:
    body = data_in(fields.get("gen_ai.event.content"))
    return fields | body if isinstance(body, dict) else fields


def _holders(span: Span, key: str) -> list[Any]:
    if span.attributes.get(key) is not None:
        return [span.attributes[key]]
    return [fields[key] for _, fields in span.events if key in fields]


def _messages(span: Span, key: str) -> list[Any]:
    return [message for value in _holders(span, key) for message in listed(value, key)]


def _choice(fields: Json) -> Json:
    message = data_in(fields.get("message"))
    is_message = isinstance(message, dict) and message.keys() <= {
        *("role", "content", "tool_calls", "function_call", "refusal", "annotations")
    }
    if not is_message:
        message = {"content": fields.get("message", fields.get("content"))}
    if "parts" in (inner := message.get("content") or ()) and isinstance(inner, dict):  # Gemini's
        return inner | {"finish_reason": fields.get("finish_reason")}
    read = from_chat({"tool_calls": fields.get("tool_calls")} | message, "assistant")
    return read | {"finish_reason": fields.get("finish_reason")}


def _oldest(span: Span, key: str, role: str) -> list[Any]:
    """Reads `gen_ai.prompt` or `gen_ai.completion`: numbered attributes, a list, or text."""
    found = unflatten(span.attributes, key)
    for value in () if found else _holders(span, key):
        data = data_in(value)
        data = data.get("messages", [data]) if isinstance(data, dict) else data
        is_list = isinstance(data, list) and all(isinstance(m, dict) and "role" in m for m in data)
        found += data if is_list else [{"content": value}]
    return [from_chat(each, role) | {"finish_reason": each.get("finish_reason")} for each in found]


class Adk(GenAi):
    def kind(self, span: Span) -> SpanKind | None:
        given = span.attributes
        if str(span.name).startswith("execute_tool (merged"):  # it repeats parallel calls
            return "aside"
        if _OWN + "tool_call_args" in given:
            return "tool"
        return "model" if _OWN + "llm_request" in given else None

    def inputs(self, span: Span) -> list[Any]:
        return _data(span, "llm_request").get("contents") or super().inputs(span)

    def outputs(self, span: Span) -> list[Any]:
        reply = _data(span, "llm_response")
        reason = reply.get("error_code") or reply.get("finish_reason")
        if not reply.get("content") and not reason:
            return super().outputs(span)
        return [{"parts": [], **reply.get("content", {}), "role": "model", "finish_reason": reason}]

    def tool(self, span: Span) -> tuple[ToolCall, ToolResult]:
        """Reads a tool's span.

        With content switched off, the arguments and response are both `{}`.
        """
        call, result = super().tool(span)
        args, response = span.attributes[_OWN + "tool_call_args"], _data(span, "tool_response")
        if response or data_in(args):
            call = ToolCall(call.id, call.name, content.arguments(args))
        if response and captured(response.get("result", "")) is not None:
            part = {"function_response": {"name": call.name, "response": response}}
            (message,) = read_stored([{"role": "user", "parts": [part]}])
            result = next(each for each in message.parts if isinstance(each, ToolResult))
        return call, result


def _data(span: Span, name: str) -> Json:
    found = listed(span.attributes.get(_OWN + name), _OWN + name)
    return found[0] if found else {}
