"""Runs an adapter's `setup`, `observe` and `teardown` functions around each trial."""

from dataclasses import replace
from typing import Any

from evalkit.adapters.base import HOOKS, CannotStart, Context, Conversation, Session, Settings
from evalkit.adapters.python.adapter import PythonSettings
from evalkit.adapters.python.workers import BorrowedWorker, Workers
from evalkit.core.errors import AgentError
from evalkit.core.trials import Observation
from evalkit.core.wording import show
from evalkit.system.channel import Message


class Hooks:
    """An adapter's hooks.

    They run in a Python agent's own process, or else in a worker each trial.
    """

    def __init__(self, settings: Settings, context: Context) -> None:
        self.functions = {hook: name for hook in HOOKS if (name := getattr(settings, hook))}
        python = settings.python if isinstance(settings, PythonSettings) else None
        self.workers = Workers(replace(context, python=python), settings.folders)
        for hook, name in self.functions.items():
            try:
                self.workers.ask_once({"op": "find", "function": name})
            except AgentError as error:
                self.close()
                raise CannotStart(f"cannot import {name}, its {hook}: {error}") from None

    def around(self, session: Session, conversation: Conversation) -> "TrialHooks":
        return TrialHooks(self, session, conversation)

    def close(self) -> None:
        self.workers.close()


class TrialHooks:
    def __init__(self, hooks: Hooks, session: Session, conversation: Conversation) -> None:
        self._hooks, self._session, self._conversation = hooks, session, conversation
        self._worker: BorrowedWorker | None = None

    def setup(self) -> None:
        self._run("setup")

    def observe(self, observation: Observation) -> None:
        """Merges what the hook returns into the state. Its keys replace the agent's own, whole."""
        if "observe" not in self._hooks.functions:
            return
        seen = self._run("observe")
        state = observation.get("state", {})
        if not isinstance(seen, dict) or not isinstance(state, dict):
            whose = "observe returned" if isinstance(state, dict) else "the agent's state is"
            odd = show(seen if isinstance(state, dict) else state)
            raise AgentError(f"{whose} {odd}, and only mappings can be merged into `state`")
        observation["state"] = state | seen

    def teardown(self) -> None:
        try:
            self._run("teardown")
        finally:
            if self._worker:
                self._worker.give_back()

    def _run(self, hook: str) -> Any:
        if not (name := self._hooks.functions.get(hook)):
            return None
        conversation = self._conversation
        request = {
            "op": "hook",
            "hook": hook,
            "function": name,
            "conversation": conversation.id,
            "given": conversation.given,
            "workspace": conversation.workspace and str(conversation.workspace),
            "history": conversation.history,
        }
        try:
            return (self._session.run_hook(request) or self._in_own_worker(request))["result"]
        except AgentError as error:
            raise type(error)(f"in {hook} ({name}): {error}") from None

    def _in_own_worker(self, request: Message) -> Message:
        if self._worker is None or self._worker.is_gone:
            self._worker = self._hooks.workers.borrow()
            if self._worker.listener:
                self._worker.listener.conversation = self._conversation.id
        return self._worker.ask(request)
