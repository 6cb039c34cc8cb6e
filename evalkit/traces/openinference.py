"""OpenInference: numbered messages on a model's span, and a framework's own values on the rest."""

from typing import Any

from evalkit.providers import content
from evalkit.providers.parts import Json, ToolCall, ToolResult
from evalkit.providers.registry import api_of_reply
from evalkit.providers.status import data_in
from evalkit.traces.conventions import Convention, SpanKind, captured, first_of, from_chat, saying
from evalkit.traces.spans import Span, unflatten

_KINDS: dict[str, SpanKind] = {
    "LLM": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "CHAIN": "chain",
    "UNKNOWN": "chain",
    **dict.fromkeys(("RETRIEVER", "RERANKER", "EMBEDDING", "GUARDRAIL"), "aside"),
    **dict.fromkeys(("EVALUATOR", "PROMPT"), "aside"),
}
_NO_ARGUMENTS: Json = {"arguments": {}}
_CHAT_KEYS = ("role", "content", "tool_calls", "tool_call_id")
_ASKED = ("input", "task", "question", "query", "prompt", "message", "user_msg")
_ANSWERED = ("output", "final_output", "answer", "response", "raw")


class OpenInference(Convention):
    def kind(self, span: Span) -> SpanKind | None:
        kind = span.attributes.get("openinference.span.kind")
        is_handoff = str(span.name).startswith("handoff") and "tool.name" not in span.attributes
        if kind == "TOOL" and is_handoff:  # it repeats the model's call of transfer_to_...
            return "aside"
        if kind == "TOOL" and str(span.attributes.get("target")).endswith(".finish"):
            return "aside"  # BeeAI writes it after the tool's success or error
        return None if kind is None else _KINDS.get(str(kind).upper(), "unknown")

    def inputs(self, span: Span) -> list[Any]:
        numbered = _numbered(span, "llm.input_messages", "user")
        if numbered and self.kind(span) == "model":
            return numbered
        # A chain numbers only the first of its messages.
        return _value(span, "input.value", "user", _ASKED) or numbered

    def outputs(self, span: Span) -> list[Any]:
        numbered = _numbered(span, "llm.output_messages", "assistant")
        if self.kind(span) != "model":
            return _value(span, "output.value", "assistant", _ANSWERED) or numbered
        if not numbered and api_of_reply(body := data_in(span.attributes.get("output.value"))):
            return [body]
        return numbered or _value(span, "output.value", "assistant", _ANSWERED)

    def tool(self, span: Span) -> tuple[ToolCall, ToolResult]:
        given = span.attributes
        id = first_of(given, "tool.id", "tool_call.id", "gen_ai.tool.call.id")
        args, value = captured(given.get("input.value")), captured(given.get("output.value"))
        name = given.get("tool.name") or span.name
        if str(given.get("target")).startswith("tool."):  # BeeAI
            name, args = given["target"].split(".")[-2], given.get("tool.parameters")
        args = None if args is None else content.arguments(args)
        if isinstance(args, dict) and args.keys() >= {"args", "kwargs"}:  # smolagents
            names = data_in(given.get("tool.parameters"))
            names = names if isinstance(names, dict) else ()
            named = dict(zip(names, args["args"], strict=False))
            args = named | args["kwargs"] if len(named) == len(args["args"]) else args
        elif isinstance(args, dict) and args.keys() == {"kwargs"}:  # LlamaIndex
            args = args["kwargs"]
        carrier: Json = {}
        if isinstance(data := data_in(value), dict):
            message = data.get("kwargs") or data.get("data") or data
            if isinstance(message, dict) and message.keys() >= {"content", "tool_call_id"}:
                id, value, carrier = message["tool_call_id"], message["content"], message
            elif data.keys() >= {"name", "response"} and data["name"] == given.get("tool.name"):
                id, value = data.get("id", id), data["response"]  # Gemini's
        name = content.text_of(name)
        return ToolCall(content.id_of(id), name, args), content.result(id, carrier, value)


def _numbered(span: Span, key: str, role: str) -> list[Any]:
    found = []
    whole = data_in(span.attributes.get(key))
    for item in whole if isinstance(whole, list) else unflatten(span.attributes, key):
        message = _inner(item, "message")
        blocks = [_inner(block, "message_content") for block in message.get("contents", ())]
        # Empty arguments are left out, and hidden ones replaced.
        calls = [_NO_ARGUMENTS | _inner(c, "tool_call") for c in message.get("tool_calls", ())]
        if name := message.get("function_call_name"):
            calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
        blocks = [{"type": "text"} | block for block in blocks if block.get("type") != "tool_use"]
        said = blocks or message.get("content")
        found.append(from_chat(message | {"content": said, "tool_calls": calls}, role))
    return found


def _inner(item: Json, key: str) -> Json:
    """Returns the mapping under `key`, which may be nested or written as dotted names."""
    (tree,) = unflatten({f"list.0.{name}": value for name, value in item.items()}, "list")
    return dict(tree[key])


def _value(span: Span, key: str, role: str, names: tuple[str, ...]) -> list[Any]:
    """Finds the messages in a chain's input or output, which may be any state and hold none."""
    value = captured(span.attributes.get(key))
    data = data_in(value)
    if isinstance(data, dict):
        if isinstance(messages := data.get("messages"), list):
            is_user = role == "user"
            if "metrics" in data:  # Agno keeps figures and flags in each message
                messages = [{k: m[k] for k in _CHAT_KEYS if k in m} for m in messages]
            return [saying(role, m)[0] if is_user and isinstance(m, str) else m for m in messages]
        if isinstance(data.get("new_message"), dict):  # ADK
            return [{"role": "user"} | data["new_message"]]
        if isinstance(said := data.get("content"), dict) and "parts" in said:
            return [{"role": role} | said]
        if text := next((data[name] for name in names if isinstance(data.get(name), str)), None):
            return saying(role, text)
        return []
    if isinstance(data, list):
        return data if all(isinstance(each, dict) and "role" in each for each in data) else []
    is_json = span.attributes.get(key.replace("value", "mime_type")) == "application/json"
    if is_json and isinstance(data, str):
        return [] if data.startswith(("{", "[")) and data == value else saying(role, data)
    return saying(role, value)
