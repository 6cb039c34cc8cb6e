"""Keeps the values behind ${NAME} settings out of all that is stored or shown.

The register is shared by the process, as log masks are, so that a message can hide a value
before it is clipped: half a key is still a leak.
"""

import json
import re
from collections.abc import Callable
from typing import Any

SHORTEST = 4
"""Hiding a value such as "1" would garble every report, and protect nothing."""

_placeholders: dict[str, str] = {}
_values: dict[str, str] = {}
_pattern: re.Pattern[str] | None = None


def register(name: str, value: str) -> None:
    global _pattern
    if len(value.strip()) < SHORTEST or value in _placeholders:
        return
    from urllib.parse import quote, quote_plus

    placeholder = f"${{{name}}}"
    _values[placeholder] = value
    escaped = (json.dumps(value)[1:-1], repr(value)[1:-1], value.replace("/", "\\/"))
    for form in (value, value.strip(), quote(value, safe=""), quote_plus(value), *escaped):
        _placeholders[form] = placeholder
    # Placeholders stand for themselves, so that hiding twice is the same as hiding once.
    _placeholders[placeholder] = placeholder
    longest_first = sorted(_placeholders, key=len, reverse=True)
    _pattern = re.compile("|".join(map(re.escape, longest_first)))


def any_registered() -> bool:
    return _pattern is not None


def hide(text: str) -> str:
    return _pattern.sub(lambda found: _placeholders[found[0]], text) if _pattern else text


def hide_in(data: Any) -> Any:
    return _map_text(data, hide) if _pattern else data


def restore_in(data: Any) -> Any:
    """Undo `hide_in`, so that stored observations are graded as the agent gave them."""
    return _map_text(data, _restore) if _pattern else data


def _restore(text: str) -> str:
    for placeholder, value in _values.items():
        text = text.replace(placeholder, value)
    return text


def _map_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, str):
        return change(data)
    if isinstance(data, list):
        return [_map_text(item, change) for item in data]
    if isinstance(data, dict):
        return {change(key): _map_text(item, change) for key, item in data.items()}
    return data
