"""Answers as OpenAI's Responses API does."""

from collections.abc import Iterator
from typing import Any

from evalkit.model.script import Answer
from evalkit.traffic.parts import Json
from evalkit.traffic.writing.base import Schemas, Writer, arguments_of, halves

_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


class ResponsesWriter(Writer):
    names_events = True

    def tools(self) -> Schemas:
        offered = (tool for tool in self.request.get("tools") or () if tool["type"] == "function")
        return {tool["name"]: tool.get("parameters") or {} for tool in offered}

    def output_schema(self) -> Any:
        wanted = (self.request.get("text") or {}).get("format") or {}
        return None if wanted.get("type", "text") == "text" else wanted.get("schema", {})

    def forced_tools(self) -> list[str]:
        choice = self.request.get("tool_choice")
        if isinstance(choice, dict) and choice.get("type") == "function":
            return [choice["name"]]
        return list(self.tools()) if choice == "required" else []

    def whole(self, answer: Answer) -> Json:
        status = "incomplete" if answer.cut else "completed"
        text = {"type": "output_text", "text": answer.say, "annotations": []}
        message = {"type": "message", "id": self.call_id("msg", 0), "role": "assistant"}
        output: list[Json] = (
            [message | {"content": [text]}] if answer.say or not answer.calls else []
        )
        output += [
            {
                "type": "function_call",
                "id": self.call_id("fc", place),
                "call_id": self.call_id("call", place),
                "name": call.name,
                "arguments": arguments_of(call),
            }
            for place, call in enumerate(answer.calls)
        ]
        return {
            "id": self.call_id("resp", 0),
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
            "output": [item | {"status": status} for item in output],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _USAGE,
        }

    def events(self, answer: Answer) -> Iterator[Json]:
        for number, (name, fields) in enumerate(_steps(self.whole(answer))):
            yield {"type": f"response.{name}", "sequence_number": number, **fields}


def _steps(whole: Json) -> Iterator[tuple[str, Json]]:
    begun: Json = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": whole | begun}
    yield "in_progress", {"response": whole | begun}
    for index, item in enumerate(whole["output"]):
        is_text = item["type"] == "message"
        blank: Json = {"content": []} if is_text else {"arguments": ""}
        empty = item | blank | {"status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": empty}
        place = {"item_id": item["id"], "output_index": index}
        if is_text:
            part, place = item["content"][0], place | {"content_index": 0}
            yield "content_part.added", place | {"part": part | {"text": ""}}
            for piece in halves(part["text"]):
                yield "output_text.delta", place | {"delta": piece, "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        else:
            for piece in halves(item["arguments"]):
                yield "function_call_arguments.delta", place | {"delta": piece}
            done = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", place | done
        yield "output_item.done", {"output_index": index, "item": item}
    yield whole["status"], {"response": whole}
