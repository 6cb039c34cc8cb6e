"""Reads the values that a conversation has shown, in JSON or prose, with what they are called."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

QUOTED = re.compile(r"""(?<!\w)['"`]([^'"`\n]{1,60})['"`](?!\w)""")
_TOKEN = re.compile(QUOTED.pattern + r"|([\w#@/~][\w@./+-]*\w|\w)|[.!?\n]")
_SPOKEN = ("system", "instructions", "systemInstruction", "messages", "input", "contents")
_NOT_SHOWN = {"role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "name"}
_NOT_SHOWN |= {"tool_calls", "arguments", "input", "functionCall", "tools"}
_MOST_VALUES, _LONGEST_TEXT = 1000, 100_000


class Shown(NamedTuple):
    """One value. `record` is the path of the object that holds it, and `place` counts words."""

    value: Any
    names: tuple[str, ...]
    record: tuple[Any, ...]
    place: int = -2


class Text:
    """The values in one message or tool result, by name and by shape."""

    def __init__(self, text: str) -> None:
        self.whole = text
        self.named: dict[str, list[Shown]] = {}
        self.shaped: dict[str, list[Shown]] = {}
        self.values: dict[Any, Shown] = {}
        for each in islice(_values_in(text[:_LONGEST_TEXT], (), ()), _MOST_VALUES):
            self.values.setdefault(each.value, each)
            self.shaped.setdefault(shape_of(str(each.value)), []).append(each)
            for name in each.names:
                self.named.setdefault(name, []).append(each)
        self.identifiers = [v for v in self.values if isinstance(v, str) and is_identifier(v)]
        self.numbers = [v for v in self.values if not isinstance(v, str)]


read = lru_cache(maxsize=1024)(Text)


def spoken_in(request: dict[str, Any]) -> list[str]:
    """Returns the texts in any API's request, less the arguments that the model made up."""

    def texts(data: Any) -> Iterator[str]:
        if isinstance(data, str) and data:
            yield data
        for item in data if isinstance(data, list) else ():
            yield from texts(item)
        for key, item in data.items() if isinstance(data, dict) else ():
            if key not in _NOT_SHOWN:
                yield from [json.dumps(item)] if key == "response" else texts(item)

    return list(texts([request.get(key) for key in _SPOKEN]))


def parsed(text: Any) -> Any:
    """Returns the data in a text that is JSON or printed by Python, or else the text."""
    if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(text)
    return text


@lru_cache(maxsize=4096)
def name_of(key: str) -> str:
    """Returns one name for `orderId`, `order_ids` and `orders`."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+", key)
    return "_".join(word.lower().removesuffix("s") for word in words).removesuffix("_id")


@lru_cache(maxsize=4096)
def shape_of(text: str) -> str:
    """Returns what two ids of one kind share, such as `#A7` for `#W2378156`."""
    if "@" in text and " " not in text:
        return "@"
    text = re.sub(r"[^\W\d_]+", lambda word: "A" if word[0][0].isupper() else "a", text[:80])
    return re.sub(r"\d+", lambda run: str(min(len(run[0]), 12)) if len(run[0]) > 4 else "0", text)


def is_identifier(text: str) -> bool:
    """Says whether a text is like an order's number, an address or a file's name."""
    return " " not in text and bool(re.search(r"[\d@/_]|\w\.\w", text))


def _values_in(data: Any, names: tuple[str, ...], path: tuple[Any, ...]) -> Iterator[Shown]:
    data = parsed(data)
    if isinstance(data, dict):
        items = ((str(key), item) for key, item in data.items())
        for key, item in items:
            name = name_of(key)
            if isinstance(item, dict) and re.search(r"\d\d|@", key):  # records kept by their ids
                yield Shown(key, names, (*path, key))
                yield from _values_in(item, names, (*path, key))
            else:
                inherited = names[:1] if name in ("id", "number", "code") else ()
                yield from _values_in(item, (name, *inherited), (*path, key))
    elif isinstance(data, list | tuple):
        for at, item in enumerate(data):
            yield from _values_in(item, names, (*path, at))
    elif isinstance(data, str | int | float) and not isinstance(data, bool):
        if len(str(data)) < 80 and (names or " " not in str(data)):
            yield Shown(data, names, path[:-1])
        if isinstance(data, str) and re.search(r"\s", data):
            yield from _values_in_prose(data, path)


def _values_in_prose(text: str, path: tuple[Any, ...]) -> Iterator[Shown]:
    """Yields ids, numbers, quotations and proper names, each named by the words before it."""
    before: list[str] = []
    for place, found in enumerate(_TOKEN.finditer(text)):
        if not (word := found[1] or found[2]):
            before = []
            continue
        if found[1] or is_identifier(word) or (before and word[0].isupper()):
            names = tuple(before[-8:] if found[1] or "_" in word else before[-3:])
            yield Shown(word, names, path, place)
            if re.fullmatch(r"\d{1,9}(\.\d+)?", word):
                yield Shown(float(word) if "." in word else int(word), names, path, place)
        before.append(name_of(word))
