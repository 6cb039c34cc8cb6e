"""Builds the pieces of the JSON Schemas that editors use.

They branch with `if`, which gives clear errors.
"""

from collections.abc import Iterable, Mapping
from typing import Any

Schema = dict[str, Any]

# An editor gives `input: 42` a type, where the loader keeps the text as it was written.
TEXT: Schema = {"type": ["string", "number", "boolean"]}
FLAG: Schema = {"type": "boolean"}
ANYTHING: Schema = {}


def closed(keys: Iterable[str], shapes: Mapping[str, Schema], *required: str) -> Schema:
    """Describes a mapping with these `keys` and no others. A key with no shape is a KeyError."""
    properties = {key: shapes[key] for key in keys}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return {**schema, "required": list(required)} if required else schema


def mapping_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def one_or_list(item: Schema, least: int = 1) -> Schema:
    return {"if": {"type": "array"}, "then": {"items": item, "minItems": least}, "else": item}


def text_or(mapping: Schema) -> Schema:
    return {"if": {"type": "object"}, "then": mapping, "else": TEXT}


def having_any(keys: Iterable[str]) -> Schema:
    return {"type": "object", "anyOf": [{"required": [key]} for key in keys]}


def choice(words: Iterable[str]) -> Schema:
    return {"enum": list(words)}


def ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}
