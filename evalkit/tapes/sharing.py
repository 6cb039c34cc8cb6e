"""Stores what a tape's requests repeat only once, so that a tape grows in step with its turns.

A request's `continues` says how many leading items of each list are those of the last request to
the same address. Any other long part that repeats is in the tape's `shared`, under its digest.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

_SHORTEST_SHARED = 200
_MARK = "$shared"


def pack(tape: dict[str, Any]) -> None:
    last: dict[str, dict[str, Any]] = {}
    for request in _requests(tape):
        lists = _lists(request)
        before, last[request["to"]] = last.get(request["to"], {}), lists
        for name, items in lists.items():
            pairs = zip(before.get(name, ()), items, strict=False)
            same = [json.dumps(old) == json.dumps(new) for old, new in pairs]
            if count := [*same, False].index(False):
                request.setdefault("continues", {})[name] = count
                _put(request, name, items[count:])
    seen: Counter[str] = Counter()
    shared: dict[str, Any] = {}

    def counted(part: Any) -> Any:
        seen[name := _name(part)] += 1
        return _each(part, counted) if name and seen[name] == 1 else part

    def stored(part: Any) -> Any:
        if not (name := _name(part)):
            return part
        if seen[name] == 1:
            return _each(part, stored)
        shared[name] = _each(part, stored)
        return {_MARK: name}

    for change in (counted, stored):
        for request in _requests(tape):
            request["body"] = _each(request["body"], change)
    if shared:
        tape["shared"] = shared


def unpack(tape: dict[str, Any]) -> None:
    shared = tape.get("shared", {})
    done: dict[str, Any] = {}

    def whole(part: Any) -> Any:
        if not (isinstance(part, dict) and part.keys() == {_MARK}):
            return _each(part, whole)
        if (name := part[_MARK]) not in done:
            done[name] = whole(shared[name])
        return done[name]

    last: dict[str, dict[str, Any]] = {}
    for request in _requests(tape):
        request["body"] = whole(request["body"]) if shared else request["body"]
        for name, count in request.pop("continues", {}).items():
            _put(request, name, last[request["to"]][name][:count] + _lists(request)[name])
        last[request["to"]] = _lists(request)


def _requests(tape: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (call["request"] for trial in tape["recordings"] for call in trial["calls"])


def _lists(request: dict[str, Any]) -> dict[str, Any]:
    body = request["body"] if isinstance(request["body"], dict) else {}
    parts = {f"body.{key}": value for key, value in body.items()} | {"made": request.get("made")}
    return {name: part for name, part in parts.items() if isinstance(part, list | tuple)}


def _put(request: dict[str, Any], name: str, items: Any) -> None:
    (request if name == "made" else request["body"])[name.removeprefix("body.")] = items


def _each(part: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(part, dict):
        return {key: change(item) for key, item in part.items()}
    return [change(item) for item in part] if isinstance(part, list) else part


def _name(part: Any) -> str:
    text = json.dumps(part).encode()
    return hashlib.sha256(text).hexdigest()[:16] if len(text) >= _SHORTEST_SHARED else ""
