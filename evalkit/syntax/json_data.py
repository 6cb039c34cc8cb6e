"""Reads JSON from an agent or a model, and refuses what readers would disagree on."""

import json
import math
import re
from collections import Counter
from typing import Any, NoReturn

import msgspec

from evalkit.core.errors import AgentError
from evalkit.core.limits import MAX_DEPTH
from evalkit.core.wording import show

_TOO_DEEP = f"the reply is nested over the limit of {MAX_DEPTH} levels"
_HALF = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")


class DuplicateKey(AgentError):
    """An object has a key twice, so readers differ on its value.

    `rest` is the data without any such key.
    """

    def __init__(self, key: str, rest: Any) -> None:
        super().__init__(f"the JSON has the key {show(mend(key))} twice in one object")
        self.rest = rest


def decode(data: bytes | str, wrappers: int = 0, *, keep_halves: bool = False) -> Any:
    """Reads JSON that is nested under `wrappers` levels of protocol.

    Raises ValueError if it is not JSON.

    With `keep_halves`, the caller joins a stream's pieces and then calls `mend` itself.
    """
    raw = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    try:
        value = _load(raw, keep_halves)
    except RecursionError:
        raise AgentError(_TOO_DEEP) from None
    if raw.count(b"[") + raw.count(b"{") > MAX_DEPTH:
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


def load_unique(text: str, **options: Any) -> Any:
    """Reads JSON as `json.loads` does, but raises DuplicateKey, and refuses NaN and Infinity."""
    twice: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            for key, times in Counter(key for key, _ in pairs).items():
                if times > 1:
                    twice.append(key)
                    del found[key]
        return found

    value = json.loads(text, object_pairs_hook=mapping, parse_constant=_refuse, **options)
    if twice:
        raise DuplicateKey(twice[0], value)
    return value


def mend(value: Any) -> Any:
    """Joins the halves of characters, as JavaScript cuts them. A lone half becomes U+FFFD."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {mend(key): mend(item) for key, item in value.items()}
    return [mend(item) for item in value] if isinstance(value, list) else value


def _load(raw: bytes, keep_halves: bool) -> Any:
    """Parses with msgspec, and again with `json` if a key may repeat or an emoji be cut."""
    try:
        value = msgspec.json.decode(raw)
    except msgspec.DecodeError as error:
        if not _HALF.search(raw):
            raise ValueError(str(error)) from None
        value = load_unique(raw.decode(), parse_float=_finite)
        return value if keep_halves else mend(value)
    # A key that was dropped took its colon with it.
    if msgspec.json.encode(value).count(b":") != raw.count(b":") or _ESCAPED_COLON.search(raw):
        load_unique(raw.decode())
    return value


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
