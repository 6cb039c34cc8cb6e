"""OpenAI's Chat Completions, which most other model servers also speak."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.cases import ScriptedAnswer
from evalkit.core.errors import AgentError
from evalkit.core.wording import as_text, show
from evalkit.providers import content
from evalkit.providers.base import (
    Api,
    Assembler,
    Billing,
    CallFormat,
    ChatStep,
    Client,
    Keeps,
    RequestedCall,
    Schemas,
    Service,
    StubResult,
    ToolSchema,
    Writer,
    arguments_of,
    grow,
    halves,
    tool_call,
)
from evalkit.providers.parts import (
    Json,
    Message,
    Misshapen,
    ModelRequest,
    Reply,
    ToolCall,
    Unreadable,
    check_all,
    check_envelope,
)
from evalkit.providers.status import require_complete
from evalkit.syntax.json_data import mend

_DELTA_KEYS = frozenset(
    ("content", "refusal", "audio", "tool_calls", "function_call", "images")
).union(content.REASONING_KEYS)

_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}

# Servers that show a model's reasoning want it back beside the tool calls that it led to.
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
OPENAI = Service(
    "openai",
    "https://api.openai.com/v1",
    ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    (("OPENAI_API_KEY",),),
)


@dataclass
class _CallSoFar:
    id: str | None
    kind: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> Json:
        key = "input" if self.kind == "custom" else "arguments"
        details = {"name": self.name or None, key: "".join(self.pieces)}
        return {"id": self.id, "type": self.kind, self.kind: details}


class _Chunks(Assembler):
    def __init__(self) -> None:
        self._envelope: Json = {}
        self._reason: Any = None
        self._content: list[Any] = []
        self._texts: dict[str, list[str]] = {"refusal": [], "transcript": [], "reasoning": []}
        self._has_audio = False
        self._calls: list[_CallSoFar] = []
        self._latest: dict[Any, _CallSoFar] = {}

    def add(self, event: Json) -> None:
        check_envelope(event, (), "a chunk")
        for key in ("id", "model", "usage"):
            if value := event.get(key):
                self._envelope[key] = value
        if not event["choices"]:
            return
        choice = _only_choice(event)
        delta = choice.get("delta")
        self._add_delta(_message_of(choice) if delta is None else delta, choice)
        if reason := choice.get("finish_reason"):
            # Checked here, or a later "stop" would cover it up.
            require_complete(reason, content.reasoning_in(self._content))
            self._reason, self.is_whole = reason, True

    def _add_delta(self, delta: Json, choice: Json) -> None:
        check_all(delta, _DELTA_KEYS, "a chunk's delta")
        if said := delta.get("content") or choice.get("text"):
            for piece in said if isinstance(said, list) else [said]:
                grow(self._content, piece)
        if audio := delta.get("audio"):
            self._has_audio = True
            self._add_text("transcript", audio.get("transcript"))
        self._add_text("refusal", delta.get("refusal"))
        self._add_text("reasoning", content.thought_in(delta))
        for call in delta.get("tool_calls") or ():
            self._add_call(call)
        if legacy := delta.get("function_call"):
            self._add_call({"index": "legacy", "function": legacy})

    def _add_text(self, name: str, text: Any) -> None:
        if text:
            grow(self._texts[name], content.text_of(text))

    def _add_call(self, piece: Json) -> None:
        check_all(piece, ("function", "custom"), "a tool call")
        kind = "custom" if piece.get("custom") else "function"
        details = piece.get(kind) or {}
        check_all(details, ("arguments", "input"), "a tool call")
        index, id, name = piece.get("index") or 0, piece.get("id"), details.get("name")
        written = details.get("arguments") or details.get("input") or ""
        written = written if isinstance(written, str) else as_text(written)
        call = self._latest.get(index)
        if id and call and call.id not in (None, id):
            # Some servers give each call the index 0, and some each piece an id of its own.
            same = (each for each in self._calls if each.id == id)
            call = next(same, None if name else call)
        elif call and name and call.name and not (id and name == call.name):
            call = None if _is_another(call, name, written) else call
        if call is None:
            call = _CallSoFar(id, kind)
            self._calls.append(call)
        self._latest[index] = call
        call.id = call.id or id
        if name and name != call.name:
            call.name += name
        if written:
            grow(call.pieces, written)

    def body(self) -> Json:
        refusal, transcript, reasoning = ("".join(pieces) for pieces in self._texts.values())
        is_plain = all(isinstance(piece, str) for piece in self._content)
        message = {
            "role": "assistant",
            "content": "".join(self._content) if is_plain else _merged(self._content),
            "refusal": refusal or None,
            "reasoning_content": reasoning,
            "audio": {"transcript": transcript} if self._has_audio else None,
            "tool_calls": [call.whole() for call in self._calls],
        }
        return {**self._envelope, "choices": [{"message": message, "finish_reason": self._reason}]}


def _is_another(call: _CallSoFar, name: str, written: str) -> bool:
    """Says whether a name that comes with no new id begins a new call."""
    if not call.pieces:
        return False
    is_closed = call.pieces[-1].rstrip().endswith("}") and isinstance(
        content.arguments(mend("".join(call.pieces))), dict
    )
    return name != call.name or (is_closed and bool(written.strip()))


def _merged(pieces: list[Any]) -> list[Any]:
    """Joins text pieces into one block, since a character may be cut between two."""
    blocks: list[Any] = []
    for piece in pieces:
        is_text = isinstance(piece, dict) and piece.keys() == {"type", "text"}
        text = piece["text"] if is_text and piece["type"] == "text" else piece
        if isinstance(text, str) and blocks and isinstance(blocks[-1], str):
            blocks[-1] += text
        else:
            blocks.append(text)
    return blocks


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

    def whole(self, answer: ScriptedAnswer) -> Json:
        message: Json = {"role": "assistant", "content": answer.say}
        if answer.calls:
            message |= {"content": answer.say or None, "tool_calls": self._calls(answer)}
        choice = {"index": 0, "message": message, "finish_reason": _finish(answer)}
        return self._body("chat.completion", [choice]) | {"usage": _USAGE}

    def events(self, answer: ScriptedAnswer) -> Iterator[Json]:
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

    def _calls(self, answer: ScriptedAnswer) -> list[Json]:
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


class _ChatCalls(CallFormat):
    items = "tool_calls"

    def said(self, reply: Json) -> list[Json]:
        return reply["choices"][0]["message"].get("tool_calls") or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        given = reply["choices"][0]["message"].items()
        return [{"role": "assistant", "content": None} | {k: v for k, v in given if v}]

    def name(self, item: Any) -> str | None:
        return (item.get("function") or {}).get("name")

    def result(self, call: Json, answer: StubResult) -> Json:
        return {"role": "tool", "tool_call_id": call.get("id"), "content": answer.text}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        calls = [call | {"index": n} for n, call in enumerate(filter(keeps, self.said(reply)))]
        for event in events:
            for choice in event.get("choices") or ():
                if (choice.get("delta") or {}).pop("tool_calls", None) and calls:
                    choice["delta"]["tool_calls"], calls = calls, []
            yield event


class Chat(Api):
    name = "OpenAI's Chat Completions"
    paths = ("/chat/completions",)
    assembler, writer = _Chunks, ChatWriter
    calls = _ChatCalls()
    service = OPENAI
    billing = Billing(("prompt_tokens",), ("completion_tokens",))

    def owns_reply(self, body: Json) -> bool:
        """Recognises a completion. An agent's own reply may have `choices` too, such as a menu."""
        choices = body.get("choices")
        first = choices[0] if isinstance(choices, list) and choices else None
        marks = ("message", "delta", "finish_reason")
        return isinstance(first, dict) and any(key in first for key in marks)

    def owns_event(self, event: Json) -> bool:
        return isinstance(event.get("choices"), list)

    def request(self, body: Json) -> ModelRequest:
        read = [message for each in body["messages"] for message in content.read_message(each)]
        return ModelRequest.of(body, read)

    def reply(self, body: Json) -> Reply:
        choice = _only_choice(body)
        message = choice["message"] if "text" not in choice else _message_of(choice)
        require_complete(choice.get("finish_reason"), message.get("content"))
        check_envelope(body, (), "the reply")
        messages = content.read_message({"content": None, **message, "role": "assistant"})
        usage = body.get("usage") or {}
        counts = self.billing.tokens(usage)
        return Reply(body.get("model"), messages, counts, usage)

    def stored(self, entry: Json) -> list[Message] | None:
        if "role" not in entry and isinstance(entry.get("message"), dict):  # a bare choice
            return self.reply({"choices": [entry]}).messages if "finish_reason" in entry else None
        return content.read_message(entry) if entry.get("role") else None


def _only_choice(body: Json) -> Json:
    choice: Json = body["choices"][0]
    if len(body["choices"]) > 1 or choice.get("index"):
        raise Unreadable(f"the reply has several choices: {show(body['choices'])}; ask for one")
    check_envelope(choice, ("message", "text"), "a choice")
    if error := choice.get("error"):
        require_complete("error", error)
    return choice


def _message_of(choice: Json) -> Json:
    """Returns a choice's message. The older Completions API has `text` in its place."""
    return choice.get("message") or {"content": choice.get("text")}


def _finish(answer: ScriptedAnswer) -> str:
    return "length" if answer.cut else "tool_calls" if answer.calls else "stop"


class ChatClient(Client):
    api = Chat()
    path = "/chat/completions"
    limit_params = "max_completion_tokens or max_tokens"

    def headers(self, key: str, *, is_token: bool) -> dict[str, str]:
        optional = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        given = {
            header: os.environ[name] for header, name in optional.items() if name in os.environ
        }
        return {"Authorization": f"Bearer {key}", **given}

    def declare(self, function: ToolSchema) -> dict[str, Any]:
        return {"type": "function", "function": {**function.common, "parameters": function.schema}}

    def request(self, system: str, messages: list[Json]) -> dict[str, Any]:
        opening = [{"role": "system", "content": system}] if system else []
        return {"messages": opening + messages}

    def step(self, body: Any, reply: Reply) -> ChatStep:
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
        return ChatStep(
            reply, echo, [_requested_call(*pair) for pair in zip(sent, asked, strict=True)]
        )

    def answers(self, results: list[StubResult]) -> list[Json]:
        return [self.api.calls.result({"id": each.call_id}, each) for each in results]


def _requested_call(sent: dict[str, Any], call: ToolCall) -> RequestedCall:
    args = {"input": sent["custom"].get("input")} if call.is_free_text else call.args
    return tool_call(sent["id"], call.name, args)
