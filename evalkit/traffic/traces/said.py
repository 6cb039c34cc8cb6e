"""The messages that spans carry, some of whose content may not have been captured."""

import re
from contextlib import suppress
from typing import Any

from evalkit.model.wording import as_text, show
from evalkit.syntax.json_data import decode
from evalkit.traffic import content, endings
from evalkit.traffic.messages import read_stored
from evalkit.traffic.parts import (
    Call,
    Elsewhere,
    Json,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    TrafficError,
    Unreadable,
    expecting,
)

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


def captured(value: Any) -> Any:
    """None, where the instrumentation wrote a stand-in."""
    return None if isinstance(value, str) and _HIDDEN.fullmatch(value) else value


def listed(value: Any, name: str) -> list[Any]:
    """An attribute that holds a list, as data or as JSON."""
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
    """What a model was sent. It only repeats calls, so a message in another form hides none."""
    messages = []
    for entry in entries:
        try:
            messages += read_said([entry])
        except TrafficError:
            if isinstance(entry, dict) and entry.get("role") == "user":
                messages.append(Message("user", [NOT_CAPTURED]))
    return messages


def from_chat(message: Json, role: str) -> Json:
    """A message with `content` and `tool_calls`, as one with the conventions' `parts`."""
    said, role = message.get("content"), message.get("role") or role
    if id := role == "tool" and (message.get("tool_call_id") or message.get("id")):
        return {"role": role, "parts": [{"type": "tool_call_response", "id": id, "response": said}]}
    if _are_blocks(blocks := endings.data_in(said)):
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
    """Content that was written as JSON, and not an answer that is itself a JSON list."""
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
        return content.read_text(text, may_stay_open=True) if role == "assistant" else [Text(text)]
    if kind in ("reasoning", "thinking", "reasoningContent"):
        return [Reasoning(content.reasoning_in(part))]
    if kind in ("tool_call", "server_tool_call", "toolUse"):
        call = part.get(kind, {}) | part
        args = captured(call.get("arguments", call.get("input", call.get("args", part.get(kind)))))
        id, name = content.id_of(call.get("id") or call.get("toolUseId")), call["name"]
        return [Call(id, content.text_of(name), None if args is None else content.arguments(args))]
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
    """Without Bedrock's blocks around it."""
    blocks = endings.data_in(value)
    with suppress(TypeError, AttributeError):
        if isinstance(blocks, list) and blocks and all(b.keys() == {"text"} for b in blocks):
            return "".join(block["text"] for block in blocks)
        if isinstance(blocks, list) and len(blocks) == 1 and blocks[0].keys() == {"json"}:
            return blocks[0]["json"]
    return value
