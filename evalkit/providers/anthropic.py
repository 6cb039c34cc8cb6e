"""Anthropic's Messages API, whole or streamed."""

from collections.abc import Iterator
from typing import Any

from evalkit.core.cases import ScriptedAnswer
from evalkit.core.wording import show
from evalkit.providers import content
from evalkit.providers.base import (
    Api,
    Assembler,
    Billing,
    CallFormat,
    ChatStep,
    Client,
    Keeps,
    Schemas,
    Service,
    StubResult,
    ToolSchema,
    Writer,
    arguments_of,
    grow,
    halves,
    renumbered,
    tool_call,
)
from evalkit.providers.images import DATA_URL, image_url_of
from evalkit.providers.parts import Json, Message, ModelRequest, Reply, Unreadable, check_envelope
from evalkit.providers.status import PAUSES, require_complete, require_finished
from evalkit.syntax.json_data import mend

_GROWING = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_SILENT_DELTAS = ("citations_delta", "compaction_delta")

_USAGE = {"input_tokens": 0, "output_tokens": 0}

_MAX_TOKENS = 4096
"""The API needs a limit, and has no default."""


class _MessageEvents(Assembler):
    opening = "message_start"

    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: list[tuple[Json, dict[str, list[str]]]] = []
        self._at: dict[int, dict[str, list[str]]] = {}

    def add(self, event: Json) -> None:
        kind = event["type"]
        if kind == "message_start":
            self._message = dict(event["message"])
            self._blocks += [(block, {}) for block in self._message.get("content") or ()]
        elif kind == "content_block_start":
            self._begin(event["index"], event["content_block"])
        elif kind == "content_block_delta":
            self._grow(event.get("index", 0), event["delta"])
        elif kind == "content_block_stop":
            if event.get("incomplete"):
                require_complete("an incomplete block", self.body()["content"])
        elif kind == "message_delta":
            counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            usage = (self._message.get("usage") or {}) | counts
            self._message |= event["delta"] | {"usage": usage}
        elif kind == "message_stop":
            self.is_whole = True
        else:
            raise Unreadable(f"the event {show(kind)} is not one that evalkit reads")

    def _begin(self, index: int, block: Json) -> None:
        self._at[index] = {}
        self._blocks.append((block, self._at[index]))

    def _grow(self, index: int, delta: Json) -> None:
        kind = delta["type"]
        if kind == "text_delta" and index not in self._at:
            self._begin(index, {"type": "text"})
        if key := _GROWING.get(kind):
            grow(self._at[index].setdefault(key, []), delta[key])
        elif kind not in _SILENT_DELTAS:
            raise Unreadable(f"a delta of the type {show(kind)} is not one that evalkit reads")

    def body(self) -> Json:
        blocks = []
        for start, grown in self._blocks:
            block = start | {key: (start.get(key) or "") + "".join(grown[key]) for key in grown}
            if written := block.pop("partial_json", ""):
                block["input"] = content.arguments(mend(written))
            blocks.append(block)
        return {**self._message, "content": blocks}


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

    def whole(self, answer: ScriptedAnswer) -> Json:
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

    def events(self, answer: ScriptedAnswer) -> Iterator[Json]:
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


class _MessagesCalls(CallFormat):
    items, results_role = "content", "user"

    def said(self, reply: Json) -> list[Json]:
        return reply["content"] or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        blocks = [block for block in self.said(reply) if not _is_blank(block)]
        return [{"role": "assistant", "content": blocks}]

    def name(self, item: Any) -> str | None:
        return item["name"] if isinstance(item, dict) and item.get("type") == "tool_use" else None

    def result(self, call: Json, answer: StubResult) -> Json:
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": answer.text}
        return block | {"is_error": answer.failed}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        return renumbered(events, "index", "content_block", keeps)


class Messages(Api):
    name = "Anthropic's Messages"
    paths = ("/messages",)
    assembler, writer = _MessageEvents, MessagesWriter
    calls = _MessagesCalls()
    service = Service(
        "anthropic",
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL",),
        (("ANTHROPIC_API_KEY",),),
        ("ANTHROPIC", "CLAUDE"),
    )
    billing = Billing(
        # The input that its own prompt cache read or wrote is counted apart from the rest.
        ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        ("output_tokens",),
    )

    def owns_reply(self, body: Json) -> bool:
        is_message = body.get("type") == "message" and body.get("role") == "assistant"
        return is_message and isinstance(body.get("content"), list)

    def owns_event(self, event: Json) -> bool:
        kind = str(event.get("type"))
        is_start = kind == "message_start" and isinstance(event.get("message"), dict)
        is_delta = kind == "message_delta" and isinstance(event.get("delta"), dict)
        return is_start or is_delta or kind.startswith("content_block_")

    def request(self, body: Json) -> ModelRequest:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        entries = [*system, *body["messages"]]
        return ModelRequest.of(
            body, [one for each in entries for one in content.read_message(each)]
        )

    def reply(self, body: Json) -> Reply:
        if not isinstance(body["content"], list):
            raise TypeError
        check_envelope(body, ("content",), "the reply")
        require_finished(body, body["content"])
        messages = content.read_message({"role": "assistant", "content": body["content"]})
        usage = body.get("usage") or {}
        counts = self.billing.tokens(usage)
        is_paused = body.get("stop_reason") in PAUSES
        return Reply(body.get("model"), messages, counts, usage, is_paused)

    def stored(self, entry: Json) -> list[Message] | None:
        return content.read_message(entry) if entry.get("role") else None


def for_anthropic(part: Json) -> Json:
    """Turns a Chat Completions image into Anthropic's block. Any other part stays as it is."""
    if part.get("type") != "image_url" or not (url := image_url_of(part)):
        return part
    source = {"type": "url", "url": url}
    if found := DATA_URL.fullmatch(url):
        source = {"type": "base64", "media_type": found[1].replace("jpg", "jpeg"), "data": found[2]}
    return {"type": "image", "source": source}


class MessagesClient(Client):
    api = Messages()
    path = "/v1/messages"
    token_variable = "ANTHROPIC_AUTH_TOKEN"
    limit_params = "max_tokens"

    def headers(self, key: str, *, is_token: bool) -> dict[str, str]:
        credential = {"Authorization": f"Bearer {key}"} if is_token else {"X-Api-Key": key}
        return credential | {"anthropic-version": "2023-06-01"}

    def declare(self, function: ToolSchema) -> dict[str, Any]:
        return {**function.common, "input_schema": function.schema, **function.extra}

    def request(self, system: str, messages: list[Json]) -> dict[str, Any]:
        body = {"max_tokens": _MAX_TOKENS, "messages": messages}
        return body | {"system": system} if system else body

    def content(self, parts: list[Json]) -> list[Json]:
        return [for_anthropic(part) for part in parts]

    def step(self, body: Any, reply: Reply) -> ChatStep:
        calls = [
            tool_call(call.id or "", call.name, call.args)
            for call in reply.calls
            if not call.is_hosted
        ]
        # Thinking blocks are signed, and must go back unchanged.
        kept = [block for block in body["content"] if not _is_blank(block)]
        echo = [{"role": "assistant", "content": kept}] if kept else []
        return ChatStep(reply, echo, calls, self._same_container(body.get("container")))

    def _same_container(self, container: Any) -> dict[str, Any]:
        """Asks for the same container again, or the next request's code would find no files."""
        if not isinstance(container, dict) or not (id := container.get("id")):
            return {}
        configured = self.params.get("container")
        return {"container": configured | {"id": id} if isinstance(configured, dict) else id}

    def answers(self, results: list[StubResult]) -> list[Json]:
        blocks = [self.api.calls.result({"id": each.call_id}, each) for each in results]
        return [{"role": "user", "content": blocks}]


def _is_blank(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and not block["text"].strip()
