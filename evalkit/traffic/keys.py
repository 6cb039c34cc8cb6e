"""Decides whether keys that a reader does not read may be passed over."""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Any

from evalkit.model.wording import show
from evalkit.traffic.parts import Json, Unreadable

_HARMLESS = re.compile(
    r"""(\w*_)?(u?u?ids?|at|time|timestamp|date|ts|tokens|usage|signature|logprobs|model|version)
    |created|updated|datetime|duration|latency|cost|index|object|type|role|name|author|sender|agent
    |source|provider|channel|phase|lang|language|locale|tags|labels|feedback|rating|caller
    |annotations|citations|sources|cache_control|created_by|service_tier|system_fingerprint
    |obfuscation|stop_sequence|stop_details|container|context_management|diagnostics
    |input_transformations|content_filter_(results?|offsets)|parsed|parsed_(arguments|output)
    |prompt_cache_breakpoint""",
    re.VERBOSE,
)
_BAGS = re.compile(
    r"(\w*_)?(meta|metadata)|additional_kwargs|extra_content|provider_(specific_fields|data|options)"
)
_CALLS = re.compile(
    r"(\w*_)?((tool|function)_?(calls?|uses?|invocations?)|executed_tools|tools_(used|called))"
)
_TEXTS = ("text", "content", "message", "output_text", "refusal", "transcript")


@lru_cache(maxsize=1024)
def snake(key: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|-", "_", key).lower()


@lru_cache(maxsize=1024)
def is_harmless(key: str) -> bool:
    return bool(_HARMLESS.fullmatch(snake(key)) or _BAGS.fullmatch(snake(key)))


@lru_cache(maxsize=1024)
def _is_label(key: str) -> bool:
    """Harmless whatever it holds."""
    return is_harmless(key) and not _BAGS.fullmatch(snake(key))


def check_all(data: Json, read: Container[str], what: str) -> None:
    """For what the model wrote: any other key that has words in it must be known as harmless."""
    for key, value in data.items():
        if key in read or _is_label(key) or not _has_words(value):
            continue
        if not is_harmless(key):
            raise _unread(key, value, what)
        if not data.get("tool_calls"):
            _check_bag(value, what)


def check_envelope(data: Json, read: Container[str], what: str) -> None:
    """For what surrounds it, where each server adds its own: no key is named like calls or text."""
    for key, value in data.items():
        if key not in read and (key in _TEXTS or _names_calls(key)) and _has_words(value):
            raise _unread(key, value, what)


def key_with_calls(data: Json) -> str | None:
    return next((k for k, v in data.items() if _names_calls(k) and _has_words(v)), None)


@lru_cache(maxsize=1024)
def _names_calls(key: str) -> bool:
    return bool(_CALLS.fullmatch(snake(key)))


def _check_bag(value: Any, what: str) -> None:
    if isinstance(value, dict) and (key := key_with_calls(value)):
        raise _unread(key, value[key], what)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_bag(item, what)


def _has_words(value: Any) -> bool:
    if isinstance(value, dict):
        return any(isinstance(item, dict) or _has_words(item) for item in value.values())
    if isinstance(value, list):
        return any(map(_has_words, value))
    return isinstance(value, str) and bool(value)


def _unread(key: str, value: Any, what: str) -> Unreadable:
    return Unreadable(
        f"{what} has the key {show(key)}, which evalkit does not read and which may hold a call "
        f"or text: {show(value)}; convert it to the API's own form, or remove it"
    )
