"""Every type that the official SDKs know is read, or knowingly passed over or refused."""

import types
import typing

import pytest

from evalkit.core.errors import AgentError
from evalkit.providers.parts import Elsewhere, Reasoning, TextPart, ToolCall, ToolResult, Unreadable
from evalkit.providers.registry import CHAT, MESSAGES, RESPONSES
from evalkit.providers.streams import StreamedReply, read_reply
from evalkit.traces.messages import read_stored

pytestmark = pytest.mark.slow

PASSED_OVER = {
    *("additional_tools", "compaction", "compaction_trigger", "configuration_update"),
    *("current_time_reminder", "mcp_list_tools", "reasoning_deadline", "redacted_thinking"),
    *("container_upload", "fallback", "mcp_tool_listing", "tool_addition", "tool_removal"),
    *("document", "image", "search_result"),
}


def members(union):
    origin, args = typing.get_origin(union), typing.get_args(union)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return members(args[0])
    if origin in (typing.Union, types.UnionType):
        return [member for arg in args for member in members(arg)]
    return [] if union is type(None) else [union]


def fields(shape):
    if hasattr(shape, "model_fields"):
        return {f.alias or name: f.annotation for name, f in shape.model_fields.items()}
    return typing.get_type_hints(shape)


def sample(annotation, depth=0):
    """A value of that type, with every field filled in."""
    shape = members(annotation)[0]
    if typing.get_origin(shape) is typing.Literal:
        words = typing.get_args(shape)
        return next((word for word in ("completed", "assistant") if word in words), words[0])
    if typing.get_origin(shape) is list:
        return [sample(typing.get_args(shape)[0], depth + 1)] if depth < 2 else []
    if (hasattr(shape, "model_fields") or hasattr(shape, "__total__")) and depth < 4:
        return {name: sample(kind, depth + 1) for name, kind in fields(shape).items()}
    return {str: "x", int: 0, bool: False}.get(shape, {})


def samples(*unions):
    found = [sample(member) for union in unions for member in members(union)]
    assert found
    return found


def expected(kind):
    if kind in PASSED_OVER:
        return None
    if kind.endswith(("_output", "tool_result", "_response")):
        return ToolResult
    if kind.endswith(("_call", "tool_use", "_request", "program")):
        return ToolCall
    known = {"reasoning": Reasoning, "thinking": Reasoning, "item_reference": Elsewhere}
    return (known | {"message": TextPart, "text": TextPart})[kind]


def first_part(entry):
    parts = [part for message in read_stored([entry]) for part in message.parts]
    return next((type(part) for part in parts if part != TextPart("")), None)


def test_responses_items():
    from openai.types import responses

    unions = responses.ResponseOutputItem, responses.ResponseInputItem, responses.ResponseItem
    for item in samples(*unions):
        assert first_part(item) is expected(item["type"]), item


def test_anthropic_blocks():
    from anthropic.types import ContentBlock, ContentBlockParam, beta

    unions = ContentBlock, ContentBlockParam, beta.BetaContentBlock, beta.BetaContentBlockParam
    for block in samples(*unions):
        assert first_part({"role": "assistant", "content": [block]}) is expected(block["type"])


def test_responses_events():
    from openai.types.responses import ResponseStreamEvent

    left = [e["type"] for e in samples(ResponseStreamEvent) if not StreamedReply(RESPONSES).add(e)]
    assert left == ["error"]  # which the framing reports


def test_anthropic_events_and_deltas():
    from anthropic.types import RawContentBlockDelta, RawMessageStreamEvent, beta

    deltas = samples(RawContentBlockDelta, beta.BetaRawContentBlockDelta)
    wrapped = [{"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas]
    for event in [*samples(RawMessageStreamEvent, beta.BetaRawMessageStreamEvent), *wrapped]:
        stream = StreamedReply(MESSAGES)
        if event["type"] != "message_start":
            stream.add({"type": "content_block_start", "index": 0, "content_block": {}})
        assert stream.add(event), event
    with pytest.raises(Unreadable, match="new_delta"):
        stream.add({"type": "content_block_delta", "index": 0, "delta": {"type": "new_delta"}})


def test_chat_messages_and_chunks():
    from openai.types import chat

    replies = [
        read_reply(CHAT, sample(chat.ChatCompletion) | {"choices": [{"message": message}]})
        for message in samples(chat.ChatCompletionMessage)
    ]
    stream = StreamedReply(CHAT)
    stream.add({"choices": [{"delta": sample(chat.chat_completion_chunk.ChoiceDelta)}]})
    for reply in [*replies, stream.reply(has_ended=True)]:
        assert (reply.text, len(reply.calls)) == ("x\nx", 2)
    for part in samples(chat.ChatCompletionContentPartParam):
        assert read_stored([{"role": "user", "content": [part]}])[0].role == "user"
    for call in samples(chat.ChatCompletionMessageToolCallUnion):
        assert first_part({"role": "assistant", "tool_calls": [call]}) is ToolCall


def test_finish_reasons():
    from anthropic.types.beta import BetaStopReason
    from openai.types.chat.chat_completion import Choice

    complete = set()
    for reason in (
        *typing.get_args(BetaStopReason),
        *typing.get_args(fields(Choice)["finish_reason"]),
    ):
        try:
            read_stored([{"role": "assistant", "content": "a", "finish_reason": reason}])
        except AgentError as error:
            assert reason in str(error)
        else:
            complete.add(reason)
    assert complete == {
        *("end_turn", "stop_sequence", "tool_use", "pause_turn", "compaction"),
        *("stop", "tool_calls", "function_call"),
    }
