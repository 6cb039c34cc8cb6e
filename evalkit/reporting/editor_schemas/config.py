"""The schema of evalkit.toml, read off the types that its tables are decoded into."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.metadata import entry_points

import msgspec
from msgspec import Struct

from evalkit.adapters.registry import BUILT_IN, ENTRY_POINT, adapter_class
from evalkit.adapters.replies import REPLY_KEYS
from evalkit.repo_checks.data.rules import Rule
from evalkit.repo_checks.registry import TYPES
from evalkit.suite.config import Config
from evalkit.syntax.shapes import Schema, choice, closed, mapping_of


def config_schema() -> Schema:
    checks = {
        kind: _table(getattr(import_module(f"evalkit.repo_checks.{kind}"), name))
        for kind, name in TYPES.items()
    }
    checks["data"]["properties"]["rules"]["items"] = _table(Rule)
    added = [entry.name for entry in entry_points(group=ENTRY_POINT)]
    adapter = _by_type({kind: _adapter(kind) for kind in BUILT_IN}, added)
    schema = _table(Config)
    schema["properties"]["adapters"] = mapping_of(adapter)
    schema["properties"]["gate"]["properties"]["check"]["items"] = _by_type(checks)
    return schema


def _table(shape: type[Struct]) -> Schema:
    fields = msgspec.structs.fields(shape)
    shapes = {field.encode_name: _setting(field) for field in fields}
    return closed(shapes, shapes, *(field.encode_name for field in fields if field.required))


def _setting(field: msgspec.structs.FieldInfo) -> Schema:
    if isinstance(field.type, type) and issubclass(field.type, Struct):
        return _table(field.type)
    schema = msgspec.json.schema(field.type)
    has_default = isinstance(field.default, str | int | float)
    return {**schema, "default": field.default} if has_default else schema


def _adapter(kind: str) -> Schema:
    adapter = adapter_class(kind)
    schema = _table(adapter.settings_type)
    mappable = {key: {"type": "string"} for key in (*REPLY_KEYS, *adapter.mappable)}
    schema["properties"] |= {"type": {"const": kind}, "map": closed(mappable, mappable)}
    return schema


def _by_type(tables: Mapping[str, Schema], unchecked: Iterable[str] = ()) -> Schema:
    """A table whose `type` says which settings it has."""
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": choice(dict.fromkeys([*tables, *unchecked]))},
        "allOf": [
            {"if": {"properties": {"type": {"const": kind}}, "required": ["type"]}, "then": table}
            for kind, table in tables.items()
        ],
    }
