"""Answers as Anthropic's Messages API does."""

from collections.abc import Iterator
from typing import Any

from evalkit.model.script import Answer
from evalkit.traffic.parts import Json
from evalkit.traffic.writing.base import Schemas, Writer, arguments_of, halves

_USAGE = {"input_tokens": 0, "output_tokens": 0}


class MessagesWriter(Writer):
    names_events = True

    def tools(self) -> Schemas:
        offered = (tool for tool in self.request.get("tools") or () if "name" in tool)
        return {tool["name"]: tool.get("input_schema") or {} for tool in offered}

    def output_schema(self) -> Any:
        wanted = (self.request.get("output_config") or {}).get("format")
        wanted = wanted or self.request.get("output_format")
        return wanted.get("schema", {}) if wanted else None

    def forced_tools(self) -> list[str]:
        choice = self.request.get("tool_choice") or {}
        if choice.get("type") == "tool":
            return [choice["name"]]
        return list(self.tools()) if choice.get("type") == "any" else []

    def whole(self, answer: Answer) -> Json:
        blocks: list[Json] = [{"type": "text", "text": answer.say}] if answer.say else []
        blocks += [
            {
                "type": "tool_use",
                "id": self.call_id("toolu", place),
                "name": call.name,
                "input": call.args if call.raw is None else call.raw,
            }
            for place, call in enumerate(answer.calls)
        ]
        reason = "max_tokens" if answer.cut else "tool_use" if answer.calls else "end_turn"
        return {
            "id": self.call_id("msg", 0),
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": blocks,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": _USAGE,
        }

    def events(self, answer: Answer) -> Iterator[Json]:
        whole = self.whole(answer)
        yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
        texts = [*filter(None, [answer.say]), *map(arguments_of, answer.calls)]
        for index, (block, text) in enumerate(zip(whole["content"], texts, strict=True)):
            is_text = block["type"] == "text"
            blank: Json = {"text": ""} if is_text else {"input": {}}
            yield {"type": "content_block_start", "index": index, "content_block": block | blank}
            kind, key = ("text_delta", "text") if is_text else ("input_json_delta", "partial_json")
            for piece in halves(text):
                delta = {"type": kind, key: piece}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": _USAGE}
        yield {"type": "message_stop"}
