"""OpenAI's Chat Completions, which most other model servers also speak."""

from dataclasses import dataclass, field
from typing import Any

from evalkit.model.wording import as_text, show
from evalkit.syntax.json_data import mend
from evalkit.traffic import content, endings, keys
from evalkit.traffic.format import Api, Assembler, grow, tokens
from evalkit.traffic.parts import Json, Message, Reply, Request, Unreadable

_DELTA_KEYS = frozenset(
    ("content", "refusal", "audio", "tool_calls", "function_call", "images")
).union(content.REASONING_KEYS)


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
        keys.check_envelope(event, (), "a chunk")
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
            endings.require_complete(reason, content.reasoning_in(self._content))
            self._reason, self.is_whole = reason, True

    def _add_delta(self, delta: Json, choice: Json) -> None:
        keys.check_all(delta, _DELTA_KEYS, "a chunk's delta")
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
        keys.check_all(piece, ("function", "custom"), "a tool call")
        kind = "custom" if piece.get("custom") else "function"
        details = piece.get(kind) or {}
        keys.check_all(details, ("arguments", "input"), "a tool call")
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
    """Without a new id, a name is a new call, or repeats the last, or is the rest of its name."""
    if not call.pieces:
        return False
    is_closed = call.pieces[-1].rstrip().endswith("}") and isinstance(
        content.arguments(mend("".join(call.pieces))), dict
    )
    return name != call.name or (is_closed and bool(written.strip()))


def _merged(pieces: list[Any]) -> list[Any]:
    """Text pieces become one block, since a character may be cut between two."""
    blocks: list[Any] = []
    for piece in pieces:
        is_text = isinstance(piece, dict) and piece.keys() == {"type", "text"}
        text = piece["text"] if is_text and piece["type"] == "text" else piece
        if isinstance(text, str) and blocks and isinstance(blocks[-1], str):
            blocks[-1] += text
        else:
            blocks.append(text)
    return blocks


class Chat(Api):
    name = "OpenAI's Chat Completions"
    paths = ("/chat/completions",)
    assembler = _Chunks

    def owns_reply(self, body: Json) -> bool:
        """An agent's own reply may have `choices` too, such as a menu."""
        choices = body.get("choices")
        first = choices[0] if isinstance(choices, list) and choices else None
        marks = ("message", "delta", "finish_reason")
        return isinstance(first, dict) and any(key in first for key in marks)

    def owns_event(self, event: Json) -> bool:
        return isinstance(event.get("choices"), list)

    def request(self, body: Json) -> Request:
        read = [message for each in body["messages"] for message in content.read_message(each)]
        return Request.of(body, read)

    def reply(self, body: Json) -> Reply:
        choice = _only_choice(body)
        message = choice["message"] if "text" not in choice else _message_of(choice)
        endings.require_complete(choice.get("finish_reason"), message.get("content"))
        keys.check_envelope(body, (), "the reply")
        messages = content.read_message({"content": None, **message, "role": "assistant"})
        usage = body.get("usage") or {}
        counts = tokens(usage, ("prompt_tokens",), ("completion_tokens",))
        return Reply(body.get("model"), messages, counts, usage)

    def stored(self, entry: Json) -> list[Message] | None:
        if "role" not in entry and isinstance(entry.get("message"), dict):  # a bare choice
            return self.reply({"choices": [entry]}).messages if "finish_reason" in entry else None
        return content.read_message(entry) if entry.get("role") else None


def _only_choice(body: Json) -> Json:
    choice: Json = body["choices"][0]
    if len(body["choices"]) > 1 or choice.get("index"):
        raise Unreadable(f"the reply has several choices: {show(body['choices'])}; ask for one")
    keys.check_envelope(choice, ("message", "text"), "a choice")
    if error := choice.get("error"):
        endings.require_complete("error", error)
    return choice


def _message_of(choice: Json) -> Json:
    """The older Completions API has `text` in place of a message."""
    return choice.get("message") or {"content": choice.get("text")}
