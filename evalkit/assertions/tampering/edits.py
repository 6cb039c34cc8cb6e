"""An edit to what was observed, made on a copy."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit.assertions.difference import MISSING
from evalkit.core.wording import show

Fields = dict[str, Any]
Path = tuple[str | int, ...]

_ITEMS_VISITED = 8


class Edit(Struct, frozen=True):
    """Puts `value` at `path`. MISSING removes what is there."""

    path: Path
    value: Any
    says: str = ""

    def applied_to(self, data: Any) -> Any:
        return _put(data, self.path, self.value)

    def __str__(self) -> str:
        place = ".".join(map(str, self.path))
        if self.value is MISSING:
            return self.says or f"remove {place}"
        return self.says or f"set {place} to {show(self.value, 80)}"


def in_json_reply(edit: Edit, data: Any) -> Edit:
    """`edit` has a path that starts with "json", which stands for the reply's `data`."""
    changed = edit.applied_to({"json": data})["json"]
    return Edit(("text",), json.dumps(changed), str(edit))


def places(data: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The value and all that it holds, less the middle of long lists."""
    yield path, data
    if isinstance(data, dict):
        for key, item in data.items():
            yield from places(item, (*path, key))
    elif isinstance(data, list):
        for index, item in enumerate(data):
            if index < _ITEMS_VISITED or index == len(data) - 1:
                yield from places(item, (*path, index))


def steps_to(data: Any, dotted_path: str) -> Path:
    """A dotted path as keys and indexes. A key may itself contain dots."""
    steps: list[str | int] = []
    rest = dotted_path.split(".")
    while rest:
        keys = (".".join(rest[:size]) for size in range(1, len(rest) + 1))
        key = next((key for key in keys if isinstance(data, dict) and key in data), rest[0])
        rest = rest[key.count(".") + 1 :]
        is_index = isinstance(data, list) and key.removeprefix("-").isdecimal()
        steps.append(int(key) if is_index else key)
        data = _get(data, steps[-1])
    return tuple(steps)


def _get(data: Any, step: str | int) -> Any:
    if isinstance(data, list):
        return data[step] if isinstance(step, int) and -len(data) <= step < len(data) else None
    return data.get(step) if isinstance(data, dict) else None


def _put(data: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    step, new = path[0], _put(_get(data, path[0]), path[1:], value)
    if isinstance(data, list) and isinstance(step, int):
        items = data + [None] * min(max(step + 1, -step) - len(data), 1000)
        items[step : step + 1 or None] = [] if new is MISSING else [new]
        return items
    mapping = {**data, step: new} if isinstance(data, dict) else {step: new}
    return {key: item for key, item in mapping.items() if item is not MISSING}
