"""Reads a reply as JSON."""

import json
import re
from typing import Any, NoReturn

from evalkit.model.errors import CannotCheck
from evalkit.model.limits import MAX_DEPTH

_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})(?:[ \t]*[A-Za-z][\w+-]*[ \t]*\r?\n|(?i:json))?")


def parse_json(reply: str) -> Any:
    """The reply, less one code fence around all of it. Raises ValueError if it is not JSON."""
    body = reply.removeprefix("\ufeff").strip()
    if (fence := _OPENING_FENCE.match(body)) and body.endswith(fence[1]):
        body = body[fence.end() :].rstrip(fence[1][0])
    too_deep = CannotCheck(f"the JSON passes the nesting limit of {MAX_DEPTH}")
    try:
        data = json.loads(body, parse_constant=_refuse)
    except RecursionError:
        raise too_deep from None
    if body.count("[") + body.count("{") > MAX_DEPTH and _depth(data) > MAX_DEPTH:
        raise too_deep
    return data


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = [
            child for node in level for child in (node.values() if isinstance(node, dict) else node)
        ]
    return depth
