"""The `python` adapter: a function or class, imported from the project."""

import os
from typing import Any

from evalkit.adapters.base import (
    Adapter,
    CannotStart,
    Context,
    Conversation,
    FunctionName,
    Session,
    Settings,
)
from evalkit.adapters.python.workers import Message, UserCodeError, Worker, Workers
from evalkit.model.errors import AgentError
from evalkit.syntax.json_data import decode


class PythonSettings(Settings, frozen=True, kw_only=True):
    target: FunctionName


class PythonAdapter(Adapter):
    settings_type = PythonSettings

    def __init__(self, settings: PythonSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._agent = (_InProcess if context.in_process else Workers)(
            context, settings.folders, settings.target
        )

    def open(self, conversation: Conversation) -> Session:
        if isinstance(self._agent, Workers):
            return _WorkerSession(self._agent, conversation)
        return _InProcessSession(self._agent, conversation)

    def close(self) -> None:
        self._agent.close()


def _turn_request(conversation: Conversation, input: Any) -> Message:
    if conversation.history:
        return {"op": "turn", "input": input, "previous": conversation.history[-1]}
    return {
        "op": "turn",
        "input": input,
        "conversation": conversation.id,
        "given": conversation.given,
    }


class _WorkerSession(Session):
    def __init__(self, workers: Workers, conversation: Conversation) -> None:
        self._workers, self._conversation = workers, conversation
        self._worker: Worker | None = workers.pool.take()
        self._worker.forget_log()
        self._needs_closing = False

    def send(self, input: Any) -> Any:
        self._conversation.count_call()
        self._needs_closing = True  # if the turn raises, an instance may be left open
        answer = self._ask(_turn_request(self._conversation, input))
        self._needs_closing = answer["needs_closing"]
        return answer["reply"]

    def run_hook(self, request: Message) -> Message | None:
        return self._ask(request) if self._worker else None

    def close(self) -> None:
        try:
            if self._worker and self._needs_closing:
                self._ask({"op": "close"})
        finally:
            if self._worker:
                self._workers.pool.give_back(self._worker)

    def _ask(self, request: Message) -> Message:
        assert self._worker is not None
        try:
            return self._workers.ask(self._worker, request, self._conversation.call_tool)
        except BaseException as error:
            if not isinstance(error, UserCodeError):
                self._worker = None
            raise


class _InProcess:
    """For debuggers: the agent shares evalkit's process and thread, and has no time limit."""

    def __init__(self, context: Context, path: list[str], target: str) -> None:
        from evalkit.adapters.python.service import Service

        self.conversation: Conversation | None = None
        self._service = Service(self._call_tool)
        self._previous_folder = os.getcwd()
        os.chdir(context.root)
        folders = [str(context.root / folder) for folder in (".", *path)]
        try:
            self.ask({"op": "load", "path": folders, "target": target})
        except AgentError as error:
            self.close()
            raise CannotStart(f"cannot import {target}: {error}") from None

    def ask(self, request: Message) -> Message:
        from evalkit.adapters.python.target import describe

        try:
            return dict(_copy(getattr(self._service, request["op"])(_copy(request))))
        except (Exception, SystemExit) as error:
            raise AgentError(describe(error)) from None

    def close(self) -> None:
        os.chdir(self._previous_folder)

    def _call_tool(self, name: str, args: Any) -> Any:
        assert self.conversation is not None
        return _copy(self.conversation.call_tool(_copy(name), _copy(args)))


class _InProcessSession(Session):
    def __init__(self, agent: _InProcess, conversation: Conversation) -> None:
        self._agent, self._conversation = agent, conversation
        agent.conversation = conversation

    def send(self, input: Any) -> Any:
        self._conversation.count_call()
        return self._agent.ask(_turn_request(self._conversation, input))["reply"]

    def run_hook(self, request: Message) -> Message | None:
        return self._agent.ask(request)

    def close(self) -> None:
        self._agent.ask({"op": "close"})


def _copy(value: Any) -> Any:
    from evalkit.adapters.python.target import encode

    return decode(encode(value), wrappers=1)
