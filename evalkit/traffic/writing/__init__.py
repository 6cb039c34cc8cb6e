"""Renders a scripted answer in the wire format of the request, whole or streamed."""

import json
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from evalkit.model.script import Answer, Call
from evalkit.traffic.parts import Json
from evalkit.traffic.writing.anthropic import MessagesWriter
from evalkit.traffic.writing.base import Writer
from evalkit.traffic.writing.chat import ChatWriter
from evalkit.traffic.writing.gemini import GeminiWriter
from evalkit.traffic.writing.responses import ResponsesWriter

_WRITERS: dict[str, type[Writer]] = {
    "/chat/completions": ChatWriter,
    "/responses": ResponsesWriter,
    "/messages": MessagesWriter,
    ":generateContent": GeminiWriter,
    ":streamGenerateContent": GeminiWriter,
}
_OUTPUT_TOOL = "final_result"  # pydantic-ai's


class Written(NamedTuple):
    status: int
    content_type: str
    chunks: list[bytes]
    calls: int = 0


def writer_for(path: str, request: Json, serial: int) -> Writer | None:
    """None for a path that asks for no answer of a model, such as embeddings."""
    route = path.partition("?")[0].rstrip("/")
    kinds = (kind for ending, kind in _WRITERS.items() if route.endswith(ending))
    return next((kind(path, request, serial) for kind in kinds), None)


def write(writer: Writer, answer: Answer) -> Written:
    if answer.raw is not None:
        is_stream = writer.is_streamed and answer.status == 200
        kind = "text/event-stream" if is_stream else "application/json"
        return Written(answer.status, kind, [answer.raw.encode()])
    if answer.status != 200:
        body = writer.error(answer.status, answer.say or f"scripted status {answer.status}")
        return Written(answer.status, "application/json", [json.dumps(body).encode()])
    answer = _with_json_placed(writer, answer)
    is_withheld = not writer.sends_raw and any(call.raw is not None for call in answer.calls)
    calls = 0 if is_withheld else len(answer.calls)
    if writer.is_streamed:
        return Written(200, *writer.stream(answer), calls)
    return Written(200, "application/json", [json.dumps(writer.whole(answer)).encode()], calls)


def output_tools(writer: Writer) -> list[str]:
    """Those that a framework offers only to take the final answer."""
    return [name for name in writer.tools() if name.startswith(_OUTPUT_TOOL)]


def _with_json_placed(writer: Writer, answer: Answer) -> Answer:
    """Frameworks ask for structured output either as the text, or as a call to a tool."""
    if answer.json is UNSET:
        return answer
    tools = writer.tools()
    names = output_tools(writer) or writer.forced_tools()
    if writer.output_schema() is not None or not names:
        return replace(answer, say=json.dumps(answer.json, ensure_ascii=False))
    keys = set(answer.json) if isinstance(answer.json, dict) else set()

    def fit(name: str) -> int:
        return -len(keys ^ set(tools.get(name, {}).get("properties", ())))

    # Of tools that fit alike, the last: frameworks list theirs after the user's.
    return replace(answer, calls=(*answer.calls, Call(max(reversed(names), key=fit), answer.json)))
