"""Answers as OpenAI's Chat Completions API does."""

from collections.abc import Iterator
from typing import Any

from evalkit.model.script import Answer
from evalkit.traffic.parts import Json
from evalkit.traffic.writing.base import Schemas, Writer, arguments_of, halves

_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


class ChatWriter(Writer):
    ending = b"data: [DONE]\n\n"

    def tools(self) -> Schemas:
        offered = [tool.get("function") for tool in self.request.get("tools") or ()]
        return {tool["name"]: tool.get("parameters") or {} for tool in offered if tool}

    def output_schema(self) -> Any:
        wanted = self.request.get("response_format") or {}
        if wanted.get("type", "text") == "text":
            return None
        return wanted.get("json_schema", {}).get("schema", {})

    def forced_tools(self) -> list[str]:
        choice = self.request.get("tool_choice")
        if isinstance(choice, dict) and "function" in choice:
            return [choice["function"]["name"]]
        return list(self.tools()) if choice == "required" else []

    def whole(self, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": answer.say}
        if answer.calls:
            message |= {"content": answer.say or None, "tool_calls": self._calls(answer)}
        choice = {"index": 0, "message": message, "finish_reason": _finish(answer)}
        return self._body("chat.completion", [choice]) | {"usage": _USAGE}

    def events(self, answer: Answer) -> Iterator[Json]:
        yield self._chunk({"role": "assistant", "content": ""})
        yield from (self._chunk({"content": piece}) for piece in halves(answer.say))
        for index, call in enumerate(self._calls(answer)):
            opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            yield self._chunk({"tool_calls": [opening]})
            for piece in halves(call["function"]["arguments"]):
                more = {"index": index, "function": {"arguments": piece}}
                yield self._chunk({"tool_calls": [more]})
        yield self._chunk({}, _finish(answer))
        if (self.request.get("stream_options") or {}).get("include_usage"):
            yield self._body("chat.completion.chunk", []) | {"usage": _USAGE}

    def _calls(self, answer: Answer) -> list[Json]:
        return [
            {
                "id": self.call_id("call", place),
                "type": "function",
                "function": {"name": call.name, "arguments": arguments_of(call)},
            }
            for place, call in enumerate(answer.calls)
        ]

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return self._body("chat.completion.chunk", [choice])

    def _body(self, kind: str, choices: list[Json]) -> Json:
        name = f"chatcmpl-scripted{self.serial:03}"
        return {"id": name, "object": kind, "created": 1, "model": self.model, "choices": choices}


def _finish(answer: Answer) -> str:
    return "length" if answer.cut else "tool_calls" if answer.calls else "stop"
