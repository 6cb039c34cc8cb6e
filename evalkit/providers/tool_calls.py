"""Finds, removes and answers the tool calls in each API's own JSON, and keeps the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from evalkit.providers.base import StubResult
from evalkit.providers.parts import Json
from evalkit.providers.registry import CHAT, GEMINI, MESSAGES, RESPONSES

Keeps = Callable[[Json], bool]


class CallFormat(ABC):
    """An entry is a member of a request's `history`, and an item is a member of an entry."""

    history = "messages"
    items = ""
    """The key under which an entry lists its calls. Without it, each call is an entry."""
    results_role = ""
    """The role of the entry that lists results. Without it, each result is an entry."""

    @abstractmethod
    def said(self, reply: Json) -> list[Json]:
        """Returns the reply's own list of items, among which are its calls."""

    @abstractmethod
    def echo(self, reply: Json, request: Json) -> list[Json]:
        """Returns the entries that repeat a reply in a later request."""

    @abstractmethod
    def name(self, item: Any) -> str | None:
        """Returns the name of the tool that an item calls, if it is a call."""

    @abstractmethod
    def result(self, call: Json, answer: StubResult) -> Json: ...

    @abstractmethod
    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        """Yields a stream's events with only the items that are kept."""


class _Chat(CallFormat):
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


class _Responses(CallFormat):
    history = "input"

    def said(self, reply: Json) -> list[Json]:
        return reply["output"] or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        if request.get("store") is not False:
            return self.said(reply)
        # The server has kept nothing, so it could not look up an id.
        return [
            item if item["type"] == "reasoning" else {k: v for k, v in item.items() if k != "id"}
            for item in self.said(reply)
            if item["type"] != "reasoning" or item.get("encrypted_content")
        ]

    def name(self, item: Any) -> str | None:
        return item["name"] if item.get("type") == "function_call" else None

    def result(self, call: Json, answer: StubResult) -> Json:
        return {"type": "function_call_output", "call_id": call["call_id"], "output": answer.text}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        for event in _renumbered(events, "output_index", "item", keeps):
            if output := (event.get("response") or {}).get("output"):
                output[:] = filter(keeps, output)
            yield event


class _Messages(CallFormat):
    items, results_role = "content", "user"

    def said(self, reply: Json) -> list[Json]:
        return reply["content"] or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        blocks = [b for b in self.said(reply) if b["type"] != "text" or b["text"].strip()]
        return [{"role": "assistant", "content": blocks}]

    def name(self, item: Any) -> str | None:
        return item["name"] if isinstance(item, dict) and item.get("type") == "tool_use" else None

    def result(self, call: Json, answer: StubResult) -> Json:
        block = {"type": "tool_result", "tool_use_id": call["id"], "content": answer.text}
        return block | {"is_error": answer.failed}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        return _renumbered(events, "index", "content_block", keeps)


class _Gemini(CallFormat):
    history, items, results_role = "contents", "parts", "user"

    def said(self, reply: Json) -> list[Json]:
        return ((reply.get("candidates") or [{}])[0].get("content") or {}).get("parts") or []

    def echo(self, reply: Json, request: Json) -> list[Json]:
        parts = [part for part in self.said(reply) if part.get("text") != ""]
        return [{"role": "model", "parts": parts}]

    def name(self, item: Any) -> str | None:
        return _function_call(item).get("name")

    def result(self, call: Json, answer: StubResult) -> Json:
        same = {key: value for key, value in _function_call(call).items() if key in ("id", "name")}
        response = {"error" if answer.failed else "result": answer.text}
        return {"functionResponse": same | {"response": response}}

    def events(self, events: list[Json], reply: Json, keeps: Keeps) -> Iterator[Json]:
        for event in events:
            if parts := self.said(event):
                parts[:] = list(filter(keeps, parts)) or [{"text": ""}]
            yield event


def _function_call(part: Json) -> Json:
    return part.get("functionCall") or part.get("function_call") or {}


def _renumbered(events: list[Json], index: str, item: str, keeps: Keeps) -> Iterator[Json]:
    gone = {each[index] for each in events if item in each and not keeps(each[item])}
    for event in events:
        if index not in event:
            yield event
        elif event[index] not in gone:
            yield event | {index: event[index] - sum(each < event[index] for each in gone)}


FORMATS = {CHAT: _Chat(), RESPONSES: _Responses(), MESSAGES: _Messages(), GEMINI: _Gemini()}
