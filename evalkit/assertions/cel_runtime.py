"""Runs expressions on Google's CEL runtime, with a guard for each of its quirks.

Compiled programs and activations are native objects that promise nothing about threads, so one lock
covers every use.
"""

import functools
import itertools
import math
import posixpath
import re
import threading
from collections.abc import Callable
from typing import Any

import msgspec
from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings  # type: ignore[import-untyped]

from evalkit.assertions.cel_syntax import NUL_STAND_IN, guarded
from evalkit.assertions.values import parse_json
from evalkit.assertions.view import FIELDS
from evalkit.core.errors import CannotCheck
from evalkit.core.wording import clip, show, unknown
from evalkit.syntax import patterns
from evalkit.syntax.words import fold

FUNCTIONS = ("findall", "fold", "glob", "parse_json", "sum")

Names = tuple[str, ...]

_TURN: Names = tuple(FIELDS)
_lock = threading.RLock()
_RISKY_JSON = re.compile(rb"\\u0000|\xef\xb7\x90|[0-9]{19}")
_MIXED_COMPARISON = re.compile(
    r"overload for '_(?:[<>]=?|[=!]=)_' applied to '\((?:int, double|double, int)\)'"
)


@functools.lru_cache(maxsize=16384)
def program(source: str, declared: Names = _TURN) -> Any:
    """Compiles an expression. Raises CannotCheck if that fails with the declared variables."""
    try:
        ready = guarded(source)
        with _lock:
            try:
                return _environment(declared).compile(ready)
            except RuntimeError as error:
                # The checker refuses `size(x) < 2.5`, which the runtime gets right.
                if not all(map(_MIXED_COMPARISON.search, _complaints(error))):
                    raise
                return _environment(declared).compile(ready, disable_check=True)
    except (RuntimeError, TypeError, UnicodeError) as error:
        raise CannotCheck(_compile_message(source, error, declared)) from None


def is_free(name: str, source: str, declared: Names = _TURN) -> bool:
    others = tuple(other for other in declared if other != name)
    with _lock:
        try:
            _environment(others).compile(guarded(source))
        except (RuntimeError, TypeError) as error:
            return re.search(rf"undeclared reference to '\.?{name}\b", str(error)) is not None
    return False


def activation(variables: dict[str, Any], declared: Names = _TURN) -> Any:
    """Binds variables for the runtime. They must have been through `admit`."""
    with _lock:
        return _environment(declared).Activation(variables)


def run(source: str, variables: Any, declared: Names = _TURN) -> Any:
    compiled = program(source, declared)
    with _lock:
        try:
            result = compiled.eval(variables)
            value = result.plain_value()
        except RuntimeError as error:
            raise CannotCheck(_run_message(str(error))) from None
        if value is True or value is False:
            return value
        if result.type() == cel.Type.ERROR:
            raise CannotCheck(_run_message(str(value)))
    return _release(value)


def admit(data: Any, rounded: dict[float, int]) -> Any:
    """Converts data to what the runtime can take.

    `rounded` collects the integers that became doubles.
    """
    if isinstance(data, str) and data.isascii():
        return data.replace("\0", NUL_STAND_IN)
    try:
        if not _RISKY_JSON.search(msgspec.json.encode(data)):
            return data
    except (UnicodeError, TypeError, ValueError, OverflowError):
        pass
    return _admit(data, rounded)


def _admit(data: Any, rounded: dict[float, int]) -> Any:
    if isinstance(data, str):
        if NUL_STAND_IN in data:
            raise CannotCheck("expressions cannot read text that holds the non-character U+FDD0")
        return re.sub("[\ud800-\udfff]", "\ufffd", data).replace("\0", NUL_STAND_IN)
    if isinstance(data, dict):
        return {_admit(key, rounded): _admit(item, rounded) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_admit(item, rounded) for item in data]
    if isinstance(data, int) and not -(2**63) <= data < 2**64:
        near = float(data) if data.bit_length() < 1024 else math.inf if data > 0 else -math.inf
        if rounded.setdefault(near, data) != data:
            raise CannotCheck("two integers beyond 64 bits are too close for an expression")
        return near
    return data


def _release(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(NUL_STAND_IN, "\0")
    if isinstance(value, list):
        return [_release(item) for item in value]
    if isinstance(value, dict):
        # The runtime's maps have no stable order.
        return {_release(key): _release(value[key]) for key in sorted(value, key=str)}
    if value is None or isinstance(value, int | float):
        return value
    raise CannotCheck(f"the expression gave a {type(value).__name__}, which is not JSON data")


def _complaints(error: Exception) -> list[str]:
    return re.findall(r"ERROR: <input>:-?\d+:-?\d+: (.*)", str(error)) or [str(error)]


def _compile_message(source: str, error: Exception, declared: Names) -> str:
    # A mixed comparison is allowed, so it is never the complaint to show.
    real = itertools.filterfalse(_MIXED_COMPARISON.search, _complaints(error))
    complaint = next(real, str(error)).replace("_guarded", "")
    if found := re.match(r"undeclared reference to '\.?(\w+)", complaint):
        if re.search(rf"\b{found[1]}\s*\(", source):
            known = (*FUNCTIONS, "size", "contains", "startsWith", "endsWith", "matches", "exists")
            if found[1] in known:
                return f"wrong use of {found[1]}() in {show(source)}"
            return f"{unknown('function', found[1], known)} (in {show(source)})"
        return f"{unknown('variable', found[1], declared)} (in {show(source)})"
    return f"the expression {show(source)} does not compile: {clip(complaint)}"


def _run_message(message: str) -> str:
    message = clip(re.sub(r"^[A-Z_]+: | \[[A-Z_]+\]$|_guarded|CannotCheck: ", "", message), 400)
    if "Iteration budget" in message:
        return "the expression passed the limit of 10,000 iterations; use a `python` assertion"
    if "Unimplemented type" in message:
        return "the expression gave an optional value; end it with orValue() or hasValue()"
    if "Key not found" in message:
        return f"{message.replace(' : ', ': ')}; if it is optional, test it first with has()"
    if "SELECT to non-message" in message:
        return "a key was looked for in a value that is not a mapping"
    if "double" in message and "int64" in message:
        return f"{message}; arithmetic needs one type of number, so wrap the integer in double()"
    return message


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    if not 0 <= start <= end <= len(text):
        raise CannotCheck(f"substring({start}, {end}) is outside a text of size {len(text)}")
    return text[start:end]


def _matches(text: str, pattern: str) -> bool:
    return patterns.search(pattern, text) is not None


def _findall(text: str, pattern: str) -> list[Any]:
    found = patterns.findall(pattern, text)
    return [list(groups) if isinstance(groups, tuple) else groups for groups in found]


def _glob(path: str, pattern: str) -> bool:
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(found: re.Match[str]) -> str:
        part = found[0]
        if len(part) > 2 and part[0] == "[":
            return re.sub(r"^\[!", "[^/", part.replace("\\", "\\\\"))
        return wildcards.get(part) or re.escape(part)

    body = re.sub(r"(?s)\*\*/?|\[[^\]]+\]|.", translate, pattern.removeprefix("./"))
    # Normalised, so that src/../secrets is not taken to be under src/.
    return _matches(posixpath.normpath(path) if path else path, rf"(?s)\A{body}\Z")


def _parse_json(text: str) -> Any:
    try:
        return parse_json(text)
    except ValueError as error:
        raise CannotCheck(f"parse_json() was given {show(text, 80)}: {error}") from None


def _sum(items: list[Any]) -> int | float:
    for item in items:
        if isinstance(item, bool) or not isinstance(item, int | float):
            raise CannotCheck(f"sum() takes numbers, not {show(item)}")
    return sum(items) if all(isinstance(item, int) for item in items) else math.fsum(items)


def _declare(name: str, function: Callable[..., Any], result: Any, *forms: Any) -> Any:
    """Declares a function to the runtime.

    Each form says whether it is a method, and gives its parameters' types.
    """

    def call(*arguments: Any) -> Any:
        return admit(function(*map(_release, arguments)), {})

    overloads = [
        cel.Overload(f"{name}_{number}", result, parameters, is_member=is_method, impl=call)
        for number, (is_method, parameters) in enumerate(forms)
    ]
    return cel.FunctionDecl(name, overloads)


@functools.cache
def _environment(declared: Names) -> Any:
    kind = cel.Type
    one, two = [kind.STRING], [kind.STRING, kind.STRING]
    cuts = [(True, [*one, kind.INT]), (True, [*one, kind.INT, kind.INT])]
    return cel.NewEnv(
        variables=dict.fromkeys(declared, kind.DYN),
        extensions=[
            ext_strings.ExtStrings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_bindings.ExtBindings(),
        ],
        functions=[
            _declare("findall", _findall, kind.LIST, (False, two)),
            _declare("fold", fold, kind.STRING, (False, one)),
            _declare("glob", _glob, kind.BOOL, (False, two)),
            _declare("parse_json", _parse_json, kind.DYN, (False, one)),
            _declare("sum", _sum, kind.DYN, (False, [kind.LIST])),
            _declare("substring_guarded", _substring, kind.STRING, *cuts),
            _declare("matches_guarded", _matches, kind.BOOL, (True, two), (False, two)),
        ],
    )
