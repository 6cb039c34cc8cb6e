"""A message with a role. Logs mix the three APIs' keys and blocks, so one reader takes them all."""

from typing import Any

from evalkit.model.wording import show
from evalkit.syntax.json_data import decode
from evalkit.traffic import endings, keys, thinking
from evalkit.traffic.parts import (
    Call,
    Elsewhere,
    Json,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
    Unfinished,
    Unreadable,
)

REASONING_KEYS = (
    *("reasoning_content", "reasoning", "reasoning_text", "thinking"),
    *("reasoning_details", "thinking_blocks"),
)
_SAID_KEYS = ("content", "refusal", "audio", "tool_calls", "function_call")
_ASSISTANT_KEYS = (*_SAID_KEYS, *REASONING_KEYS, *endings.REASON_KEYS, "status", "images")
_TEXTS = ("text", "output_text", "input_text")
_THOUGHTS = ("thinking", "reasoning", "reasoning_text", "summary_text")
_AUDIO = ("audio", "output_audio", "input_audio", "audio_url")
_SILENT = (
    *("redacted_thinking", "compaction", "fallback", "container_upload", "mcp_tool_listing"),
    *("tool_addition", "tool_removal", "document", "search_result", "computer_screenshot"),
    *("image", "image_url", "image_file", "input_image", "output_image", "file", "input_file"),
    *("video", "video_url", "input_video", "document_url"),
)


def read_message(message: Json) -> list[Message]:
    role = message["role"]
    if role == "assistant":
        return [_assistant(message)]
    if role not in ("user", "system", "developer", "tool", "function"):
        raise Unreadable(f"the role {show(role)} is not one that evalkit reads")
    keys.check_envelope(message, ("content",), f"a {role} message")
    if role in ("tool", "function"):
        name = message.get("name") or message.get("tool_name")
        found = result(message.get("tool_call_id"), message, message.get("content"), name)
        return [Message("tool", [found])]
    blocks = _blocks(message["content"])
    parts = _read_blocks(blocks)
    if role != "user":
        return [Message("system", parts)]
    results: list[Part] = [part for part in parts if isinstance(part, Result)]
    rest: list[Part] = [part for part in parts if isinstance(part, Text | Call)]
    messages = [Message("tool", results)] if results else []
    return [*messages, Message("user", rest)] if len(blocks) > len(results) else messages


def result(call_id: Any, carrier: Json, content: Any, name: str | None = None) -> Result:
    if isinstance(content, list) and content and all(map(_is_text_block, content)):
        content = "".join(block["text"] for block in content)
    return Result(id_of(call_id), content, endings.status_of(carrier, content), name)


def id_of(value: Any) -> str | None:
    return None if value in (None, "") else str(value)


def arguments(written: Any) -> Any:
    """Parsed if they are JSON, and otherwise as they were written."""
    if written in (None, ""):
        return {}
    try:
        parsed = decode(written) if isinstance(written, str) else written
    except ValueError:
        return written
    return {} if parsed is None else parsed


def text_of(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def reasoning_in(value: Any) -> str:
    """Servers write it as text, as a block, or as a list of blocks."""
    if isinstance(value, dict):
        found = (value.get(key) for key in ("thinking", "text", "reasoning", "content", "summary"))
        return next(filter(None, map(reasoning_in, found)), "")
    if isinstance(value, list):
        return "".join(map(reasoning_in, value))
    return value if isinstance(value, str) else ""


def thought_in(message: Json) -> str:
    """Servers that have several of these keys say the same under each."""
    for key in REASONING_KEYS:
        if key in message and (thought := reasoning_in(message[key])):
            return thought
    return ""


def _assistant(message: Json) -> Message:
    endings.require_finished(message, message.get("content"))
    keys.check_all(message, _ASSISTANT_KEYS, "an assistant message")
    if not any(key in message for key in _SAID_KEYS):
        raise KeyError("content")
    thought = thought_in(message)
    parts: list[Part] = [Reasoning(thought)] if thought else []
    parts += _read_blocks(_blocks(message.get("content")))
    parts += _read_blocks(_blocks(message.get("refusal")))
    if audio := message.get("audio"):
        spoken = _spoken(audio)
        if spoken not in parts and (isinstance(spoken, Text) or not message.get("content")):
            parts.append(spoken)
    parts += map(_tool_call, message.get("tool_calls") or ())
    if legacy := message.get("function_call"):
        parts.append(_tool_call({"function": legacy}))
    if all(isinstance(part, Reasoning) for part in parts):
        parts.append(Text(""))  # silence is an answer too
    return Message("assistant", _without_think_tags(parts))


def _tool_call(call: Json) -> Call:
    keys.check_all(call, ("function", "custom"), "a tool call")
    details = call.get("function") or call["custom"]
    keys.check_all(details, ("arguments", "input"), "a tool call")
    args = arguments(details.get("arguments", details.get("input")))
    name = text_of(details["name"])
    return Call(id_of(call.get("id")), name, args, is_free_text=not call.get("function"))


def _blocks(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in listed]


def _read_blocks(blocks: list[Json]) -> list[Part]:
    """Citations cut one sentence into several blocks, so adjacent texts join unbroken."""
    parts: list[Part] = []
    run: list[str] = []
    for part in [*map(_block, blocks), None]:
        if isinstance(part, Text):
            run.append(part.text)
            continue
        if run:
            parts.append(Text("".join(run)))
            run = []
        if part:
            parts.append(part)
    return parts


def _block(block: Json) -> Part | None:
    kind = block.get("type", "text")
    if kind in _TEXTS or kind == "refusal":
        key = "refusal" if kind == "refusal" else "text"
        keys.check_all(block, (key,), "a text block")
        return Text(text_of(block[key]))
    if kind in _THOUGHTS:
        return Reasoning(reasoning_in(block))
    if kind in _AUDIO:
        return _spoken(block)
    if kind.endswith("tool_use"):
        keys.check_all(block, ("input", "server_name", "toolset_name"), f"a {kind} block")
        args = {} if block.get("input") is None else block["input"]
        return Call(id_of(block.get("id")), text_of(block["name"]), args, kind != "tool_use")
    if kind.endswith("tool_result"):
        return result(block["tool_use_id"], block, block.get("content"))
    if kind not in _SILENT:
        raise Unreadable(f"a block of the type {show(kind)} is not one that evalkit reads")
    return None


def _spoken(audio: Json) -> Text | Elsewhere:
    inner = audio.get("audio")
    transcript = (inner if isinstance(inner, dict) else audio).get("transcript")
    return Text(text_of(transcript)) if transcript else Elsewhere("audio with no transcript")


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and "type" in block and isinstance(block.get("text"), str)


def _without_think_tags(parts: list[Part]) -> list[Part]:
    found: list[Part] = []
    for part in parts:
        if isinstance(part, Text):
            found += read_text(part.text, may_stay_open=any(isinstance(p, Call) for p in parts))
        else:
            found.append(part)
    return found


def read_text(text: str, *, may_stay_open: bool = False) -> list[Part]:
    """A model's raw text. One that goes on to call a tool may leave its <think> open."""
    said, thoughts, is_open = thinking.split(text)
    if is_open and not may_stay_open:
        raise Unfinished(f"the reply was cut off inside its <think> tag: {show(text)}")
    return [*map(Reasoning, thoughts), Text(said)]
