"""Writes the JSON that msgspec would, with the standard library alone."""

from __future__ import annotations

import base64
import dataclasses
import datetime
import json
import math
from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID


def encode_plainly(whole: Any, otherwise: Callable[[Any], Any]) -> bytes:
    def plain(value: Any) -> Any:
        if value is None or type(value) in (str, int, bool):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else None
        if isinstance(value, dict):
            return {plain(key): plain(item) for key, item in value.items()}
        if isinstance(value, (list, tuple, set, frozenset)):
            return [plain(item) for item in value]
        simpler = _simpler(value)
        return plain(otherwise(value) if simpler is value else simpler)

    return json.dumps(plain(whole), ensure_ascii=False, separators=(",", ":")).encode()


def _simpler(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (bytes, bytearray, memoryview)):
        return base64.b64encode(value).decode()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, datetime.timedelta):
        return _duration(value)
    if isinstance(value, (Decimal, UUID)):
        return str(value)
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if fields := getattr(type(value), "__attrs_attrs__", None):
        return {each.name: getattr(value, each.name) for each in fields if each.name[0] != "_"}
    return value


def _duration(value: datetime.timedelta) -> str:
    size = abs(value)
    days = f"{size.days}D" if size.days or not size else ""
    fraction = f".{size.microseconds:06}".rstrip("0") if size.microseconds else ""
    seconds = f"T{size.seconds}{fraction}S" if size.seconds or fraction else ""
    return f"{'-' if value.days < 0 else ''}P{days}{seconds}"
