"""Turns what users' code returned into JSON, also in an environment without msgspec."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from evalkit.model.limits import MAX_DEPTH


def encode(value: Any) -> bytes:
    try:
        return _encode(value)
    except RecursionError:
        cause = f"the reply holds itself, or is nested over the limit of {MAX_DEPTH} levels"
        raise ValueError(cause) from None


def as_data(value: Any) -> Any:
    """For the types that msgspec does not know."""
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
    if isinstance(value, (int, float)):
        return value.real
    if type(value).__name__ == "deque":
        return list(value)
    raise TypeError(f"{type(value).__name__} cannot become JSON; return text or plain data")


try:
    from msgspec.json import Encoder

    _encode: Callable[[Any], bytes] = Encoder(enc_hook=as_data).encode
except ImportError:
    from functools import partial

    from evalkit.adapters.python.plain_json import encode_plainly

    _encode = partial(encode_plainly, otherwise=as_data)
