"""JSON from an agent or a model, as plain data."""

from typing import Any

import msgspec

from evalkit.model.errors import AgentError
from evalkit.model.limits import MAX_DEPTH

_TOO_DEEP = f"the reply is nested over the limit of {MAX_DEPTH} levels"


def decode(data: bytes | str, wrappers: int = 0) -> Any:
    """JSON from an agent, under `wrappers` levels of protocol. Raises ValueError if it is none."""
    try:
        value = msgspec.json.decode(data)
    except RecursionError:
        raise AgentError(_TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    opened = data.count("[") + data.count("{") if isinstance(data, str) else _opened(data)
    if opened > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH + wrappers):
            level = [
                child
                for parent in level
                if isinstance(parent, dict | list)
                for child in (parent.values() if isinstance(parent, dict) else parent)
                if isinstance(child, dict | list)
            ]
            if not level:
                return value
        raise AgentError(_TOO_DEEP)
    return value


def _opened(data: bytes) -> int:
    return data.count(b"[") + data.count(b"{")
