"""Anthropic's Messages API."""

from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

from evalkit.adapters.models import core
from evalkit.adapters.models.core import Message, ModelAdapter, Step, ToolResult
from evalkit.adapters.models.endpoint import usable_key
from evalkit.adapters.models.settings import secret_in
from evalkit.adapters.models.tools import Function
from evalkit.traffic import images
from evalkit.traffic.parts import Reply
from evalkit.traffic.registry import MESSAGES

MAX_TOKENS = 4096
"""The API needs a limit, and has no default."""


class AnthropicAdapter(ModelAdapter):
    package = "anthropic"
    api = MESSAGES
    limit_params = "max_tokens"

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

    def content(self, parts: list[Message]) -> list[Message]:
        return [images.for_anthropic(part) for part in parts]

    def step(self, body: Any, reply: Reply) -> Step:
        calls = [
            core.tool_call(call.id or "", call.name, call.args)
            for call in reply.calls
            if not call.is_hosted
        ]
        # Thinking blocks are signed, and must go back unchanged.
        kept = [block for block in body["content"] if not _is_blank(block)]
        echo = [{"role": "assistant", "content": kept}] if kept else []
        return Step(reply, echo, calls, self._same_container(body.get("container")))

    def _same_container(self, container: Any) -> dict[str, Any]:
        """Without its id, the next request runs code in a new container, with no files."""
        if not isinstance(container, dict) or not (id := container.get("id")):
            return {}
        configured = self.settings.params.get("container")
        return {"container": configured | {"id": id} if isinstance(configured, dict) else id}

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


def _is_blank(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and not block["text"].strip()
