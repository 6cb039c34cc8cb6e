"""Holds another package's adapter to the rules that the built-in ones keep by themselves."""

import sys
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from evalkit.adapters.base import Adapter, CannotStart, Context, Conversation, Session
from evalkit.adapters.python.target import describe, encode
from evalkit.core import secrets
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.core.limits import MAX_REPLY_BYTES, TOO_LARGE
from evalkit.syntax.json_data import decode
from evalkit.system.threads import Executor


class _PluginThread:
    """Makes all calls to one object on one thread, since it may be bound to that thread.

    A call that hangs cannot be stopped. It is left behind, and does not delay the exit.
    """

    def __init__(self) -> None:
        self._executor, self._is_stuck = Executor(), False

    def call(self, function: Callable[[], Any], seconds: float) -> Any:
        if not (outcome := self._executor.attempt(function, seconds)):
            self._is_stuck = True
            raise AgentTimeout(f"no answer within {seconds:g} s; raise `timeout` if it needs more")
        result, error = outcome
        if error is None:
            return result
        if isinstance(error, AgentError):
            raise error
        raise AgentError(str(error) if isinstance(error, CannotStart) else describe(error))

    def end(self, last: Callable[[], Any], seconds: float) -> None:
        try:
            if self._is_stuck:
                self._executor.submit(last)
            else:
                self.call(last, seconds)
        finally:
            self._executor.close()


class GuardedAdapter(Adapter):
    def __init__(self, shape: type[Adapter], settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._caller = _PluginThread()
        try:
            self._inner: Adapter = self._caller.call(
                lambda: shape(settings, context), context.start_timeout
            )
        except AgentError as error:
            raise CannotStart(str(error)) from None

    def open(self, conversation: Conversation) -> Session:
        return _GuardedSession(self._inner, conversation, self.context.timeout)

    def close(self) -> None:
        try:
            self._caller.end(self._inner.close, self.context.timeout)
        except AgentError as error:
            # The verdicts are in, and stand.
            print(f"the adapter failed to close: {secrets.hide(str(error))}", file=sys.stderr)


class _GuardedSession(Session):
    def __init__(self, adapter: Adapter, conversation: Conversation, seconds: float) -> None:
        self._conversation, self._seconds, self._caller = conversation, seconds, _PluginThread()
        # It gets copies, so that what it changes reaches neither the case nor another trial.
        call_tool, conversation.given = conversation.call_tool, deepcopy(conversation.given)
        conversation.call_tool = partial(_call_with_copies, call_tool)
        try:
            self._inner: Session = self._caller.call(lambda: adapter.open(conversation), seconds)
        except AgentError:
            self._caller.end(lambda: None, seconds)
            raise

    def send(self, input: Any) -> Any:
        self._conversation.count_call()
        reply = self._caller.call(lambda: encode(self._inner.send(deepcopy(input))), self._seconds)
        if len(reply) > MAX_REPLY_BYTES:
            raise AgentError(TOO_LARGE)
        return decode(reply)

    def close(self) -> None:
        self._caller.end(lambda: self._inner.close(), self._seconds)


def _call_with_copies(call_tool: Callable[[str, Any], Any], name: str, args: Any = None) -> Any:
    return deepcopy(call_tool(name, deepcopy(args)))
