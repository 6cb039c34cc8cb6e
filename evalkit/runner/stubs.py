"""Answers an agent's tool calls from the case's stubs, and records them."""

from collections import Counter
from typing import Any

from evalkit.assertions.values import matches
from evalkit.model.case import ANY_TOOL, Case, Stub, Stubs
from evalkit.model.errors import AgentError, CannotCheck
from evalkit.model.limits import MAX_TOOL_CALLS
from evalkit.model.observation import Action
from evalkit.model.wording import count, nearest, show


class StubbedTools:
    """The tools of one trial."""

    def __init__(self, case: Case) -> None:
        self._case_stubs = case.tools or {}
        self._turn_stubs: Stubs = {}
        self._turn = 0
        self._answered: Counter[tuple[Any, ...]] | None = None
        self.calls: list[Action] = []
        self.unstubbed = ""
        """What to tell the user about the first call that no stub answered."""

    def begin_turn(self, stubs: Stubs | None) -> None:
        self._turn_stubs, self.calls = stubs or {}, []
        self._turn += 1

    def call(self, name: str, args: Any) -> dict[str, Any]:
        if len(self.calls) >= MAX_TOOL_CALLS:
            raise AgentError(f"over the limit of {MAX_TOOL_CALLS:,} tool calls in one turn")
        args = {} if args is None else args
        try:
            stub = self._next_stub(name, args)
        except CannotCheck as error:
            stub = None
            self.unstubbed = self.unstubbed or f"the args of tools.{name} cannot decide: {error}"
        if stub is None:
            self.unstubbed = self.unstubbed or self._explain(name, args)
            stub = Stub("error", f"no stub for {name}")
        self.calls.append(
            {"name": name, "args": args, "status": stub.status, "result": stub.result}
        )
        return {"status": stub.status, "result": stub.result}

    def check_reported(self, reported: list[Action]) -> None:
        """Notes a reported call to a stubbed tool that did not come through its stub."""
        known = self._case_stubs | self._turn_stubs
        stubbed = {name for name, stubs in known.items() if not any(s.optional for s in stubs)}
        if self.unstubbed or not stubbed:
            return
        reached = Counter(call["name"] for call in self.calls)
        names = Counter(action["name"] for action in reported if action["name"] in stubbed)
        if name := next(iter(names - reached), None):
            self.unstubbed = (
                f"the agent reports {count(names[name], 'call')} to {name}, but its stub got "
                f"{reached[name] or 'none'}, so the real tool may have run; have the agent call "
                f"it through evalkit (`conversation.call_tool`), or remove tools.{name}"
            )

    def _next_stub(self, name: str, args: Any) -> Stub | None:
        if name not in self._turn_stubs and name not in self._case_stubs:
            name = ANY_TOOL
        in_turn = name in self._turn_stubs
        entries = (self._turn_stubs if in_turn else self._case_stubs).get(name, ())
        fitting: list[int] = []
        is_specific = False
        for index, stub in enumerate(entries):
            # After an entry with `args`, one without is the fallback for other calls.
            if stub.args is None and not is_specific:
                fitting.append(index)
            elif stub.args is not None and matches(stub.args, args):
                fitting.append(index)
                is_specific = True
        if not fitting:
            return None
        answered = self._answered = self._answered or Counter()
        sequence = (self._turn if in_turn else 0, name, *fitting)
        answered[sequence] += 1
        return entries[fitting[min(answered[sequence], len(fitting)) - 1]]

    def _explain(self, name: str, args: Any) -> str:
        known = self._case_stubs | self._turn_stubs
        called = f"the agent called {name} with {show(args)}"
        if name in known:
            return f"{called}, which matches the args of no stub; add an entry under tools.{name}"
        hint = f" (there is one for {guess})" if (guess := nearest(name, known)) else ""
        return f"{called}, which has no stub{hint}; add `tools: {{{name}: {{result: ...}}}}`"


def merge_actions(calls: list[Action], reported: list[Action]) -> list[Action]:
    """A reported action that repeats a stub call's name is that call, and gives it its place."""
    unpaired = list(calls)
    placed = []
    for action in reported:
        twin = next((i for i, call in enumerate(unpaired) if call["name"] == action["name"]), None)
        placed.append(action if twin is None else unpaired.pop(twin))
    return unpaired + placed
