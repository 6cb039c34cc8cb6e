"""What all frameworks share: a trial's session, the answer to an approval, and the reply."""

from __future__ import annotations

import importlib
import inspect
import json
import re
from contextlib import suppress
from typing import Any, Mapping, NamedTuple

from evalkit.adapters.python.target import AgentConversation, encode

_MODULES = {
    ("agents", "Agent"): "openai_agents",
    ("pydantic_ai", "AbstractAgent"): "pydantic_ai",
    ("pydantic_ai", "Agent"): "pydantic_ai",
    ("langgraph", "Pregel"): "langgraph",
    ("google", "BaseAgent"): "adk",
    ("google", "BaseNode"): "adk",
    ("google", "App"): "adk",
}
_YES = r"\W*(y|yes|yeah|yep|ok|okay|sure|true|(i )?(approve|confirm|agree)d?|go ahead|do it)\b"
_DOUBT = r"\b(no|not|never|but|wait|unless|instead)\b|n['’]t\b|\?"


class Call(NamedTuple):
    """A tool call as the framework saw it. Its status is "unknown" until it has run."""

    name: str
    args: Any
    status: str = "unknown"
    result: Any = None


class FrameworkSession:
    """One trial's conversation with `agent`. Each framework's module has a subclass, `Session`."""

    agent: Any

    def __init__(self, conversation: AgentConversation) -> None:
        self.conversation = conversation
        self.calls: dict[str, Call] = {}
        self.pending: list[Any] = []
        self.state: Mapping[str, Any] | None = None
        self._reported: set[str] = set()

    async def run(self, input: Any) -> Any:
        """Runs a turn, fills in `calls` and `pending`, and returns the answer or the question."""
        raise NotImplementedError

    async def __call__(self, input: Any) -> dict[str, Any]:
        if not self.pending:
            self.calls, self._reported = {}, set()
        text = as_text(await self.run(input))
        calls = {id: call for id, call in self.calls.items() if id not in self._reported}
        self._reported.update(id for id, call in calls.items() if call.status != "unknown")
        return {
            "text": text,
            "actions": [_as_data(call._asdict()) for call in calls.values()],
            "state": None if self.state is None else _as_data(self.state),
            "trace": {"approval_pending": bool(self.pending)},
        }

    def settle(self, id: str, result: Any, *, has_failed: bool) -> None:
        if id in self.calls:
            status = "error" if has_failed else "ok"
            self.calls[id] = self.calls[id]._replace(status=status, result=result)

    def question(self) -> str:
        """Returns what an application would ask its user about the calls that wait."""
        waiting = (call for call in self.calls.values() if call.status == "unknown")
        return "\n".join(f"Approve {call.name} with {as_text(call.args)}?" for call in waiting)

    def context(self, kind: Any) -> Any:
        """Returns the trial's context: a setup hook's, or else a `kind` made from `given`."""
        memory, given = self.conversation.memory, self.conversation.given
        if "context" in memory:
            return memory["context"]
        if hasattr(kind, "__dataclass_fields__") or hasattr(kind, "model_fields"):
            names = inspect.signature(kind).parameters
            try:
                memory["context"] = kind(**{k: v for k, v in given.items() if k in names})
            except (TypeError, ValueError) as error:
                advice = 'put its fields in `given`, or have a setup hook set memory["context"]'
                raise TypeError(f"cannot make the agent's context ({advice}): {error}") from None
        else:
            memory["context"] = given.get("context", given or None)
        return memory["context"]


def session_class(agent: Any) -> type | None:
    """Returns the class whose instances each talk to the object, if it is a known framework's."""
    for base in type(agent).__mro__:
        if name := _MODULES.get((base.__module__.partition(".")[0], base.__name__)):
            session = importlib.import_module(f"{__package__}.{name}").Session
            return type("Session", (session,), {"agent": agent})
    return None


def approves(input: Any) -> bool:
    """Says whether an input is a plain yes. Anything else refuses the calls that wait."""
    text = as_text(input).lower()
    return bool(re.match(_YES, text)) and not re.search(_DOUBT, text)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def as_args(args: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(args)
    return args


def _as_data(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the values that are not data, such as a client that the agent holds."""
    data = {}
    for name, value in values.items():
        with suppress(TypeError, ValueError):
            data[name] = json.loads(encode(value))
    return data
