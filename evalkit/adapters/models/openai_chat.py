"""OpenAI's Chat Completions API, which most other model servers also speak."""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from evalkit.adapters.models import core
from evalkit.adapters.models.core import Message, ModelAdapter, Step, ToolCall, ToolResult
from evalkit.adapters.models.endpoint import usable_key
from evalkit.adapters.models.tools import Function
from evalkit.model.errors import AgentError
from evalkit.traffic.parts import Call, Misshapen, Reply
from evalkit.traffic.registry import CHAT

# Servers that show a model's reasoning want it back beside the tool calls that it led to.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")


class OpenAIAdapter(ModelAdapter):
    package = "openai"
    api = CHAT
    limit_params = "max_completion_tokens or max_tokens"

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

    def step(self, body: Any, reply: Reply) -> Step:
        said = body["choices"][0].get("message") or {}
        if said.get("function_call"):
            raise AgentError("the model used params.functions; list them in a `tools` file instead")
        sent = [
            {"type": "function", **call, "id": call.get("id") or f"call_{number}"}
            for number, call in enumerate(said.get("tool_calls") or (), 1)
        ]
        asked = [call for call in reply.calls if not call.is_hosted]
        if len(asked) != len(sent):
            raise Misshapen("a call is not under tool_calls")
        message = {"role": "assistant", "content": said.get("content") or reply.text or None}
        if sent:
            message |= {key: said[key] for key in _REASONING if said.get(key) is not None}
            message["tool_calls"] = sent
        echo = [message] if sent or message["content"] else []
        return Step(reply, echo, [_call(*pair) for pair in zip(sent, asked, strict=True)])

    def answers(self, results: list[ToolResult]) -> list[Message]:
        return [{"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in results]


def _call(sent: dict[str, Any], call: Call) -> ToolCall:
    args = {"input": sent["custom"].get("input")} if call.is_free_text else call.args
    return core.tool_call(sent["id"], call.name, args)
