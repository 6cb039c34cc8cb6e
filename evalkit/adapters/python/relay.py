"""Lets the `python` adapter reach a callable that has no importable name, such as a closure.

The callable runs on another thread. So a turn can have a time limit, and an async agent
works while the caller's own event loop is running, as it is in a notebook.
"""

import asyncio
import contextvars
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from evalkit.adapters.python.target import Agent, AgentConversation, Target
from evalkit.adapters.registry import AdapterSpec
from evalkit.core.errors import Refused
from evalkit.suite.config import Project
from evalkit.system.threads import Executor

_served: contextvars.ContextVar[tuple[Target, float, str]] = contextvars.ContextVar("served")


def spec_for(agent: Callable[..., Any], project: Project) -> AdapterSpec:
    """Returns an adapter for the callable.

    It keeps the `path` that `python` assertions come from.
    """
    paths = (table.get("path", []) for table in _python_adapters(project))
    folders = [folder for path in paths for folder in (path if isinstance(path, list) else [path])]
    name = getattr(agent, "__name__", type(agent).__name__)
    table: dict[str, Any] = {"target": f"{__name__}:Relay", "path": folders}
    table["sandbox"] = all(each.get("sandbox") is not False for each in _python_adapters(project))
    return AdapterSpec(f"{name}()", "python", table)


def _python_adapters(project: Project) -> list[dict[str, Any]]:
    return [table for table in project.config.adapters.values() if table.get("type") == "python"]


@contextmanager
def serving(agent: Callable[..., Any], timeout: float) -> Iterator[None]:
    try:
        target = Target(agent)
    except TypeError as error:
        raise Refused(str(error)) from None
    token, path = _served.set((target, timeout, os.getcwd())), list(sys.path)
    try:
        yield
    finally:
        _served.reset(token)
        sys.path[:] = path


class Relay:
    """The adapter's target: one conversation with the callable that is being served."""

    def __init__(self, conversation: AgentConversation) -> None:
        target, self._timeout, folder = _served.get()
        os.chdir(folder)  # the callable was written for its caller's folder, not for the root
        self._conversation, self._is_abandoned = conversation, False
        self._agent: Agent = self._call(lambda: _AwaitingAgent(target, conversation, self._timeout))

    def __call__(self, input: Any) -> Any:
        return self._call(lambda: self._agent.answer(input))

    def close(self) -> None:
        if self._agent.needs_closing and not self._is_abandoned:
            self._call(self._agent.close)

    def _call(self, work: Callable[[], Any]) -> Any:
        if (executor := _thread.executor) is None:
            executor = _thread.executor = Executor(name="evalkit agent")
            executor.submit(lambda: setattr(_thread, "loop", asyncio.new_event_loop()))
        in_context = partial(contextvars.copy_context().run, work)
        try:
            if not (outcome := executor.attempt(in_context, self._timeout)):
                raise TimeoutError(f"no reply within {self._timeout:g} s")
        except BaseException:
            # No thread can be killed, so this one must not call the next trial's stubs.
            self._conversation._call_tool, self._is_abandoned = _too_late, True
            _thread.executor = None
            executor.submit(lambda: _thread.loop.close())
            executor.close()
            raise
        result, error = outcome
        if isinstance(error, asyncio.CancelledError):
            raise RuntimeError("the agent was cancelled").with_traceback(error.__traceback__)
        if error is not None:
            raise error
        return result


class _AwaitingAgent(Agent):
    """Awaits on its own thread's loop, where a coroutine that is too slow is cancelled."""

    def __init__(self, target: Target, conversation: AgentConversation, timeout: float) -> None:
        self._timeout = timeout
        super().__init__(target, conversation)

    def close(self) -> None:
        self._finish(self._call.close())

    def _invoke(self, asking: inspect.Parameter | None, *args: Any) -> Any:
        return self._finish(super()._invoke(asking, *args))

    def _finish(self, result: Any) -> Any:
        if not inspect.isawaitable(result):
            return result
        # A little later than the relay gives up, so that its message is the one reported.
        return _thread.loop.run_until_complete(asyncio.wait_for(result, self._timeout + 0.1))


class _PerThread(threading.local):
    """Holds a caller's `executor`, and that executor's `loop`.

    Both outlive a run, since async clients stay bound to the first loop that they ran on.
    """

    executor: Executor | None = None
    loop: asyncio.AbstractEventLoop


_thread = _PerThread()


def _too_late(name: str, args: Any) -> NoReturn:
    raise TimeoutError(f"{name} was called after the trial's time ran out")
