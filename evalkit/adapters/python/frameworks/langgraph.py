"""Talks to a compiled LangGraph graph."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from evalkit.adapters.python.frameworks.session import Call, FrameworkSession, approves, as_text

_messages: Any = import_module("langchain_core.messages")
_Saver = import_module("langgraph.checkpoint.memory").InMemorySaver
_Store = import_module("langgraph.store.memory").InMemoryStore
_Command = import_module("langgraph.types").Command


class Session(FrameworkSession):
    _graph: Any = None

    async def run(self, input: Any) -> Any:
        if self._graph is None:
            store = self.agent.store or _Store()
            self._graph = self.agent.copy({"checkpointer": _Saver(), "store": store})
        config = {"configurable": {**self.conversation.given, "thread_id": self.conversation.id}}
        kind = getattr(self._graph, "context_schema", None)
        options = {"context": self.context(kind) or {}} if kind else {}
        values = dict(await self._graph.ainvoke(self._start(input), config, **options) or {})
        self.pending = list(values.pop("__interrupt__", ()))
        answer = self._read(_messages.convert_to_messages(values.pop("messages", ())))
        self.state = values
        if self.pending:
            asked = (self.question() if _actions(e) else as_text(e.value) for e in self.pending)
            return "\n".join(asked)
        return answer if "messages" in self._graph.channels else values

    def _start(self, input: Any) -> Any:
        if self.pending:
            return _Command(resume={each.id: _answer(each, input) for each in self.pending})
        if isinstance(input, dict):
            return input
        if "messages" not in self._graph.channels:
            raise TypeError("the graph has no `messages`; write the input as a mapping of its keys")
        return {"messages": [_messages.HumanMessage(input)]}

    def _read(self, messages: list[Any]) -> str:
        """Notes the calls since the user last spoke, and returns the last answer."""
        start = max((at for at, each in enumerate(messages) if each.type == "human"), default=0)
        text = ""
        for message in messages[start:]:
            if message.type == "ai":
                self.calls.update({c["id"]: Call(c["name"], c["args"]) for c in message.tool_calls})
            elif message.type == "tool":
                has_failed = message.status == "error"
                self.settle(message.tool_call_id, message.content, has_failed=has_failed)
            if message.type in ("ai", "tool"):
                parts = [message.content] if isinstance(message.content, str) else message.content
                text = "".join(p if isinstance(p, str) else p.get("text", "") for p in parts)
        return text


def _actions(interrupt: Any) -> Any:
    """Returns the calls that an interrupt asks about, if it is LangChain's approval middleware."""
    return isinstance(interrupt.value, dict) and interrupt.value.get("action_requests")


def _answer(interrupt: Any, input: Any) -> Any:
    if isinstance(input, dict) or not _actions(interrupt):
        return input
    decision = {"type": "approve"} if approves(input) else {"type": "reject", "message": input}
    return {"decisions": [decision] * len(_actions(interrupt))}
