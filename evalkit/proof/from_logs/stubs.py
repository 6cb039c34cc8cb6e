"""Stubs that answer as a recording's tools did, and that a mended agent does not trip over."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from evalkit.model.case import ANY_TOOL, Stub, Stubs
from evalkit.model.observation import Action
from evalkit.model.trial import Exchange
from evalkit.model.wording import as_text

_FIELD_NAME = re.compile(r"[A-Za-z_]+\d?")


def stubs_for(
    exchanges: Sequence[Exchange], elsewhere: Mapping[str, Any], stubbed: Collection[str]
) -> Stubs:
    """`elsewhere` has a result of each tool in the log. The suite's cases stub the `stubbed`."""
    calls: dict[str, list[tuple[Action, str]]] = {}
    heard = ""
    for exchange in exchanges:
        heard += "\n" + as_text(exchange.input)
        for action in exchange.observation.get("actions", ()):
            # With neither, it may be only a label for what the agent did.
            if action["status"] or action["result"] is not None:
                calls.setdefault(action["name"], []).append((action, heard))
                heard += "\n" + as_text(action["result"])
    tools = {name: _answers(each) for name, each in calls.items()}
    for name in sorted(elsewhere.keys() - tools.keys()):
        tools[name] = [Stub(result=_blank(elsewhere[name]))]
    for name in tools.keys() - set(stubbed):
        tools[name][0] = replace(tools[name][0], optional=True)
    return {name: tuple(each) for name, each in tools.items()} | {ANY_TOOL: (Stub(result={}),)}


def _answers(calls: list[tuple[Action, str]]) -> list[Stub]:
    """In order, and by argument where that shows which answer belongs to which call."""
    stubs = [Stub(action["status"] or "ok", action["result"]) for action, _ in calls]
    if all(stub == stubs[0] for stub in stubs):
        return stubs[:1]
    args = [_repeatable(action["args"], heard) for action, heard in calls]
    keys = [
        key
        for key in args[0]
        if all(key in each for each in args) and len({each[key] for each in args}) > 1
    ]
    if not keys:
        return stubs
    keyed = [replace(s, args={k: a[k] for k in keys}) for s, a in zip(stubs, args, strict=True)]
    usual = next((stub for stub in stubs if stub.status == "ok"), stubs[0])
    return [*keyed, replace(usual, result=_blank(usual.result))]


def _repeatable(args: Any, heard: str) -> dict[str, Any]:
    """Those that the agent was told. One that it made up, such as a key, differs next time."""
    return {
        key: value
        for key, value in (args.items() if isinstance(args, dict) else ())
        if type(value) in (str, int)
        and not key.startswith("$")
        and re.search(rf"(?<![A-Za-z0-9]){re.escape(str(value))}(?![A-Za-z0-9])", heard)
    }


def _blank(result: Any) -> Any:
    """Its shape, with nothing of the conversation that it came from."""
    if isinstance(result, dict):
        return {key: _blank(item) for key, item in result.items() if _FIELD_NAME.fullmatch(key)}
    if isinstance(result, list):
        return [_blank(item) for item in result[:1]]
    return type(result)()
