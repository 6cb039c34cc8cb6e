"""LangChain's messages: from `dumpd`, `messages_to_dict` or `model_dump`, or as (role, text)."""

from typing import Any

from evalkit.core.wording import show
from evalkit.providers import content
from evalkit.providers.openai_responses import Responses
from evalkit.providers.parts import Json, Message, Part, ToolCall, Unreadable, check_all
from evalkit.providers.status import require_finished

_ROLES = {
    "human": "user",
    "ai": "assistant",
    **{role: role for role in ("user", "assistant", "system", "developer", "tool", "function")},
}
_TYPES = ("human", "ai", "system", "tool", "function", "chat", "generic", "remove")
_CALL_KEYS = ("tool_calls", "invalid_tool_calls", "tool_call_chunks")
_CALL_BLOCKS = ("tool_call", "invalid_tool_call", "tool_call_chunk", "server_tool_call")
_READ = (
    *("content", "additional_kwargs", "response_metadata", "usage_metadata", "chunk_position"),
    *("lc_kwargs", "lc_namespace", *_CALL_KEYS),
)
_EXTRAS = ("refusal", "audio", "function_call", *content.REASONING_KEYS)


def stored(entry: Any) -> list[Message] | None:
    if (found := _opened(entry)) is None:
        return None
    kind, fields = found
    if kind == "remove":
        raise Unreadable("a RemoveMessage is an edit to a conversation; store the state after it")
    role = _ROLES.get(fields["role"] if kind in ("chat", "generic") else kind)
    if role is None:
        raise Unreadable(f"the role {show(fields.get('role', kind))} is not one that evalkit reads")
    if role == "assistant":
        return _assistant(fields)
    said = fields["content"]
    if role == "user" and isinstance(said, list):
        said = [block for block in said if _type_of(block) not in ("text-plain", "media")]
    return content.read_message(fields | {"role": role, "content": said})


def _opened(entry: Any) -> tuple[str, Json] | None:
    """Returns the kind of a LangChain message and its fields, or None if it is not one."""
    if isinstance(entry, list):
        is_pair = len(entry) == 2 and isinstance(entry[0], str) and entry[0] in _ROLES
        return (entry[0], {"content": entry[1]}) if is_pair else None
    if isinstance(fields := entry.get("kwargs"), dict):
        return _kind(fields.get("type") or entry["id"][-1]), fields
    kind = _kind(entry.get("type"))
    if kind in _TYPES and isinstance(entry.get("data"), dict):
        return kind, entry["data"]
    if "content" not in entry:
        return None
    if kind in _TYPES and ("role" not in entry or kind in ("human", "ai", "chat", "generic")):
        return kind, entry
    role = entry.get("role")
    if role in ("human", "ai") or (role == "assistant" and _has_own_calls(entry)):
        return role, entry
    return None


def _kind(name: Any) -> str:
    return str(name).removesuffix("Chunk").removesuffix("Message").lower()


def _type_of(block: Any) -> str:
    return str(block.get("type", "text")) if isinstance(block, dict) else "text"


def _has_own_calls(entry: Json) -> bool:
    return any("args" in call and "name" in call for call in entry.get("tool_calls") or ())


def _assistant(fields: Json) -> list[Message]:
    """Reads an AI message, where one call may stand in `tool_calls`, the content and the kwargs."""
    check_all(fields, _READ, "an AI message")
    extras, said = fields.get("additional_kwargs") or {}, fields["content"]
    require_finished(fields.get("response_metadata") or {}, said)
    listed = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    listed = listed or fields.get("tool_call_chunks") or extras.get("tool_calls") or []
    calls = [_call(call) for call in listed]
    ids = {call.id for call in calls}
    blocks, others = [], []
    for block in [*(said if isinstance(said, list) else [said]), *extras.get("tool_outputs", ())]:
        block = block["value"] if _type_of(block) == "non_standard" else block
        kind = _type_of(block)
        if kind.endswith(("_call", "tool_use", "_chunk")) and _id_in(block) in ids:
            continue
        if (parts := _tool_parts(kind, block)) is not None:
            others += parts
        elif isinstance(block, dict):
            blocks.append({key: value for key, value in block.items() if key != "extras"})
        elif block is not None:
            blocks.append(block)
    message = {key: extras[key] for key in _EXTRAS if key in extras}
    if calls:
        message.pop("function_call", None)
    (read,) = content.read_message(message | {"role": "assistant", "content": blocks})
    return [Message("assistant", [*read.parts, *others, *calls])]


def _id_in(block: Json) -> str | None:
    return content.id_of(block.get("call_id") or block.get("id"))


def _call(call: Json) -> ToolCall:
    details = call.get("function") or call
    check_all(details, ("args", "arguments", "error", "extras"), "a tool call")
    args = content.arguments(details.get("args", details.get("arguments")))
    return ToolCall(content.id_of(call.get("id")), content.text_of(details["name"]), args)


def _tool_parts(kind: str, block: Json) -> list[Part] | None:
    if kind in _CALL_BLOCKS:
        return [_call(block)]
    if kind == "server_tool_result":
        return [content.result(block["tool_call_id"], block, block.get("output"))]
    if kind.endswith("_call") or kind.startswith(("mcp_list", "mcp_approval")):
        return [part for message in Responses().stored(block) or () for part in message.parts]
    return None
