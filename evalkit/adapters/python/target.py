"""Imports and calls a user's function or class. This runs beside the user's code."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, Dict

from evalkit.adapters.python.parameters import conversation_parameter

_OWN_FOLDER = os.path.dirname(__file__)
PACKAGE = os.path.dirname(os.path.dirname(_OWN_FOLDER)) + os.sep
_NOT_THE_USERS = (_OWN_FOLDER, PACKAGE + "system", "<", os.path.dirname(inspect.__file__))
_SHOWN_FRAMES = 3
_run: Any = None


class Record(Dict[str, Any]):
    """A mapping whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{name} was not observed; there is {', '.join(self)}")
        return self[name]


class Conversation:
    """What an agent may know of the conversation that it is in."""

    def __init__(self, id: str, given: Any, call_tool: Callable[[str, Any], Any]) -> None:
        self.id, self.given = id, given
        self.history: list[Record] = []
        self.memory: dict[str, Any] = {}
        self._call_tool = call_tool

    def call_tool(self, name: str, args: Any = None) -> Any:
        """The stub's answer, as {"status": ..., "result": ...}."""
        return self._call_tool(name, args)


class Target:
    """The user's function or class, and how it wants to be given the conversation."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.is_class = inspect.isclass(function)
        if self.is_class and not any("__call__" in vars(base) for base in function.__mro__):
            raise TypeError(f"{function.__name__} is a class without __call__(self, input)")
        call = function.__call__ if self.is_class else function
        if inspect.iscoroutinefunction(call):
            importlib.import_module("asyncio")  # once, before the workers fork
        self.builds = conversation_parameter(function, 0) if self.is_class else None
        self.answers = conversation_parameter(call, 2 if self.is_class else 1)


class Agent:
    """One conversation with the target. A class is built once for it."""

    def __init__(self, target: Target, conversation: Conversation) -> None:
        self.target, self.conversation = target, conversation
        self._call = target.function
        if target.is_class:
            self._call = self._invoke(target.builds)
        self.needs_closing = target.is_class and hasattr(self._call, "close")

    def answer(self, input: Any) -> Any:
        reply = finish(self._invoke(self.target.answers, input))
        if isinstance(reply.get("text") if isinstance(reply, dict) else reply, bytes):
            raise TypeError("the reply is bytes; decode it to text")
        return reply

    def close(self) -> None:
        if self.needs_closing:
            finish(self._call.close())

    def _invoke(self, asking: inspect.Parameter | None, *args: Any) -> Any:
        if asking is None:
            return self._call(*args)
        if asking.kind is asking.POSITIONAL_ONLY:
            return self._call(*args, self.conversation)
        return self._call(*args, **{asking.name: self.conversation})


def resolve(name: str) -> Any:
    """The callable that `module:attribute` names."""
    module_name, _, attributes = name.partition(":")
    found: Any = importlib.import_module(module_name)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    if not callable(found):
        raise TypeError(f"{name} is {type(found).__name__}, not a function or class")
    return found


def run_check(name: str, turn: dict[str, Any]) -> dict[str, Any]:
    """Ask a `python` assertion."""
    function = resolve(name)
    try:
        result = finish(function(as_record(turn)))
    except AssertionError as error:
        return {"passed": False, "detail": describe(error)}
    if result is True or result is False:
        return {"passed": result, "detail": "False"}
    return {"error": f"{name} must return True or False, but returned {result!r}"}


def as_record(turn: dict[str, Any]) -> Record:
    record = Record(turn)
    for key in ("actions", "prompts"):
        if key in turn:
            record[key] = [Record(item) for item in turn[key]]
    if "history" in turn:
        record["history"] = [as_record(earlier) for earlier in turn["history"]]
    return record


def finish(result: Any) -> Any:
    """Await a result if need be, on one loop, since clients stay bound to their first."""
    global _run
    if not inspect.isawaitable(result):
        return result
    if _run is None:
        import asyncio

        # Before Python 3.10, a lock or queue made by the import is bound to the default loop.
        runner = getattr(asyncio, "Runner", None)
        _run = runner().run if runner else _default_loop().run_until_complete

    async def wait() -> Any:
        return await result

    return _run(wait())


def pending_tasks() -> set[Any]:
    """They go on whenever the loop next runs."""
    if _run is None:
        return set()
    import asyncio

    owner = _run.__self__
    return asyncio.all_tasks(owner.get_loop() if hasattr(owner, "get_loop") else owner)


def _default_loop() -> Any:
    import asyncio

    try:
        return asyncio.get_event_loop()
    except RuntimeError:  # the import called asyncio.run
        return asyncio.new_event_loop()


def describe(error: BaseException) -> str:
    """The exception, and the last frames of the user's code that led to it."""
    import traceback

    # Formatting with the traceback is what adds "Did you mean" to a misspelt name.
    details = traceback.TracebackException.from_exception(error)
    lines = [line.rstrip() for line in details.format_exception_only()]
    frames = [
        frame
        for frame in details.stack
        if not frame.filename.startswith(_NOT_THE_USERS) or "site-packages" in frame.filename
    ]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    places = [
        f"  at {_short(frame.filename)}:{frame.lineno} in {frame.name}: {frame.line}"
        for frame in reversed(own[-_SHOWN_FRAMES:])
    ]
    if isinstance(error, SyntaxError):
        lines = [lines[-1], f"  at {_short(error.filename or '')}:{error.lineno}"]
    return "\n".join([*lines, *places]).encode(errors="backslashreplace").decode()


def _short(path: str) -> str:
    root = sys.path[0] + os.sep
    return path[len(root) :] if path.startswith(root) else path
