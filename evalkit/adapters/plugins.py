"""Holds another package's adapter to the rules that the built-in ones keep by themselves."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from copy import deepcopy
from functools import partial
from queue import SimpleQueue
from typing import Any

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, Session
from evalkit.adapters.python.target import describe, encode
from evalkit.model import secrets
from evalkit.model.errors import AgentError, AgentTimeout
from evalkit.model.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.syntax.json_data import decode

_Task = tuple[Callable[[], Any], Future[Any]]


class _Lane:
    """One thread for all calls to one object, which may be bound to the thread that made it.

    A call that hangs cannot be stopped. It is left behind, and does not delay the exit.
    """

    def __init__(self) -> None:
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._is_stuck = False
        threading.Thread(target=self._serve, daemon=True).start()

    def call(self, function: Callable[[], Any], seconds: float) -> Any:
        outcome: Future[Any] = Future()
        self._tasks.put((function, outcome))
        if not wait([outcome], seconds).done:
            self._is_stuck = True
            raise AgentTimeout(f"no answer within {seconds:g} s; raise `timeout` if it needs more")
        error = outcome.exception()
        if error is None or isinstance(error, AgentError):
            return outcome.result()
        raise AgentError(str(error) if isinstance(error, CannotStart) else describe(error))

    def end(self, last: Callable[[], Any], seconds: float) -> None:
        try:
            if self._is_stuck:
                self._tasks.put((last, Future()))
            else:
                self.call(last, seconds)
        finally:
            self._tasks.put(None)

    def _serve(self) -> None:
        for function, outcome in iter(self._tasks.get, None):
            try:
                outcome.set_result(function())
            except BaseException as error:
                outcome.set_exception(error)


class GuardedAdapter(Adapter):
    def __init__(self, shape: type[Adapter], settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._lane = _Lane()
        try:
            self._inner: Adapter = self._lane.call(
                lambda: shape(settings, context), context.start_timeout
            )
        except AgentError as error:
            raise CannotStart(str(error)) from None

    def open(self, conversation: Conversation) -> Session:
        return _GuardedSession(self._inner, conversation, self.context.timeout)

    def close(self) -> None:
        try:
            self._lane.end(self._inner.close, self.context.timeout)
        except AgentError as error:
            # The verdicts are in, and stand.
            print(f"the adapter failed to close: {secrets.hide(str(error))}", file=sys.stderr)


class _GuardedSession(Session):
    def __init__(self, adapter: Adapter, conversation: Conversation, seconds: float) -> None:
        self._conversation, self._seconds, self._lane = conversation, seconds, _Lane()
        # It gets copies, so that what it changes reaches neither the case nor another trial.
        call_tool, conversation.given = conversation.call_tool, deepcopy(conversation.given)
        conversation.call_tool = partial(_call_with_copies, call_tool)
        try:
            self._inner: Session = self._lane.call(lambda: adapter.open(conversation), seconds)
        except AgentError:
            self._lane.end(lambda: None, seconds)
            raise

    def send(self, input: Any) -> Any:
        self._conversation.count_call()
        reply = self._lane.call(lambda: encode(self._inner.send(deepcopy(input))), self._seconds)
        if len(reply) > MAX_REPLY_BYTES:
            raise AgentError(TOO_LARGE)
        return decode(reply)

    def close(self) -> None:
        self._lane.end(lambda: self._inner.close(), self._seconds)


def _call_with_copies(call_tool: Callable[[str, Any], Any], name: str, args: Any = None) -> Any:
    return deepcopy(call_tool(name, deepcopy(args)))
