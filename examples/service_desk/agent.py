"""One turn, from the user's words to a committed state and a reply."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from .actions import QUESTIONS, Action
from .events import Event
from .extract import extract, language_of
from .gates import decide
from .plan import plan
from .reduce import reduce
from .render import render, safe_reply
from .state import State
from .submit import arguments, read_receipt, record_attempt
from .validate import veto


class Conversation(Protocol):
    """All that the agent needs from its host."""

    @property
    def given(self) -> Mapping[str, Any] | None: ...

    def call_tool(self, name: str, args: dict[str, object]) -> Mapping[str, Any]: ...


class ServiceDesk:
    """One conversation. Call it with each of the user's messages."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        given = conversation.given or {}
        self.state = State(followup_intent=bool(given.get("followup_intent")))
        self.language = "en"
        self.asked: str | None = None

    def __call__(self, text: str) -> dict[str, object]:
        self.language = language_of(text, self.language)
        events = extract(text, self.asked, self.state.last_given)
        state = reduce(self.state, events)
        decision = decide(state, events)
        allowed, actions = decision.allowed, plan(state, decision.allowed)

        message = None
        if Action.SUBMIT_REQUEST in actions:
            receipt, message = self._submit(state)
            events.append(receipt)
            state = reduce(self.state, [receipt])
            reports = decide(state, [receipt]).allowed
            allowed += reports
            actions += plan(state, reports)

        draft = render(state, actions, events, message, self.language)
        vetoed = veto(draft, state)
        self._commit(state)
        if actions != [Action.ANSWER_QUESTION]:  # a side question leaves ours open
            self.asked = QUESTIONS.get(actions[-1])
        return {
            "text": safe_reply(actions, self.language) if vetoed else draft,
            "state": self.state.to_json(),
            "actions": actions,
            "trace": {
                "events": [event.to_json() for event in events],
                "followup_gate": decision.followup,
                "submission_gate": decision.submission,
                "allowed_actions": allowed,
                "draft": draft,
                "veto": vetoed,
            },
        }

    def _submit(self, state: State) -> tuple[Event, str | None]:
        # Commit first: if the call raises, the request is pending and is not sent twice.
        self._commit(record_attempt(state))
        answer = self.conversation.call_tool(Action.SUBMIT_REQUEST.value, arguments(self.state))
        return read_receipt(answer)

    def _commit(self, state: State) -> None:
        self.state = replace(state, version=state.version + 1)
