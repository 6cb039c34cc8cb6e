"""Answers the requests that concern users' code, in a worker or in evalkit's own process."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from evalkit.adapters.python.target import (
    Agent,
    Conversation,
    Target,
    as_record,
    finish,
    resolve,
    run_check,
)
from evalkit.system.channel import Message


class Service:
    def __init__(self, call_tool: Callable[[str, Any], Any]) -> None:
        self._call_tool = call_tool
        self._target: Target | None = None
        self._agent: Agent | None = None
        self._conversation: Conversation | None = None
        self._work: set[object] = set()

    def load(self, request: Message) -> Message:
        sys.path[:0] = request["path"]
        if request["target"]:
            self._target = Target(resolve(request["target"]))
        return {}

    def turn(self, request: Message) -> Message:
        if "conversation" in request:
            assert self._target is not None
            self._agent = None
            self._agent = Agent(self._target, self._conversation_of(request))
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

    def find_leftovers(self, request: Message) -> Message:
        """Whether work goes on that was not there when this was last asked."""
        from evalkit.adapters.python.tapped import background_work

        earlier, self._work = self._work, background_work()
        return {"found": not self._work <= earlier}

    def check(self, request: Message) -> Message:
        resolve(request["function"])  # imported from the original, before the folder changes
        os.chdir(request["folder"])
        return run_check(request["function"], request["turn"])

    def find(self, request: Message) -> Message:
        resolve(request["function"])
        return {}

    def hook(self, request: Message) -> Message:
        conversation, function = self._conversation_of(request), resolve(request["function"])
        earlier, conversation.history = (
            conversation.history,
            list(map(as_record, request["history"])),
        )
        try:
            if request["hook"] == "teardown":
                self.close(request)  # the agent lets go of what teardown takes away
        finally:
            try:
                result = finish(function(conversation))
            finally:
                conversation.history = earlier
        return {"result": result if request["hook"] == "observe" else None}

    def _conversation_of(self, request: Message) -> Conversation:
        """Hooks and the agent share one, and so its memory."""
        known, name = self._conversation, request["conversation"]
        if known is None or known.id != name:
            known = self._conversation = Conversation(name, request["given"], self._call_tool)
        return known
