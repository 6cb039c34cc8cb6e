"""Google's ADK, which writes Gemini's requests and replies into attributes of its own."""

from typing import Any

from evalkit.traffic import content, endings
from evalkit.traffic.messages import read_stored
from evalkit.traffic.parts import Call, Json, Result
from evalkit.traffic.traces.convention import Kind
from evalkit.traffic.traces.genai import GenAi
from evalkit.traffic.traces.said import captured, listed
from evalkit.traffic.traces.spans import Span

_OWN = "gcp.vertex.agent."


class Adk(GenAi):
    def kind(self, span: Span) -> Kind | None:
        given = span.attributes
        if str(span.name).startswith("execute_tool (merged"):  # it repeats parallel calls
            return "aside"
        if _OWN + "tool_call_args" in given:
            return "tool"
        return "model" if _OWN + "llm_request" in given else None

    def inputs(self, span: Span) -> list[Any]:
        return _data(span, "llm_request").get("contents") or super().inputs(span)

    def outputs(self, span: Span) -> list[Any]:
        reply = _data(span, "llm_response")
        reason = reply.get("error_code") or reply.get("finish_reason")
        if not reply.get("content") and not reason:
            return super().outputs(span)
        return [{"parts": [], **reply.get("content", {}), "role": "model", "finish_reason": reason}]

    def tool(self, span: Span) -> tuple[Call, Result]:
        """With content switched off, the arguments and the response are both `{}`."""
        call, result = super().tool(span)
        args, response = span.attributes[_OWN + "tool_call_args"], _data(span, "tool_response")
        if response or endings.data_in(args):
            call = Call(call.id, call.name, content.arguments(args))
        if response and captured(response.get("result", "")) is not None:
            part = {"function_response": {"name": call.name, "response": response}}
            (message,) = read_stored([{"role": "user", "parts": [part]}])
            result = next(each for each in message.parts if isinstance(each, Result))
        return call, result


def _data(span: Span, name: str) -> Json:
    found = listed(span.attributes.get(_OWN + name), _OWN + name)
    return found[0] if found else {}
