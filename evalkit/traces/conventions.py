"""Defines what a tracing convention must tell of a span, and reads the messages in spans."""

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, Literal

from evalkit.core.wording import as_text, show
from evalkit.providers import content
from evalkit.providers.parts import (
    Elsewhere,
    Json,
    Message,
    Part,
    Reasoning,
    Role,
    TextPart,
    ToolCall,
    ToolResult,
    TrafficError,
    Unreadable,
    expecting,
)
from evalkit.providers.status import data_in
from evalkit.syntax.json_data import decode
from evalkit.traces.messages import read_stored
from evalkit.traces.spans import Span

SpanKind = Literal["agent", "chain", "model", "tool", "aside", "unknown"]

NOT_CAPTURED = Elsewhere("content that was not captured")
_HIDDEN = re.compile(
    r"__REDACTED__|[\[<](redacted|elided|not specified|not serializable)[\]>]", re.I
)
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_MEDIA = ("blob", "file", "uri", "binary", "image", "audio", "video", "document", "cachePoint")
_BEDROCK = ("text", "toolUse", "toolResult", "reasoningContent", *_MEDIA)
"""A chain holds other steps. An aside, such as an embedding, neither acts nor answers."""


class Convention(ABC):
    """A tracing convention. Its methods may index freely, since callers use `expecting`."""

    @abstractmethod
    def kind(self, span: Span) -> SpanKind | None:
        """Returns what kind of step a span is, or None if it is not this convention's."""

    @abstractmethod
    def inputs(self, span: Span) -> list[Any]:
        """Returns the messages that the step was given, for `read_heard`."""

    @abstractmethod
    def outputs(self, span: Span) -> list[Any]:
        """Returns the messages that the step gave back, for `read_said`."""

    @abstractmethod
    def tool(self, span: Span) -> tuple[ToolCall, ToolResult]:
        """Returns a tool span's call and result. What was not captured is None."""


def first_of(attributes: Json, *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def saying(role: str, text: Any) -> list[Json]:
    return [] if text is None else [{"role": role, "parts": [{"type": "text", "content": text}]}]


def captured(value: Any) -> Any:
    """Returns the value, or None if the instrumentation wrote a placeholder for it."""
    return None if isinstance(value, str) and _HIDDEN.fullmatch(value) else value


def listed(value: Any, name: str) -> list[Any]:
    """Reads an attribute that holds a list, as data or as JSON."""
    if captured(value) in (None, ""):
        return []
    try:
        value = decode(value) if isinstance(value, str) else value
    except ValueError:
        advice = "if it was cut, raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
        raise Unreadable(f"{name} is not JSON: {show(value)}; {advice}") from None
    return value if isinstance(value, list) else [value]


def read_said(entries: list[Any]) -> list[Message]:
    messages = []
    for entry in entries:
        with expecting("a message", entry):
            messages += _read(entry)
    return messages


def read_heard(entries: list[Any]) -> list[Message]:
    """Reads what a model was sent. It only repeats calls, so an unknown form hides none."""
    messages = []
    for entry in entries:
        try:
            messages += read_said([entry])
        except TrafficError:
            if isinstance(entry, dict) and entry.get("role") == "user":
                messages.append(Message("user", [NOT_CAPTURED]))
    return messages


def from_chat(message: Json, role: str) -> Json:
    """Turns a message with `content` and `tool_calls` into one with the conventions' `parts`."""
    said, role = message.get("content"), message.get("role") or role
    if id := role == "tool" and (message.get("tool_call_id") or message.get("id")):
        return {"role": role, "parts": [{"type": "tool_call_response", "id": id, "response": said}]}
    if _are_blocks(blocks := data_in(said)):
        said = blocks
    calls = listed(message.get("tool_calls"), "tool_calls")
    if legacy := message.get("function_call"):
        calls = [*calls, legacy]
    parts = said if isinstance(said, list) else [] if said is None and calls else [said]
    parts = [p if isinstance(p, dict) else {"type": "text", "content": p} for p in parts]
    for call in calls:
        parts.append({**call, **(call.get("function") or {}), "type": "tool_call"})
    return {"role": role, "parts": parts}


def _are_blocks(value: Any) -> bool:
    """Says whether a value is content blocks, and not an answer that is itself a JSON list."""
    if not isinstance(value, list) or not all(isinstance(block, dict) for block in value):
        return False
    kinds = ("text", "input_text", "output_text", "tool_use", "tool_result", "image_url")
    return any(
        block.get("type") in kinds or (len(block) == 1 and next(iter(block)) in _BEDROCK)
        for block in value
    )


def _read(entry: Any) -> list[Message]:
    if not isinstance(entry, dict) or "parts" not in entry:
        return read_stored([entry])
    role = _ROLES.get(str(entry.get("role")).lower())
    if role is None:
        raise Unreadable(f"the role {show(entry.get('role'))} is not one that evalkit reads")
    return [Message(role, [part for each in entry["parts"] or () for part in _parts(each, role)])]


def _parts(part: Json, role: Role) -> list[Part]:
    kind = part.get("type") or next((key for key in _BEDROCK if key in part), None)
    if kind in ("text", "refusal") and not part.get("thought"):
        text = captured(part.get("content", part.get(kind)))
        if text is None:
            return [NOT_CAPTURED]
        text = as_text(text)
        return (
            content.read_text(text, may_stay_open=True) if role == "assistant" else [TextPart(text)]
        )
    if kind in ("reasoning", "thinking", "reasoningContent"):
        return [Reasoning(content.reasoning_in(part))]
    if kind == "Microsoft.Extensions.AI.TextReasoningContent":
        return [Reasoning(part["content"].get("text") or "")]
    if kind in ("tool_call", "server_tool_call", "toolUse"):
        call = part.get(kind, {}) | part
        args = captured(call.get("arguments", call.get("input", call.get("args", part.get(kind)))))
        id, name = content.id_of(call.get("id") or call.get("toolUseId")), call["name"]
        return [
            ToolCall(id, content.text_of(name), None if args is None else content.arguments(args))
        ]
    if kind in ("tool_call_response", "server_tool_call_response", "toolResult"):
        answer = part["toolResult"] if kind == "toolResult" else part
        found = (answer[key] for key in ("response", "result", "content", kind) if key in answer)
        if (value := captured(next(found, None))) is None:
            return []
        id = answer.get("id") or answer.get("toolUseId")
        return [content.result(id, answer, tool_output(value), answer.get("name"))]
    if kind in _MEDIA or str(kind).endswith("-url"):
        return []
    # Instrumentations also pass on a provider's own parts.
    key = "content" if "type" in part else "parts"
    messages = read_stored([{"role": "user" if role == "tool" else role, key: [part]}])
    return [each for message in messages for each in message.parts]


def tool_output(value: Any) -> Any:
    """Returns a tool's output without Bedrock's blocks around it."""
    blocks = data_in(value)
    with suppress(TypeError, AttributeError):
        if isinstance(blocks, list) and blocks and all(b.keys() == {"text"} for b in blocks):
            return "".join(block["text"] for block in blocks)
        if isinstance(blocks, list) and len(blocks) == 1 and blocks[0].keys() == {"json"}:
            return blocks[0]["json"]
    return value
