"""Imports and calls a user's function or class. This runs beside the user's code."""

from __future__ import annotations

import binascii
import importlib
import inspect
import json
import math
import os
import re
import sys
from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from inspect import Parameter
from typing import Any, Dict

from evalkit.core.limits import MAX_DEPTH

_NAMES = ("conversation", "conv", "convo")
_OTHER_THINGS = ("id", "history", "messages")
_DATA = r"(?i)(typing\.)?(optional\[|union\[)?(typing\.)?(str|int|float|bool|list|dict|sequence)\b"

_OWN_FOLDER = os.path.dirname(__file__)
PACKAGE = os.path.dirname(os.path.dirname(_OWN_FOLDER)) + os.sep
_NOT_THE_USERS = (_OWN_FOLDER, PACKAGE + "system", "<", os.path.dirname(inspect.__file__))
_SHOWN_FRAMES = 3
_run: Any = None
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def conversation_parameter(function: Any, inputs: int) -> Parameter | None:
    """Finds the parameter through which a target asks for the conversation.

    It is the required one after the first `inputs`, or else one with the conversation's name.
    """
    try:
        parameters = list(inspect.signature(function).parameters.values())[inputs:]
    except ValueError:
        return None
    for place, each in enumerate(parameters):
        is_next = place == 0 and each.kind <= Parameter.POSITIONAL_OR_KEYWORD
        name, is_required = each.name.strip("_").lower(), each.default is each.empty
        if name in _NAMES and (is_required or not _is_data(each)):
            if is_next:
                return each.replace(kind=Parameter.POSITIONAL_ONLY)
            if each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                return each
        elif is_next and is_required:
            if _is_data(each) or name.rpartition("_")[2] in _OTHER_THINGS:
                raise TypeError(
                    f"the target requires `{each}`, which evalkit cannot give; give it a default, "
                    "or take `conversation`, which has the id, given and history"
                )
            return each.replace(kind=Parameter.POSITIONAL_ONLY)
    return None


def _is_data(parameter: Parameter) -> bool:
    """Says whether a parameter's default or annotation shows that it holds plain data."""
    annotation = parameter.annotation
    written = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    has_data = isinstance(parameter.default, (str, int, float, list, tuple, dict))
    return has_data or re.match(_DATA, written) is not None


class TurnRecord(Dict[str, Any]):
    """A mapping whose keys are attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{name} was not observed; there is {', '.join(self)}")
        return self[name]


class AgentConversation:
    """What an agent may know of the conversation that it is in."""

    def __init__(self, id: str, given: Any, call_tool: Callable[[str, Any], Any]) -> None:
        self.id, self.given = id, given
        self.history: list[TurnRecord] = []
        self.memory: dict[str, Any] = {}
        self.workspace: os.PathLike[str] | None = None
        self._call_tool = call_tool

    def call_tool(self, name: str, args: Any = None) -> Any:
        """Returns the stub's answer, as {"status": ..., "result": ...}."""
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

    def __init__(self, target: Target, conversation: AgentConversation) -> None:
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


def resolve(name: str, wrap: Callable[[Any], Any] = lambda found: None) -> Any:
    """Imports the callable that `module:attribute` names. `wrap` may make one of another object."""
    module_name, _, attributes = name.partition(":")
    found: Any = importlib.import_module(module_name)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    if callable(function := found if callable(found) else wrap(found)):
        return function
    raise TypeError(f"{name} is {type(found).__name__}, not a function or class")


def run_check(name: str, turn: dict[str, Any]) -> dict[str, Any]:
    """Calls the function of a `python` assertion."""
    function = resolve(name)
    try:
        result = finish(function(as_record(turn)))
    except AssertionError as error:
        return {"passed": False, "detail": describe(error)}
    if result is True or result is False:
        return {"passed": result, "detail": "False"}
    return {"error": f"{name} must return True or False, but returned {result!r}"}


def as_record(turn: dict[str, Any]) -> TurnRecord:
    record = TurnRecord(turn)
    for key in ("actions", "prompts"):
        if isinstance(turn.get(key), list):
            record[key] = [TurnRecord(item) for item in turn[key]]
    if "history" in turn:
        record["history"] = [as_record(earlier) for earlier in turn["history"]]
    return record


def finish(result: Any) -> Any:
    """Awaits a result if need be, always on one loop, since clients stay bound to their first."""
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
    """Returns the tasks that would go on when the loop next runs."""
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
    """Returns an exception as text, with the last frames of the user's code that led to it."""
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


def encode(value: Any) -> bytes:
    try:
        return _to_json(_plain(value)).encode()
    except RecursionError:
        cause = f"the reply holds itself, or is nested over the limit of {MAX_DEPTH} levels"
        raise ValueError(cause) from None


def _plain(value: Any) -> Any:
    """Turns what users' code returned into JSON data. The agent's Python may have no library."""
    if value is None or type(value) in (str, int, bool):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else None
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump(mode="json"))
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return [_plain(item) for item in value]
    return _plain(_simpler(value))


def _simpler(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (bytes, bytearray)):
        return binascii.b2a_base64(value, newline=False).decode()
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat().replace("+00:00", "Z")
    if hasattr(value, "total_seconds"):
        return f"PT{value.total_seconds():.15g}S"
    if isinstance(value, (int, float)):
        return value.real
    if isinstance(value, (str, os.PathLike)) or kind.__module__ in ("decimal", "uuid"):
        return "".join(value if isinstance(value, str) else str(value))
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {each.name: getattr(value, each.name) for each in fields(value)}
    names = [each.name for each in getattr(kind, "__attrs_attrs__", ())]
    if names := names or list(getattr(kind, "__struct_fields__", ())):
        return {name: getattr(value, name) for name in names if not name.startswith("_")}
    raise TypeError(f"{kind.__name__} cannot become JSON; return text or plain data")
