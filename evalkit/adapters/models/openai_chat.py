"""OpenAI's Chat Completions API, which most other model servers also speak."""

from contextlib import AbstractContextManager, suppress
from types import ModuleType
from typing import Any

from evalkit.adapters.models import core
from evalkit.adapters.models.core import Message, ModelAdapter, Step, ToolCall, ToolResult
from evalkit.adapters.models.endpoint import usable_key
from evalkit.adapters.models.tools import Function
from evalkit.syntax.json_data import decode

# Compatible servers have their own words for a whole reply, and some give none.
_FINISHED = ("stop", "tool_calls", "eos", "eos_token", "end_turn", "stop_sequence", "", None)
_CAUSES = {
    "length": "the reply was cut off by the token limit; raise max_completion_tokens or "
    "max_tokens in the adapter's params",
    "content_filter": "the provider's content filter stopped the reply",
    "function_call": "the model used params.functions; list them in a `tools` file instead",
}
# Servers that show a model's reasoning want it back beside the tool calls that it led to.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")


class OpenAIAdapter(ModelAdapter):
    package = "openai"

    def connect(self, sdk: ModuleType, **options: Any) -> Any:
        key = usable_key(self.settings.key("OPENAI_API_KEY"), "OPENAI_API_KEY", options["base_url"])
        return sdk.OpenAI(api_key=key, **options)

    def declare(self, function: Function) -> dict[str, Any]:
        return {"type": "function", "function": {**function.common, "parameters": function.schema}}

    def request(self, system: str, messages: list[Message]) -> dict[str, Any]:
        opening = [{"role": "system", "content": system}] if system else []
        return {"messages": opening + messages}

    def post(self, client: Any, body: dict[str, Any]) -> AbstractContextManager[Any]:
        # extra_body carries params that only some servers have, which the SDK would refuse.
        response: AbstractContextManager[Any] = (
            client.chat.completions.with_streaming_response.create(
                model=body["model"], messages=[], extra_body=body
            )
        )
        return response

    def read(self, reply: Any) -> Step:
        choice = reply["choices"][0]
        said = choice["message"]
        if (reason := choice.get("finish_reason")) not in _FINISHED:
            raise core.unfinished(reason, _CAUSES, said.get("content"))
        message = {"role": "assistant", "content": said.get("content") or said.get("refusal")}
        calls = [
            {"type": "function", **call, "id": call.get("id") or f"call_{number}"}
            for number, call in enumerate(said.get("tool_calls") or (), 1)
        ]
        if calls:
            message |= {key: said[key] for key in _REASONING if said.get(key) is not None}
            message["tool_calls"] = calls
        usage = core.tokens(reply.get("usage"), ("prompt_tokens",), ("completion_tokens",))
        echo = [message] if calls or message["content"] else []
        return Step(message, echo, [_call(call) for call in calls], usage)

    def answers(self, results: list[ToolResult]) -> list[Message]:
        return [{"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in results]


def _call(call: dict[str, Any]) -> ToolCall:
    if call["type"] == "custom":  # its input is free text
        return core.tool_call(
            call["id"], call["custom"]["name"], {"input": call["custom"]["input"]}
        )
    args = call["function"].get("arguments") or {}
    if isinstance(args, str):
        with suppress(ValueError):
            args = decode(args)
    return core.tool_call(call["id"], call["function"]["name"], args)
