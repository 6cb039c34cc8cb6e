"""The AI SDK's messages: UI messages, with `parts` or `toolInvocations`, and model messages."""

from itertools import groupby
from typing import Any

from evalkit.core.wording import show
from evalkit.providers import content
from evalkit.providers.parts import (
    Json,
    Message,
    Part,
    Reasoning,
    TextPart,
    ToolCall,
    ToolResult,
    Unfinished,
    Unreadable,
    check_all,
)
from evalkit.providers.status import require_complete

_READ = ("content", "parts", "toolInvocations", "reasoning", "experimental_attachments")
_SILENT = (
    *("step-start", "file", "image", "source", "source-url", "source-document"),
    *("redacted-reasoning", "reasoning-file", "tool-approval-request", "tool-approval-response"),
)
_WAITING = ("call", "input-available", "approval-requested", "approval-responded")
_FAILED = ("error-text", "error-json", "execution-denied")


def stored(entry: Json) -> list[Message] | None:
    if not _is_own(entry):
        return None
    role = entry["role"]
    if role not in ("system", "user", "assistant", "tool"):
        raise Unreadable(f"the role {show(role)} is not one that evalkit reads")
    check_all(entry, _READ, "a message")
    said = entry.get("content")
    listed = entry.get("parts") or (said if isinstance(said, list) else [])
    parts: list[Part] = []
    for is_text, run in groupby(listed, lambda part: part["type"] == "text"):
        if is_text:
            parts += _said("".join(map(_text, run)), role)
        else:
            parts += [found for part in run for found in _read(part)]
    # Version 4 repeats the text and the calls beside the parts.
    if isinstance(said, str) and not _is_repeated(said, listed):
        parts += _said(said, role)
    if not any(isinstance(part, Reasoning) for part in parts) and entry.get("reasoning"):
        parts.insert(0, Reasoning(content.reasoning_in(entry["reasoning"])))
    ids = {part.id for part in parts if isinstance(part, ToolCall)}
    for invocation in entry.get("toolInvocations") or ():
        if invocation["toolCallId"] not in ids:
            parts += _invocation(invocation, invocation["toolName"])
    return [Message(role, parts)]


def _is_own(entry: Json) -> bool:
    if "role" not in entry:
        return False
    said, parts = entry.get("content"), entry.get("parts")
    if "toolInvocations" in entry or (isinstance(parts, list) and any("type" in p for p in parts)):
        return True
    return isinstance(said, list) and any(
        isinstance(part, dict) and str(part.get("type")).startswith(("tool-", "redacted-"))
        for part in said
    )


def _is_repeated(said: str, parts: list[Json]) -> bool:
    texts = "".join(part["text"] for part in parts if part["type"] == "text")
    if texts and "".join(said.split()) not in "".join(texts.split()):
        raise Unreadable(f"a message's content is {show(said)}, and its parts say {show(texts)}")
    return bool(texts)


def _said(text: str, role: str) -> list[Part]:
    return content.read_text(text) if role == "assistant" else [TextPart(text)]


def _text(part: Json) -> str:
    check_all(part, ("text", "state"), "a text part")
    if part.get("state") == "streaming":
        raise Unfinished(f"the message was stored while it was streaming: {show(part['text'])}")
    return content.text_of(part["text"])


def _read(part: Json) -> list[Part]:
    kind = part["type"]
    if kind == "reasoning":
        return [Reasoning(content.reasoning_in(part))]
    if kind == "tool-invocation" and "toolInvocation" in part:
        return _invocation(part["toolInvocation"], part["toolInvocation"]["toolName"])
    if kind == "dynamic-tool":
        return _invocation(part, part["toolName"])
    if kind.startswith("tool-") and "state" in part:
        return _invocation(part, kind.removeprefix("tool-"))
    if kind == "tool-call":
        return [_call(part, part["toolName"])]
    if kind in ("tool-result", "tool-error"):
        return [_result(part)]
    if kind in _SILENT or kind.startswith("data-"):
        return []
    raise Unreadable(f"a part of the type {show(kind)} is not one that evalkit reads")


def _call(part: Json, name: Any) -> ToolCall:
    args = content.arguments(part.get("input", part.get("args", part.get("rawInput"))))
    return ToolCall(content.id_of(part["toolCallId"]), content.text_of(name), args)


def _invocation(part: Json, name: str) -> list[Part]:
    """Reads a part that holds both a call and its outcome."""
    call = _call(part, name)
    state = part.get("state", "result" if "result" in part else "call")
    if state in ("output-error", "output-denied"):
        return [call, ToolResult(call.id, part.get("errorText"), "error")]
    if state in _WAITING or part.get("preliminary"):
        return [call]
    if state not in ("result", "output-available"):
        require_complete(state, part)
    return [call, content.result(call.id, {}, part.get("output", part.get("result")))]


def _result(part: Json) -> ToolResult:
    value: Any = part.get("output", part.get("result", part.get("error")))
    has_failed = bool(part.get("isError")) or part["type"] == "tool-error"
    kind = value.get("type") if "output" in part and isinstance(value, dict) else None
    if kind in _FAILED or (kind in ("text", "json", "content") and "value" in value):
        value, has_failed = value.get("value", value.get("reason")), kind in _FAILED
    return content.result(part["toolCallId"], {"error": has_failed}, value, part.get("toolName"))
