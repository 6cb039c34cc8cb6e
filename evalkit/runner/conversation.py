"""Holds one trial's conversation with the agent. It grades nothing."""

import itertools
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from evalkit.adapters.base import Adapter, Budget, Conversation
from evalkit.adapters.replies import observe
from evalkit.model.case import Case, Turn
from evalkit.model.errors import AgentError, AgentTimeout, OutOfCalls, UserFailed
from evalkit.model.observation import Observation
from evalkit.model.trial import Bill, Cause, Exchange, Fault
from evalkit.model.wording import count, show
from evalkit.runner.stubs import StubbedTools, merge_actions

if TYPE_CHECKING:
    from evalkit.adapters.hooks import Hooks
    from evalkit.adapters.tap.proxy import Tap
    from evalkit.adapters.tap.source import Source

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
    unfilled: tuple[Exchange, ...] | None = None
    """If the tap saw no request: the exchanges without what it filled in."""
    tapped: tuple[str, ...] = ()


def converse(
    adapter: Adapter,
    case: Case,
    number: int,
    budget: Budget,
    hooks: "Hooks | None" = None,
    cache: Path | None = None,
    source: "Source | None" = None,
    tap: "Tap | None" = None,
    player: Adapter | None = None,
) -> Transcript:
    if not adapter.is_live:
        return _played_back(adapter, case, number)
    tools = StubbedTools(case)
    conversation = Conversation(
        f"{_PROCESS}-{next(_serial)}", number, case.starts_from, tools.call, budget, [], cache
    )
    conversation.source = source if adapter.is_model else None
    settings = adapter.settings
    exchanges: list[Exchange] = []
    fault = session = around = None
    uses_stubs = False
    tapped = tap.begin(conversation, source) if tap and source else None
    is_whole = False
    filled: Observation = {}
    fills: list[Observation] = []
    turns: Iterable[Turn] = case.turns
    turn = case.turns[0]
    if case.user:
        from evalkit.runner.users import ReactingUser

        turns = ReactingUser(case, conversation, player, source).turns(exchanges)
    try:
        session = adapter.open(conversation)
        if hooks:
            around = hooks.around(session, conversation)
            around.setup()
        for turn in turns:
            tools.begin_turn(turn.tools)
            if tapped and around:
                tapped.take_turn()  # a hook's requests are not the agent's
            if source:
                source.begin_turn()
            started = time.perf_counter()
            reply = session.send(turn.input)
            seconds = round(time.perf_counter() - started, 6)
            observation = observe(reply, settings.map, settings.error_when)
            if tapped:
                filled = {k: v for k, v in tapped.take_turn().items() if k not in observation}
                observation |= filled
            tools.check_reported(observation.get("actions", []))
            if tools.calls:
                uses_stubs = True
                filled.pop("actions", None)
                observation["actions"] = merge_actions(tools.calls, observation.get("actions", []))
            # The agent's history holds its own word, so that observing it cannot change it.
            own = {k: v for k, v in observation.items() if k not in filled}
            conversation.history.append({"input": turn.input, **own})
            if around:
                around.observe(observation)
            exchanges.append(Exchange(turn.input, observation, seconds))
            fills.append(filled)
            if tools.unstubbed and not fault:
                fault = Fault("unstubbed", tools.unstubbed, len(exchanges))
            if source and (unused := source.end_turn()) and not fault:
                fault = Fault("crash", unused, len(exchanges))
        is_whole = True
    except AgentError as error:
        error = tap.explain(tapped, error) if tap and tapped else error
        # An agent that trips over a missing stub is better explained by the stub.
        message = "\n".join(filter(None, (tools.unstubbed, str(error))))
        cause = _cause(error)
        cause = "unstubbed" if tools.unstubbed and cause == "crash" else cause
        is_users = isinstance(error, UserFailed)
        fault = Fault(cause, message, len(exchanges) + 1, None if is_users else turn.input)
    finally:
        for ending in (around and around.teardown, session and session.close):
            try:
                if ending:
                    ending()
            except AgentError as error:
                fault = fault or Fault(_cause(error), f"on closing: {error}", len(exchanges))
        if tap and tapped:
            tap.end(tapped, is_whole=is_whole)
            if tapped.error and not fault:
                fault = Fault(_cause(tapped.error), str(tapped.error), len(exchanges))
    if source and not tapped:
        from evalkit.adapters.tap.source import NoAnswer

        try:
            source.finish(is_whole=is_whole)
        except NoAnswer as error:
            fault = fault or Fault("crash", str(error), len(exchanges))
    if fault and source and source.has_missed:
        fault = replace(fault, cause="diverged", seen=tapped.seen if tapped else None)
    unfilled = None
    if tapped and not tapped.requests:
        unfilled = tuple(map(_without, exchanges, fills))
    if uses_stubs:
        # The agent has shown that its tools go through the stubs, so no call means no action.
        for exchange in (*exchanges, *(unfilled or ())):
            exchange.observation.setdefault("actions", [])
    name = conversation.id if any("prompts" in each.observation for each in exchanges) else ""
    counts = conversation.calls, conversation.cache_hits
    return Transcript(
        tuple(exchanges),
        fault,
        *counts,
        name,
        conversation.bill,
        unfilled,
        tuple(sorted({name for each in fills for name in each})),
    )


def _without(exchange: Exchange, filled: Observation) -> Exchange:
    """A hook may have replaced what the tap filled in."""
    fields = exchange.observation.items()
    own = {name: value for name, value in fields if name not in filled or filled[name] is not value}
    return Exchange(exchange.input, own, exchange.seconds)


def _cause(error: AgentError) -> Cause:
    if isinstance(error, OutOfCalls):
        return "budget"
    if isinstance(error, UserFailed):
        return "user"
    return "timeout" if isinstance(error, AgentTimeout) else "crash"


def _played_back(adapter: Adapter, case: Case, number: int) -> Transcript:
    try:
        recorded = adapter.play_back(case.id, number)
    except AgentError as error:
        return Transcript((), Fault("crash", str(error)))
    if not case.turns or case.user:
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
