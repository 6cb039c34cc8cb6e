"""Answers the requests that concern users' code, in a worker or in evalkit's own process."""

import sys
from collections.abc import Callable
from typing import Any

from evalkit.adapters.python.target import (
    Agent,
    Conversation,
    Target,
    as_record,
    resolve,
    run_check,
)

Message = dict[str, Any]


class Service:
    def __init__(self, call_tool: Callable[[str, Any], Any]) -> None:
        self._call_tool = call_tool
        self._target: Target | None = None
        self._agent: Agent | None = None

    def load(self, request: Message) -> Message:
        sys.path[:0] = request["path"]
        if request["target"]:
            self._target = Target(resolve(request["target"]))
        return {}

    def turn(self, request: Message) -> Message:
        if "conversation" in request:
            assert self._target is not None
            self._agent = None
            conversation = Conversation(request["conversation"], request["given"], self._call_tool)
            self._agent = Agent(self._target, conversation)
        agent = self._agent
        assert agent is not None
        if "previous" in request:
            agent.conversation.history.append(as_record(request["previous"]))
        return {"reply": agent.answer(request["input"]), "needs_closing": agent.needs_closing}

    def close(self, request: Message) -> Message:
        agent, self._agent = self._agent, None
        if agent:
            agent.close()
        return {}

    def check(self, request: Message) -> Message:
        return run_check(request["function"], request["turn"])
