"""Conventions of single products: the AI SDK, any-agent, and Langfuse's and LangSmith's steps."""

from typing import Any

from evalkit.providers import content
from evalkit.providers.parts import Json, ToolCall, ToolResult, key_with_calls
from evalkit.providers.registry import api_of_reply
from evalkit.providers.status import data_in
from evalkit.traces.conventions import SpanKind, first_of, from_chat, listed, saying
from evalkit.traces.downloads import KIND
from evalkit.traces.genai import GenAi
from evalkit.traces.openinference import OpenInference
from evalkit.traces.spans import Span

_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("generation", "llm"), "model"),
    **dict.fromkeys(
        ("embedding", "retriever", "guardrail", "evaluator", "prompt", "parser"), "aside"
    ),
    "agent": "agent",
    "tool": "tool",
}


class AiSdk(GenAi):
    def kind(self, span: Span) -> SpanKind | None:
        operation = str(span.attributes.get("ai.operationId"))
        if operation == "ai.toolCall":
            return "tool"
        if operation.startswith(("ai.generate", "ai.stream")):
            return "model" if ".do" in operation else "agent"
        return "aside" if operation.startswith(("ai.embed", "ai.rerank")) else None

    def inputs(self, span: Span) -> list[Any]:
        return _prompt(data_in(first_of(span.attributes, "ai.prompt.messages", "ai.prompt")))

    def outputs(self, span: Span) -> list[Any]:
        given = span.attributes
        text = first_of(given, "ai.response.text", "ai.response.object", "ai.result.text")
        calls = listed(first_of(given, "ai.response.toolCalls", "ai.result.toolCalls"), "toolCalls")
        return _reply(text, calls if self.kind(span) == "model" else [])


class AnyAgent(GenAi):
    def kind(self, span: Span) -> SpanKind | None:
        return "model" if span.attributes.get("gen_ai.operation.name") == "call_llm" else None

    def outputs(self, span: Span) -> list[Any]:
        output = span.attributes.get("gen_ai.output")
        calls = data_in(output)
        if _all_have(calls, "tool.name"):
            return _reply(
                None, [{"toolName": c["tool.name"], "args": c.get("tool.args")} for c in calls]
            )
        return saying("assistant", output) or super().outputs(span)


class Download(OpenInference):
    """A step from Langfuse or LangSmith, whose input and output are as the framework had them."""

    def kind(self, span: Span) -> SpanKind | None:
        if KIND not in span.attributes:
            return None
        own = _KINDS.get(span.attributes[KIND])
        output = data_in(span.attributes.get("output.value"))
        if (
            own is None
            and isinstance(output, dict)
            and "tool_call_id" in output.get("kwargs", output)
        ):
            return "tool"
        return own or super().kind(span) or GenAi().kind(span) or "chain"

    def inputs(self, span: Span) -> list[Any]:
        found = (
            _prompt(data_in(span.attributes.get("input.value")))
            if self.kind(span) == "model"
            else []
        )
        return found or super().inputs(span) or GenAi().inputs(span)

    def outputs(self, span: Span) -> list[Any]:
        if self.kind(span) != "model" or "llm.output_messages.0.message.role" in span.attributes:
            return super().outputs(span)
        value = span.attributes.get("output.value")
        data = data_in(value)
        if _all_have(data, "toolCallId"):
            return _reply(None, data)
        if _all_have(data, "role"):
            return list(data)
        if isinstance(data, dict) and not api_of_reply(data):
            if "generations" in data:
                return [
                    g.get("message") or _reply(g["text"], [])[0] for g in _flat(data["generations"])
                ]
            if isinstance(inner := data.get("message", data.get("content")), dict):
                return [inner]
            if "additional_kwargs" in data:  # LangChain's
                return [{"type": "ai"} | data]
            if "role" in data or "content" in data or key_with_calls(data):
                return [{"role": "assistant"} | data]
            return saying("assistant", value)
        return super().outputs(span) or saying("assistant", value) or GenAi().outputs(span)

    def tool(self, span: Span) -> tuple[ToolCall, ToolResult]:
        call, result = super().tool(span)
        given = span.attributes
        if (
            "langsmith.span.kind" in given
            and isinstance(call.args, dict)
            and [*call.args] == ["input"]
        ):
            call = ToolCall(call.id, call.name, call.args["input"])
        name = first_of(given, "gen_ai.tool.name", "ai.toolCall.name") or call.name
        return ToolCall(
            call.id or content.id_of(given.get("ai.toolCall.id")), name, call.args
        ), result


def _prompt(data: Any) -> list[Any]:
    """Returns the messages in what a model was given."""
    if isinstance(data, dict):
        return _prompt(first_of(data, "messages", "contents", "prompt"))
    return _flat(data) if isinstance(data, list) else saying("user", data)


def _reply(text: Any, calls: list[Json]) -> list[Any]:
    made = [
        {"id": c.get("toolCallId"), "name": c["toolName"], "args": first_of(c, "input", "args")}
        for c in calls
    ]
    if text is None and not made:
        return []
    return [from_chat({"content": text, "tool_calls": made}, "assistant")]


def _flat(items: list[Any]) -> list[Any]:
    """Opens LangChain's batch of one."""
    return items[0] if len(items) == 1 and isinstance(items[0], list) else items


def _all_have(items: Any, key: str) -> bool:
    return (
        isinstance(items, list)
        and bool(items)
        and all(isinstance(i, dict) and key in i for i in items)
    )
