"""Holds one trial's conversation with the agent. It grades nothing."""

import itertools
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from evalkit.adapters.base import Adapter, Budget, Conversation
from evalkit.adapters.replies import observe
from evalkit.model.case import Case
from evalkit.model.errors import AgentError, AgentTimeout, OutOfCalls
from evalkit.model.trial import Bill, Cause, Exchange, Fault
from evalkit.model.wording import count, show
from evalkit.runner.stubs import StubbedTools, merge_actions

if TYPE_CHECKING:
    from evalkit.adapters.hooks import Hooks

# Conversation ids differ between runs, since an agent may keep sessions under them.
_PROCESS = os.urandom(6).hex()
_serial = itertools.count(1)


class Transcript(Struct, frozen=True, gc=False):
    exchanges: tuple[Exchange, ...]
    fault: Fault | None = None
    calls: int = 0
    cache_hits: int = 0
    conversation: str = ""
    bill: Bill | None = None


def converse(
    adapter: Adapter,
    case: Case,
    number: int,
    budget: Budget,
    hooks: "Hooks | None" = None,
    cache: Path | None = None,
) -> Transcript:
    if not adapter.is_live:
        return _played_back(adapter, case, number)
    tools = StubbedTools(case)
    conversation = Conversation(
        f"{_PROCESS}-{next(_serial)}", number, case.starts_from, tools.call, budget, [], cache
    )
    settings = adapter.settings
    exchanges: list[Exchange] = []
    fault = session = around = None
    uses_stubs = False
    try:
        session = adapter.open(conversation)
        if hooks:
            around = hooks.around(session, conversation)
            around.setup()
        for turn in case.turns:
            tools.begin_turn(turn.tools)
            started = time.perf_counter()
            reply = session.send(turn.input)
            seconds = round(time.perf_counter() - started, 6)
            observation = observe(reply, settings.map, settings.error_when)
            tools.check_reported(observation.get("actions", []))
            if tools.calls:
                uses_stubs = True
                observation["actions"] = merge_actions(tools.calls, observation.get("actions", []))
            # The agent's history holds its own word, so that observing it cannot change it.
            conversation.history.append({"input": turn.input, **observation})
            if around:
                around.observe(observation)
            exchanges.append(Exchange(turn.input, observation, seconds))
            if tools.unstubbed and not fault:
                fault = Fault("unstubbed", tools.unstubbed, len(exchanges))
    except AgentError as error:
        # An agent that trips over a missing stub is better explained by the stub.
        message = "\n".join(filter(None, (tools.unstubbed, str(error))))
        cause = _cause(error)
        cause = "unstubbed" if tools.unstubbed and cause == "crash" else cause
        fault = Fault(cause, message, len(exchanges) + 1, case.turns[len(exchanges)].input)
    finally:
        for ending in (around and around.teardown, session and session.close):
            try:
                if ending:
                    ending()
            except AgentError as error:
                fault = fault or Fault(_cause(error), f"on closing: {error}", len(exchanges))
    if uses_stubs:
        # The agent has shown that its tools go through the stubs, so no call means no action.
        for exchange in exchanges:
            exchange.observation.setdefault("actions", [])
    name = conversation.id if any("prompts" in each.observation for each in exchanges) else ""
    counts = conversation.calls, conversation.cache_hits
    return Transcript(tuple(exchanges), fault, *counts, name, conversation.bill)


def _cause(error: AgentError) -> Cause:
    if isinstance(error, OutOfCalls):
        return "budget"
    return "timeout" if isinstance(error, AgentTimeout) else "crash"


def _played_back(adapter: Adapter, case: Case, number: int) -> Transcript:
    try:
        recorded = adapter.play_back(case.id, number)
    except AgentError as error:
        return Transcript((), Fault("crash", str(error)))
    if not case.turns:
        return Transcript(tuple(recorded))
    if len(recorded) != len(case.turns):
        sizes = f"{count(len(recorded), 'turn')}, and the case has {len(case.turns)}"
        return Transcript((), Fault("crash", f"the recording has {sizes}; record it again"))
    for turn_number, (turn, exchange) in enumerate(zip(case.turns, recorded, strict=True), 1):
        if exchange.input != turn.input:
            inputs = f"{show(exchange.input)}, and the case's is {show(turn.input)}"
            message = f"the recording's input is {inputs}; record it again"
            return Transcript((), Fault("crash", message, turn_number))
    return Transcript(tuple(recorded))
