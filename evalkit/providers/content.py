"""Reads a message that has a role.

Logs mix the APIs' keys and blocks, so one reader takes them all.
"""

import re
from typing import Any

from evalkit.core.wording import show
from evalkit.providers.parts import (
    Elsewhere,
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
    check_envelope,
)
from evalkit.providers.status import REASON_KEYS, require_finished, status_of
from evalkit.syntax.json_data import DuplicateKey, decode, load_unique

_OPEN, _CLOSE = "<think>", "</think>"
# A tag in a code span or a fence is one that the reply talks about.
_TAG_OR_CODE = re.compile(r"(</?think>)|```.*?```|`[^`\n]*+`", re.DOTALL)

REASONING_KEYS = (
    *("reasoning_content", "reasoning", "reasoning_text", "thinking"),
    *("reasoning_details", "thinking_blocks"),
)
_SAID_KEYS = ("content", "refusal", "audio", "tool_calls", "function_call")
_ASSISTANT_KEYS = (*_SAID_KEYS, *REASONING_KEYS, *REASON_KEYS, "status", "images")
_TEXT_BLOCKS = ("text", "output_text", "input_text")
_THOUGHTS = ("thinking", "reasoning", "reasoning_text", "summary_text")
_AUDIO = ("audio", "output_audio", "input_audio", "audio_url")
_SILENT = (
    *("redacted_thinking", "compaction", "fallback", "container_upload", "mcp_tool_listing"),
    *("tool_addition", "tool_removal", "document", "search_result", "computer_screenshot"),
    *("image", "image_url", "image_file", "input_image", "output_image", "file", "input_file"),
    *("video", "video_url", "input_video", "document_url"),
)


def split_thinking(text: str) -> tuple[str, list[str], bool]:
    """Returns the reply, the passages of reasoning, and whether the last was left open."""
    if (_OPEN not in text and _CLOSE not in text) or _is_json_text(text):
        return text, [], False
    said: list[str] = []
    thoughts: list[str] = []
    is_open = False
    start = position = 0
    last_close = text.rfind(_CLOSE)
    while found := _TAG_OR_CODE.search(text, position):
        position = found.end()
        if found[1] == _CLOSE and not thoughts:  # the chat template opened it
            thoughts.append(text[: found.start()])
        elif found[1] == _OPEN and position <= last_close:
            end = text.index(_CLOSE, position)
            said.append(text[start : found.start()])
            thoughts.append(text[position:end])
            position = end + len(_CLOSE)
        elif found[1] == _OPEN and _begins_line(text, start, found.start()):
            said.append(text[start : found.start()])
            thoughts.append(text[position:])
            position, is_open = len(text), True
        else:
            continue
        start = position
        if len(thoughts) == 1 and _is_json_text(text[start:]):
            break
    reply = "".join([*said, text[start:]])
    return reply.strip() if thoughts else reply, [each.strip() for each in thoughts], is_open


def _begins_line(text: str, start: int, at: int) -> bool:
    while at > start and text[at - 1] in " \t":
        at -= 1
    return at == start or text[at - 1] == "\n"


def _is_json_text(text: str) -> bool:
    try:
        load_unique(text, strict=False)
    except DuplicateKey:
        return True
    except (ValueError, RecursionError):
        return False
    return True


def read_message(message: Json) -> list[Message]:
    role = message["role"]
    if role == "assistant":
        return [_assistant(message)]
    if role not in ("user", "system", "developer", "tool", "function"):
        raise Unreadable(f"the role {show(role)} is not one that evalkit reads")
    check_envelope(message, ("content",), f"a {role} message")
    if role in ("tool", "function"):
        name = message.get("name") or message.get("tool_name")
        found = result(message.get("tool_call_id"), message, message.get("content"), name)
        return [Message("tool", [found])]
    blocks = _blocks(message["content"])
    parts = _read_blocks(blocks)
    if role != "user":
        return [Message("system", parts)]
    results: list[Part] = [part for part in parts if isinstance(part, ToolResult)]
    rest: list[Part] = [part for part in parts if isinstance(part, TextPart | ToolCall)]
    messages = [Message("tool", results)] if results else []
    return [*messages, Message("user", rest)] if len(blocks) > len(results) else messages


def result(call_id: Any, carrier: Json, content: Any, name: str | None = None) -> ToolResult:
    if isinstance(content, list) and content and all(map(_is_text_block, content)):
        content = "".join(block["text"] for block in content)
    return ToolResult(id_of(call_id), content, status_of(carrier, content), name)


def id_of(value: Any) -> str | None:
    return None if value in (None, "") else str(value)


def arguments(written: Any) -> Any:
    """Returns a call's arguments: parsed if they are JSON, and otherwise as they were written."""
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
    """Returns the text of reasoning, which servers write as text, a block or a list of blocks."""
    if isinstance(value, dict):
        found = (value.get(key) for key in ("thinking", "text", "reasoning", "content", "summary"))
        return next(filter(None, map(reasoning_in, found)), "")
    if isinstance(value, list):
        return "".join(map(reasoning_in, value))
    return value if isinstance(value, str) else ""


def thought_in(message: Json) -> str:
    """Returns a message's reasoning. Servers that have several keys for it say the same in each."""
    for key in REASONING_KEYS:
        if key in message and (thought := reasoning_in(message[key])):
            return thought
    return ""


def _assistant(message: Json) -> Message:
    require_finished(message, message.get("content"))
    check_all(message, _ASSISTANT_KEYS, "an assistant message")
    if not any(key in message for key in _SAID_KEYS):
        raise KeyError("content")
    thought = thought_in(message)
    parts: list[Part] = [Reasoning(thought)] if thought else []
    parts += _read_blocks(_blocks(message.get("content")))
    parts += _read_blocks(_blocks(message.get("refusal")))
    if audio := message.get("audio"):
        spoken = _spoken(audio)
        if spoken not in parts and (isinstance(spoken, TextPart) or not message.get("content")):
            parts.append(spoken)
    parts += map(_tool_call, message.get("tool_calls") or ())
    if legacy := message.get("function_call"):
        parts.append(_tool_call({"function": legacy}))
    if all(isinstance(part, Reasoning) for part in parts):
        parts.append(TextPart(""))  # silence is an answer too
    return Message("assistant", _without_think_tags(parts))


def _tool_call(call: Json) -> ToolCall:
    check_all(call, ("function", "custom"), "a tool call")
    details = call.get("function") or call["custom"]
    check_all(details, ("arguments", "input"), "a tool call")
    args = arguments(details.get("arguments", details.get("input")))
    name = text_of(details["name"])
    return ToolCall(id_of(call.get("id")), name, args, is_free_text=not call.get("function"))


def _blocks(content: Any) -> list[Json]:
    listed = content if isinstance(content, list) else [] if content is None else [content]
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in listed]


def _read_blocks(blocks: list[Json]) -> list[Part]:
    """Reads blocks, and joins adjacent texts, since citations cut a sentence into several."""
    parts: list[Part] = []
    run: list[str] = []
    for part in [*map(_block, blocks), None]:
        if isinstance(part, TextPart):
            run.append(part.text)
            continue
        if run:
            parts.append(TextPart("".join(run)))
            run = []
        if part:
            parts.append(part)
    return parts


def _block(block: Json) -> Part | None:
    kind = block.get("type", "text")
    if kind in _TEXT_BLOCKS or kind == "refusal":
        key = "refusal" if kind == "refusal" else "text"
        check_all(block, (key,), "a text block")
        return TextPart(text_of(block[key]))
    if kind in _THOUGHTS:
        return Reasoning(reasoning_in(block))
    if kind in _AUDIO:
        return _spoken(block)
    if kind.endswith("tool_use"):
        check_all(block, ("input", "server_name", "toolset_name"), f"a {kind} block")
        args = {} if block.get("input") is None else block["input"]
        id, server = id_of(block.get("id")), block.get("server_name") or block.get("toolset_name")
        return ToolCall(id, text_of(block["name"]), args, kind != "tool_use", server=server)
    if kind.endswith("tool_result"):
        return result(block["tool_use_id"], block, block.get("content"))
    if kind not in _SILENT:
        raise Unreadable(f"a block of the type {show(kind)} is not one that evalkit reads")
    return None


def _spoken(audio: Json) -> TextPart | Elsewhere:
    inner = audio.get("audio")
    transcript = (inner if isinstance(inner, dict) else audio).get("transcript")
    return TextPart(text_of(transcript)) if transcript else Elsewhere("audio with no transcript")


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and "type" in block and isinstance(block.get("text"), str)


def _without_think_tags(parts: list[Part]) -> list[Part]:
    found: list[Part] = []
    for part in parts:
        if isinstance(part, TextPart):
            found += read_text(part.text, may_stay_open=any(isinstance(p, ToolCall) for p in parts))
        else:
            found.append(part)
    return found


def read_text(text: str, *, may_stay_open: bool = False) -> list[Part]:
    """Separates a model's text from its <think> passages. Before a call, one may be left open."""
    said, thoughts, is_open = split_thinking(text)
    if is_open and not may_stay_open:
        raise Unfinished(f"the reply was cut off inside its <think> tag: {show(text)}")
    return [*map(Reasoning, thoughts), TextPart(said)]
