"""Anthropic's Messages API, whole or streamed."""

from evalkit.model.wording import show
from evalkit.syntax.json_data import mend
from evalkit.traffic import content, endings, keys
from evalkit.traffic.format import Api, Assembler, grow, tokens
from evalkit.traffic.metering import ANTHROPIC_INPUTS
from evalkit.traffic.parts import Json, Message, Reply, Request, Unreadable

_GROWING = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_SILENT_DELTAS = ("citations_delta", "compaction_delta")


class _Events(Assembler):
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
                endings.require_complete("an incomplete block", self.body()["content"])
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


class Messages(Api):
    name = "Anthropic's Messages"
    paths = ("/messages",)
    assembler = _Events

    def owns_reply(self, body: Json) -> bool:
        is_message = body.get("type") == "message" and body.get("role") == "assistant"
        return is_message and isinstance(body.get("content"), list)

    def owns_event(self, event: Json) -> bool:
        kind = str(event.get("type"))
        is_start = kind == "message_start" and isinstance(event.get("message"), dict)
        is_delta = kind == "message_delta" and isinstance(event.get("delta"), dict)
        return is_start or is_delta or kind.startswith("content_block_")

    def request(self, body: Json) -> Request:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        entries = [*system, *body["messages"]]
        return Request.of(body, [one for each in entries for one in content.read_message(each)])

    def reply(self, body: Json) -> Reply:
        if not isinstance(body["content"], list):
            raise TypeError
        keys.check_envelope(body, ("content",), "the reply")
        endings.require_finished(body, body["content"])
        messages = content.read_message({"role": "assistant", "content": body["content"]})
        usage = body.get("usage") or {}
        counts = tokens(usage, ANTHROPIC_INPUTS, ("output_tokens",))
        is_paused = body.get("stop_reason") in endings.PAUSES
        return Reply(body.get("model"), messages, counts, usage, is_paused)

    def stored(self, entry: Json) -> list[Message] | None:
        return content.read_message(entry) if entry.get("role") else None
