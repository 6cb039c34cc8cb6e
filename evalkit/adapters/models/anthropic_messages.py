"""Anthropic's Messages API."""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from evalkit.adapters.models import core
from evalkit.adapters.models.core import Message, ModelAdapter, Step, ToolResult
from evalkit.adapters.models.endpoint import usable_key
from evalkit.adapters.models.settings import secret_in
from evalkit.adapters.models.tools import Function

MAX_TOKENS = 4096
"""The API needs a limit, and has no default."""

_FINISHED = ("end_turn", "tool_use", "stop_sequence", "pause_turn", None)
_CAUSES = {
    "max_tokens": "the reply was cut off by the token limit; raise max_tokens in the adapter's "
    "params",
    "model_context_window_exceeded": "the reply was cut off by the model's context window; "
    "shorten the prompt or the conversation",
    "refusal": "the provider's content filter stopped the reply",
}
# The API counts the input that its own prompt cache read or wrote apart from the rest.
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class AnthropicAdapter(ModelAdapter):
    package = "anthropic"

    def connect(self, sdk: ModuleType, **options: Any) -> Any:
        variable, url = "ANTHROPIC_API_KEY", options["base_url"]
        key = self.settings.key(variable)
        if not key and (token := secret_in("ANTHROPIC_AUTH_TOKEN")):
            return sdk.Anthropic(auth_token=usable_key(token, variable, url), **options)
        return sdk.Anthropic(api_key=usable_key(key, variable, url), **options)

    def declare(self, function: Function) -> dict[str, Any]:
        return {**function.common, "input_schema": function.schema, **function.extra}

    def request(self, system: str, messages: list[Message]) -> dict[str, Any]:
        body = {"max_tokens": MAX_TOKENS, "messages": messages}
        return body | {"system": system} if system else body

    def post(self, client: Any, body: dict[str, Any]) -> AbstractContextManager[Any]:
        response: AbstractContextManager[Any] = client.messages.with_streaming_response.create(
            model=body["model"], max_tokens=body["max_tokens"], messages=[], extra_body=body
        )
        return response

    def read(self, reply: Any) -> Step:
        blocks = reply["content"]
        if (reason := reply.get("stop_reason")) not in _FINISHED:
            text = "".join(block.get("text", "") for block in blocks)
            raise core.unfinished(reason, _CAUSES, text)
        calls = [
            core.tool_call(block["id"], block["name"], block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ]
        usage = core.tokens(reply.get("usage"), _INPUTS, ("output_tokens",))
        # Thinking blocks are signed, and must go back unchanged.
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        echo = [{"role": "assistant", "content": kept}] if kept else []
        message = {"role": "assistant", "content": blocks}
        return Step(message, echo, calls, usage, paused=reason == "pause_turn")

    def answers(self, results: list[ToolResult]) -> list[Message]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": r.call_id,
                "content": r.text,
                "is_error": r.failed,
            }
            for r in results
        ]
        return [{"role": "user", "content": blocks}]
