"""Decides whether two requests to a model are the same, and says how they differ."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from evalkit.core.secrets import STAND_IN
from evalkit.core.wording import show
from evalkit.syntax import patterns

FieldPath = tuple[str | int, ...]
Leaves = dict[FieldPath, str]
"""A request in the form that is compared: each plain value as JSON, under its path."""
_IGNORED = "<ignored>"
_FIELD = re.compile(r"(?:[A-Za-z_][\w-]*(?:\[(?:\d+|\*)?\])*(?:\.\d+|\.\*)*\.)*[A-Za-z_][\w-]*")
_NEVER_READ = ("prompt_cache_key",)  # some clients draw one for each run
_HISTORIES = ("messages", "input", "contents")
_IDS = ("id", "call_id", "tool_call_id", "tool_use_id", "approval_request_id")
_TOOLS_OWN = ("input", "args", "arguments", "response", "output")
_DECLARED = ("functionDeclarations", "function_declarations")
_INSIDE_TEXT = "(JSON)"
_DIFFERENCES_SHOWN = 3
_CONTEXT = 30
_as_json = json.JSONEncoder(ensure_ascii=False).encode  # json.dumps makes one for each value


class Matcher:
    """Compares requests.

    An entry of `ignore` is a field if it reads like `a.b`, or else a regex.
    """

    def __init__(self, ignore: Sequence[str] = ()) -> None:
        fields = [each for each in ignore if _FIELD.fullmatch(each)]
        self._fields = [re.findall(r"[\w-]+|\*", each.replace("[]", "[*]")) for each in fields]
        self._patterns = [each for each in ignore if each not in fields]

    def leaves(self, body: Any) -> Leaves:
        """Returns a request's body in the form that is compared, or raises CannotCheck."""
        found: Leaves = {}
        ids: dict[str, str] = {}
        for path, value in self._walk(_in_order(body), ()):
            if isinstance(value, str) and _is_made_up_id(path):
                # Numbered, not dropped: it still matters which result answers which call.
                value = ids.setdefault(value, f"<id {len(ids) + 1}>")
            found[path] = _as_json(value)
        return found

    def _walk(self, value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
        if isinstance(value, dict):
            if isinstance(required := value.get("required"), list) and "properties" in value:
                value = value | {"required": sorted(required, key=str)}
            keys = [key for key in sorted(value) if not self._is_ignored((*path, key))]
            if not keys:
                yield path, {}
            for key in keys:
                yield from self._walk(value[key], (*path, key))
        elif isinstance(value, list) and value:
            for index, item in enumerate(value):
                yield from self._walk(item, (*path, index))
        elif isinstance(value, str):
            text = STAND_IN.sub("HIDDEN", self._masked(value))
            if inside := _json_in(text):
                yield from self._walk(inside, (*path, _INSIDE_TEXT))
            else:
                yield path, text
        else:
            yield path, value if self._masked(str(value)) != _IGNORED else _IGNORED

    def _is_ignored(self, path: FieldPath) -> bool:
        if len(path) == 1 and path[0] in _NEVER_READ:
            return True
        return any(_ends_with(path, field) for field in self._fields)

    def _masked(self, text: str) -> str:
        for pattern in self._patterns:
            for start, end in reversed(patterns.spans(pattern, text)):
                text = text[:start] + _IGNORED + text[end:] if end > start else text
        return text


def ignore_faults(ignore: Sequence[str]) -> list[str]:
    regexes = (each for each in ignore if not _FIELD.fullmatch(each))
    return [f"tap.ignore: {fault}" for each in regexes for fault in patterns.faults(each)]


def differing(recorded: Leaves, sent: Leaves) -> list[FieldPath]:
    return [path for path in sent | recorded if recorded.get(path) != sent.get(path)]


def describe_difference(recorded: Leaves, sent: Leaves) -> list[str]:
    paths = differing(recorded, sent)
    rows = [
        "{}: recorded {}, sent {}".format(_named(path), *_apart(recorded.get(path), sent.get(path)))
        for path in paths[:_DIFFERENCES_SHOWN]
    ]
    return [*rows, f"and {len(paths) - len(rows):,} more"] if len(paths) > len(rows) else rows


def _in_order(body: Any) -> Any:
    """Returns a body with its tools, and the results of parallel calls, in a fixed order."""
    if not isinstance(body, dict):
        return body
    body = dict(body)
    for key in {"tools", *_HISTORIES} & body.keys():
        if isinstance(body[key], list):
            body[key] = (
                _sorted_tools(body[key])
                if key == "tools"
                else _sorted_results(body[key], _places(body[key]))
            )
    return body


def _sorted_tools(tools: list[Any]) -> list[Any]:
    def name(tool: Any) -> str:
        named = tool.get("function", tool) if isinstance(tool, dict) else tool
        return str(named.get("name", named.get("type")) if isinstance(named, dict) else named)

    return sorted((_within(tool, _DECLARED, _sorted_tools) for tool in tools), key=name)


def _places(history: list[Any]) -> dict[str, int]:
    ids = re.findall(r'"(?:id|call_id)": "([^"]*)"', _as_json(history))
    return {each: place for place, each in enumerate(dict.fromkeys(ids))}


def _sorted_results(items: list[Any], places: dict[str, int]) -> list[Any]:
    """Sorts each run of results by where their calls were made."""
    inner = partial(_sorted_results, places=places)
    ordered: list[Any] = []
    for is_result, run in groupby(items, lambda item: bool(_answered(item))):
        if is_result:
            ordered += sorted(run, key=lambda r: (places.get(_answered(r), -1), _answered(r)))
        else:
            ordered += (_within(item, ("content", "parts"), inner) for item in run)
    return ordered


def _answered(item: Any) -> str:
    """Returns the id or name of the call that an item answers, or "" if it is no result."""
    if not isinstance(item, dict):
        return ""
    if isinstance(answer := item.get("functionResponse"), dict):
        return str(answer.get("name"))
    own = item.get("call_id") if "output" in item else None
    return str(item.get("tool_call_id") or item.get("tool_use_id") or own or "")


def _within(item: Any, keys: Sequence[str], change: Callable[[list[Any]], list[Any]]) -> Any:
    if not isinstance(item, dict):
        return item
    return item | {key: change(item[key]) for key in keys if isinstance(item.get(key), list)}


def _is_made_up_id(path: FieldPath) -> bool:
    """Says whether a field is an id that a model or client made up, and not a tool's data."""
    if len(path) < 3:
        return path == ("previous_response_id",)
    is_data = any(part in _TOOLS_OWN or part == _INSIDE_TEXT for part in path[1:])
    return path[0] in _HISTORIES and path[-1] in _IDS and not is_data


def _json_in(text: str) -> Any:
    """Parses JSON that travels inside a text, as arguments do, since its key order varies too."""
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(text)
    return None


def _ends_with(path: FieldPath, field: list[str]) -> bool:
    """Says whether a path ends in a field, which need not name the places in lists."""
    left = list(field)
    for part in reversed(path):
        if left and part != _INSIDE_TEXT and left[-1] in (str(part), "*"):
            left.pop()
        elif isinstance(part, str) and part != _INSIDE_TEXT:
            break
    return not left


def _named(path: FieldPath) -> str:
    parts = (f"[{p}]" if isinstance(p, int) else f".{p}" for p in path if p != _INSIDE_TEXT)
    return show("".join(parts).removeprefix(".") or "the body")[1:-1]


def _apart(one: str | None, other: str | None) -> list[str]:
    """Returns two texts, each shown from just before the place where they differ."""
    from rapidfuzz.distance import Prefix

    start = max(0, Prefix.similarity(one or "", other or "") - _CONTEXT)
    end = start + 4 * _CONTEXT
    return [
        "nothing"
        if text is None
        else f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"
        for text in (one, other)
    ]
