"""Turns messages, in any format, into turns: what the agent was told, and what it said and did."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from evalkit.core.errors import AgentError
from evalkit.core.trials import Action, ErrorWhen, Observation
from evalkit.core.wording import as_text, show
from evalkit.providers.base import OUTPUT_TOOL
from evalkit.providers.parts import (
    Elsewhere,
    Json,
    Message,
    Reasoning,
    Reply,
    TextPart,
    ToolCall,
    ToolResult,
    Unreadable,
    expecting,
)
from evalkit.providers.registry import APIS, api_of_reply
from evalkit.providers.status import data_in, final_status
from evalkit.traces import ai_sdk, langchain

STORED: tuple[Callable[[Json], list[Message] | None], ...] = (
    langchain.stored,
    ai_sdk.stored,
    *(api.stored for api in APIS),
)


@dataclass
class _Turn:
    inputs: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    answered: bool = False

    def observation(self) -> Observation:
        seen = actions_and_answer(self.actions)
        seen["text"] = "\n".join(filter(None, self.texts)) or seen.get("text", "")
        if reasoning := "\n".join(filter(None, self.thoughts)):
            seen["trace"] = {"reasoning": reasoning}
        return seen


def actions_and_answer(calls: list[Action]) -> Observation:
    """Takes a call that only carries structured output for the reply's text, not for an action."""
    answers = [call["args"] for call in calls if OUTPUT_TOOL.fullmatch(call["name"])]
    actions = [call for call in calls if not OUTPUT_TOOL.fullmatch(call["name"])]
    return {"actions": actions} | ({"text": as_text(answers[-1])} if answers else {})


def read_conversation(entries: Any, error_when: ErrorWhen | None) -> list[tuple[str, Observation]]:
    """Returns each input, with what the agent said and did in answer."""
    opening, *turns = _TurnReader(read_stored(entries), error_when).turns
    turns = [turn for turn in turns if turn.answered]
    if not turns:
        return [("", opening.observation())] if opening.answered else []
    # A greeting answers no input, but nothing that the agent did may go unseen.
    turns[0].actions[:0] = opening.actions
    return [("\n".join(turn.inputs), turn.observation()) for turn in turns]


def read_turn(entries: Any, error_when: ErrorWhen | None) -> Observation:
    """Returns all that the agent said and did in these stored messages, as one turn."""
    transcript = _TurnReader(read_stored(entries), error_when)
    if not any(turn.answered for turn in transcript.turns):
        raise AgentError(f"the reply's messages hold nothing from the agent: {show(entries)}")
    return transcript.as_one_turn()


def observe_messages(messages: Iterable[Message], error_when: ErrorWhen | None) -> Observation:
    """Returns the text, the actions with their results, and any reasoning as the trace."""
    return _TurnReader(messages, error_when).as_one_turn()


def observe_reply(reply: Reply, error_when: ErrorWhen | None) -> Observation:
    seen = observe_messages(reply.messages, error_when)
    return seen | {"usage": reply.usage | reply.tokens} if reply.usage else seen


def overlay(read: Observation, own: Observation) -> Observation:
    """Lays the agent's own fields over those that were read.

    A trace that is a mapping is merged.
    """
    if "trace" in read and isinstance(own.get("trace"), dict):
        own = own | {"trace": read["trace"] | own["trace"]}
    return read | own


def read_stored(entries: Any) -> list[Message]:
    if not isinstance(entries, list):
        raise AgentError(f"messages must be a list, but is {show(entries)}")
    messages = []
    for number, entry in enumerate(entries, 1):
        try:
            with expecting("any messages that evalkit reads", entry):
                messages += _read_entry(entry)
        except AgentError as error:
            raise AgentError(f"message {number}: {error}") from None
    return messages


def _read_entry(entry: Any) -> list[Message]:
    if "role" not in entry and (api := api_of_reply(entry)):
        return api.reply(entry).messages
    for read in STORED:
        if (messages := read(entry)) is not None:
            return messages
    raise TypeError(entry)


class _TurnReader:
    def __init__(self, messages: Iterable[Message], error_when: ErrorWhen | None) -> None:
        self.turns = [_Turn()]
        self._error_when = error_when
        self._open: dict[str | None, list[Action]] = {}
        self._answered: dict[str | None, Action] = {}
        for message in messages:
            self._read(message)

    def as_one_turn(self) -> Observation:
        whole = _Turn()
        for turn in self.turns:
            whole.texts += turn.texts
            whole.thoughts += turn.thoughts
            whole.actions += turn.actions
        return whole.observation()

    def _read(self, message: Message) -> None:
        if message.role == "user":
            if self.turns[-1].answered or len(self.turns) == 1:
                self.turns.append(_Turn())
            self.turns[-1].inputs += message.texts
        turn = self.turns[-1]
        for part in message.parts:
            if isinstance(part, ToolCall):
                self._call(part)
            elif isinstance(part, ToolResult):
                self._answer(part)
            elif isinstance(part, Reasoning):
                turn.thoughts.append(part.text)
            elif isinstance(part, Elsewhere):
                raise Unreadable(f"the messages hold {part.what}, so what was said is not known")
            elif isinstance(part, TextPart) and message.role == "assistant":
                turn.texts.append(part.text)
        is_only_thought = all(isinstance(p, Reasoning) for p in message.parts)
        turn.answered |= message.role == "assistant" and not is_only_thought

    def _call(self, call: ToolCall) -> None:
        turn = self.turns[-1]
        action: Action = {"name": call.name, "args": call.args, "status": "unknown", "result": None}
        if call.server:
            action["server"] = call.server
        if call.approved_as and (asked := self._open.pop(call.approved_as, None)):
            turn.actions = [each for each in turn.actions if each is not asked[-1]]
        turn.actions.append(action)
        turn.answered = True
        self._open.setdefault(call.id, []).append(action)

    def _answer(self, result: ToolResult) -> None:
        action = self._take_open(result)
        if action is None:
            action = self._answered.get(result.id) if result.id else None
            if action is None:
                raise Unreadable(
                    f"the tool result {show(result.id or result.name or result.content)} answers "
                    "no call in these messages, so a call is missing from them"
                )
            if action["status"] == "error":  # a second result does not undo a failure
                return
        self._answered[result.id] = action
        settle(action, result, self._error_when)

    def _take_open(self, result: ToolResult) -> Action | None:
        if result.id and (waiting := self._open.get(result.id)):
            return waiting.pop()  # the latest: real logs reuse ids
        if result.id and result.id in self._answered:
            return None
        # Where either side has no id, results come in the order of their calls.
        for waiting in [self._open.get(None, [])] if result.id else self._open.values():
            for place, action in enumerate(waiting):
                if result.name in (None, action["name"]):
                    return waiting.pop(place)
        return None


def settle(action: Action, result: ToolResult, error_when: ErrorWhen | None) -> None:
    """Gives an action its result, and the status that follows from it."""
    action["status"] = final_status(result, error_when)
    action["result"] = data_in(result.content)
