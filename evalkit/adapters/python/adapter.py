"""The `python` adapter: a function or class, imported from the project."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, FunctionName, Session
from evalkit.adapters.environment import TappableSettings
from evalkit.adapters.python.workers import BorrowedWorker, CallTool, Workers, interpreter
from evalkit.core.errors import AgentError
from evalkit.suite.config import Text
from evalkit.syntax.json_data import decode
from evalkit.system.channel import Message


class PythonSettings(TappableSettings, frozen=True, kw_only=True):
    target: FunctionName
    python: Text | None = None


class PythonAdapter(Adapter):
    settings_type = PythonSettings

    def __init__(self, settings: PythonSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._agent = (_InProcess if context.in_process else Workers)(
            replace(context, python=settings.python), settings.folders, settings.target
        )

    def open(self, conversation: Conversation) -> Session:
        borrowed = self._agent.borrow(conversation.call_tool)
        if isinstance(borrowed, BorrowedWorker):
            borrowed.worker.forget_log()
        if borrowed.listener:
            borrowed.listener.conversation = conversation.id
        return _PythonSession(borrowed, conversation, self.context)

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
        "workspace": conversation.workspace and str(conversation.workspace),
    }


class _PythonSession(Session):
    def __init__(
        self, agent: "BorrowedWorker | _InProcess", conversation: Conversation, context: Context
    ) -> None:
        self._agent, self._conversation, self._context = agent, conversation, context
        self._needs_closing = False

    def send(self, input: Any) -> Any:
        self._context.count_turn(self._conversation)
        self._needs_closing = True  # if the turn raises, an instance may be left open
        answer = self._agent.ask(_turn_request(self._conversation, input))
        self._needs_closing = answer["needs_closing"]
        return answer["reply"]

    def run_hook(self, request: Message) -> Message | None:
        return None if self._agent.is_gone else self._agent.ask(request)

    def close(self) -> None:
        try:
            if self._needs_closing and not self._agent.is_gone:
                self._agent.ask({"op": "close"})
        finally:
            self._agent.give_back()


class _InProcess:
    """Runs the agent in evalkit's own process and thread, with no time limit, for debuggers."""

    is_gone = False

    def __init__(self, context: Context, path: list[str], target: str) -> None:
        from evalkit.adapters.python.host import UserCode
        from evalkit.adapters.python.imports import CheckoutFinder, check_by_content

        if os.path.dirname(interpreter(context)) != os.path.dirname(sys.executable):
            raise CannotStart(
                f"--in-process cannot use {context.python}; leave the flag out, "
                "or install evalkit in that environment and run it from there"
            )
        self._user_code = UserCode(
            lambda name, args: _copy(self._call_tool(_copy(name), _copy(args)))
        )
        self.listener = context.tap.own_listener() if context.tap else None
        self._variables = (
            context.tap.variables(self.listener.port) if context.tap and self.listener else {}
        )
        self._previous_folder = os.getcwd()
        os.chdir(context.root)
        folders = [str(context.root / folder) for folder in (".", *path)]
        self._checkout = CheckoutFinder(str(context.root))
        self._checkout.enter()
        check_by_content()
        try:
            self._checkout.refuse_what_is_loaded()
            self.ask({"op": "load", "path": folders, "target": target})
        except (AgentError, ImportError) as error:
            self.close()
            raise CannotStart(f"cannot import {target}: {error}") from None

    def borrow(self, call_tool: CallTool) -> "_InProcess":
        self._call_tool: CallTool = call_tool
        return self

    def ask(self, request: Message) -> Message:
        from evalkit.adapters.python.target import describe

        try:
            with _exported(self._variables):
                return dict(_copy(getattr(self._user_code, request["op"])(_copy(request))))
        except (Exception, SystemExit) as error:
            raise AgentError(describe(error)) from None

    def give_back(self) -> None:
        """Does nothing, since this agent holds one conversation at a time."""

    def close(self) -> None:
        from evalkit.adapters.python.imports import check_as_usual

        check_as_usual()
        self._checkout.leave()
        os.chdir(self._previous_folder)


@contextmanager
def _exported(variables: dict[str, str]) -> Iterator[None]:
    """Sets the variables only while the agent runs, since a judge reads the same ones."""
    earlier = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in earlier.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _copy(value: Any) -> Any:
    from evalkit.adapters.python.target import encode

    return decode(encode(value), wrappers=1)
