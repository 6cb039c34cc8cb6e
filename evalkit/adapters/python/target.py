"""Imports and calls a user's function or class. This runs beside the user's code."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from evalkit.model.limits import MAX_DEPTH

_OWN_FOLDER = os.path.dirname(__file__)
PACKAGE = os.path.dirname(os.path.dirname(_OWN_FOLDER)) + os.sep
_NOT_THE_USERS = (_OWN_FOLDER, PACKAGE + "system", "<", os.path.dirname(inspect.__file__))
_SHOWN_FRAMES = 3
_runner: Any = None


class Record(dict[str, Any]):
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
        self.builds = _how_to_pass(function, 0) if self.is_class else "not"
        self.answers = _how_to_pass(call, 2 if self.is_class else 1)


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

    def _invoke(self, passing: str, *args: Any) -> Any:
        if passing == "position":
            return self._call(*args, self.conversation)
        if passing == "keyword":
            return self._call(*args, conversation=self.conversation)
        return self._call(*args)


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
    global _runner
    if not inspect.isawaitable(result):
        return result
    if _runner is None:
        import asyncio

        _runner = asyncio.Runner()

    async def wait() -> Any:
        return await result

    return _runner.run(wait())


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
    return path.removeprefix(sys.path[0] + os.sep)


def _as_data(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "items"):
        return dict(value.items())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, int | float):
        return value.real
    if type(value).__name__ == "deque":
        return list(value)
    raise TypeError(f"{type(value).__name__} cannot become JSON; return text or plain data")


_encoder = msgspec.json.Encoder(enc_hook=_as_data)


def encode(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except RecursionError:
        cause = f"the reply holds itself, or is nested over the limit of {MAX_DEPTH} levels"
        raise ValueError(cause) from None


def _how_to_pass(function: Any, position: int) -> str:
    """An optional parameter such as `temperature=0` is not asking for the conversation."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[position:]
    except ValueError:
        return "not"
    if parameters and parameters[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD:
        first = parameters[0]
        if first.default is first.empty or first.name.lstrip("_").startswith("conv"):
            return "position"
    return "keyword" if any(each.name == "conversation" for each in parameters) else "not"
