"""Answers as Google's Gemini API does."""

import json
from collections.abc import Iterator
from typing import Any

from evalkit.model.script import Answer
from evalkit.traffic.parts import Json
from evalkit.traffic.writing.base import Schemas, Writer, halves

_USAGE = {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0}


class GeminiWriter(Writer):
    sends_raw = False

    @property
    def is_streamed(self) -> bool:
        return ":streamGenerateContent" in self.path

    def tools(self) -> Schemas:
        return {
            tool["name"]: _schema(tool, "parametersJsonSchema", "parameters") or {}
            for group in self.request.get("tools") or ()
            for tool in _get(group, "functionDeclarations") or ()
        }

    def output_schema(self) -> Any:
        settings = _get(self.request, "generationConfig") or {}
        if _get(settings, "responseMimeType") != "application/json":
            return None
        return _schema(settings, "responseJsonSchema", "responseSchema") or {}

    def forced_tools(self) -> list[str]:
        choice = _get(_get(self.request, "toolConfig") or {}, "functionCallingConfig") or {}
        is_forced = choice.get("mode") == "ANY"
        return list(_get(choice, "allowedFunctionNames") or self.tools()) if is_forced else []

    def whole(self, answer: Answer) -> Json:
        parts: list[Json] = [{"text": answer.say}] if answer.say or not answer.calls else []
        parts += [{"functionCall": {"name": call.name, "args": call.args}} for call in answer.calls]
        if any(call.raw is not None for call in answer.calls):
            return self._body([], "MALFORMED_FUNCTION_CALL")
        return self._body(parts, "MAX_TOKENS" if answer.cut else "STOP")

    def events(self, answer: Answer) -> Iterator[Json]:
        *first, last = halves(answer.say) or [""]
        yield from (self._body([{"text": piece}], None) for piece in first)
        yield self.whole(Answer(last, answer.calls, cut=answer.cut))

    def stream(self, answer: Answer) -> tuple[str, list[bytes]]:
        if "alt=sse" in self.path:
            return super().stream(answer)
        return "application/json", [json.dumps(list(self.events(answer))).encode()]

    def error(self, status: int, message: str) -> Json:
        name = "RESOURCE_EXHAUSTED" if status == 429 else "INTERNAL"
        return {"error": {"code": status, "message": message, "status": name}}

    def _body(self, parts: list[Json], reason: str | None) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        return {
            "candidates": [candidate | ({"finishReason": reason} if reason else {})],
            "usageMetadata": _USAGE,
            "modelVersion": self.path.rpartition("/")[2].partition(":")[0],
            "responseId": self.call_id("resp", 0),
        }


def _get(data: Json, key: str) -> Any:
    """The API takes each key in camel case and in snake case."""
    snake = "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in key)
    return data.get(key, data.get(snake))


def _schema(data: Json, standard: str, own: str) -> Any:
    return _get(data, standard) or _with_standard_types(_get(data, own))


def _with_standard_types(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_standard_types(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: item.lower() if key == "type" and isinstance(item, str) else _with_standard_types(item)
        for key, item in schema.items()
    }
