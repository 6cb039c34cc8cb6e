"""JSON Schemas for editors, built from the keys and types that the loader reads.

They know the shape of a file. What it means, such as whether a pattern compiles, is for `lint`.
"""

from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.metadata import entry_points
from typing import get_args

import msgspec
from msgspec import Struct

from evalkit.adapters.environment import TapSettings
from evalkit.adapters.registry import BUILT_IN, ENTRY_POINT, adapter_class
from evalkit.adapters.replies import REPLY_KEYS
from evalkit.assertions.registry import KINDS, kind_named
from evalkit.checks.base import TYPES
from evalkit.checks.data import DataRule
from evalkit.core.cases import MAX_TURNS, SPLITS
from evalkit.core.formats import FORMAT
from evalkit.core.limits import MAX_K
from evalkit.core.trials import STATUSES
from evalkit.proof.probes.files import EDIT_KEYS, PROBE_KEYS
from evalkit.suite import keys
from evalkit.suite.config import Config
from evalkit.syntax.shapes import (
    ANYTHING,
    FLAG,
    TEXT,
    Schema,
    choice,
    closed,
    having_any,
    mapping_of,
    one_or_list,
    ref,
    text_or,
)
from evalkit.system.sandbox import SandboxSettings

_CONTENT_PARTS = {"type": "array", "minItems": 1, "items": {"type": "object", "required": ["type"]}}


def config_schema() -> Schema:
    checks = {
        kind: _table(getattr(import_module(f"evalkit.checks.{kind}"), name))
        for kind, name in TYPES.items()
    }
    checks["data"]["properties"]["rules"]["items"] = _table(DataRule)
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
    for table in (SandboxSettings, TapSettings):
        if table in get_args(field.type):
            return {"anyOf": [FLAG, _table(table)]}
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
    """Returns the schema of a table whose `type` says which settings it has."""
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": choice(dict.fromkeys([*tables, *unchecked]))},
        "allOf": [
            {"if": {"properties": {"type": {"const": kind}}, "required": ["type"]}, "then": table}
            for kind, table in tables.items()
        ],
    }


def cases_schema() -> Schema:
    kinds = [kind_named(name) for name in KINDS]
    trials = {"type": "integer", "minimum": 1, "maximum": MAX_K}
    stub = {"status": choice(STATUSES), "result": ANYTHING, "args": ref("value"), "optional": FLAG}
    texts = ("id", "origin", "skip", "allow_decoys", "allow_leak", "says", "when", "each")
    call = {"name": TEXT, "args": {"type": "object"}, "raw": ANYTHING, "unoffered": FLAG}
    answer = {
        "say": TEXT,
        "call": one_or_list(text_or(closed(keys.CALL_KEYS, call, "name"))),
        "json": ANYTHING,
        "cut": TEXT,
        "when": ref("text"),
        "status": {"type": "integer", "minimum": 400, "maximum": 599},
        "raw": ANYTHING,
    }
    http = {"status": ANYTHING, "json": ANYTHING, "text": TEXT, "headers": mapping_of(TEXT)}
    said = {"anyOf": [text_or(ANYTHING), _CONTENT_PARTS]}
    user = {
        **dict.fromkeys(("goal", "persona", "until"), TEXT),
        "opening": said,
        "answers": one_or_list(
            closed(keys.USER_ANSWER_KEYS, {"when": ref("text"), "say": said}, "say")
        ),
        "max_turns": {"type": "integer", "minimum": 1, "maximum": MAX_TURNS},
    }
    shapes = {
        **{kind.name: kind.shape() for kind in kinds},
        **dict.fromkeys(texts, TEXT),
        "input": said,
        "user": closed(keys.USER_KEYS, user),
        "given": ANYTHING,
        "expected": ANYTHING,
        "tools": mapping_of(one_or_list(closed(keys.STUB_KEYS, stub))),
        "http": mapping_of(one_or_list(closed(keys.HTTP_STUB_KEYS, http))),
        "model": one_or_list(text_or(closed(keys.ANSWER_KEYS, answer)), least=0),
        "trusts_model": TEXT,
        "workspace": TEXT,
        "tags": one_or_list(TEXT, least=0),
        "split": choice(SPLITS),
        "k": trials,
        "min_pass": trials,
        "turns": one_or_list(ref("turn")),
        "invariants_only": FLAG,
        "at": choice(("turn", "end")),
        "max_violation_rate": {"type": "number", "minimum": 0, "maximum": 1},
        "defaults": ref("case"),
        "cases": one_or_list(ref("case")),
        "invariants": one_or_list(ref("invariant")),
    }
    return {
        "if": having_any(keys.FILE_KEYS),
        "then": closed(keys.FILE_KEYS, shapes),
        "else": one_or_list(ref("case"), least=0),
        "definitions": {
            "case": closed(keys.CASE_KEYS, shapes),
            "turn": closed(keys.TURN_KEYS, shapes, "input"),
            "invariant": closed(keys.INVARIANT_KEYS, shapes) | having_any(("id", "builtin")),
            **{name: shape for kind in kinds for name, shape in kind.definitions().items()},
        },
    }


def probes_schema() -> Schema:
    edit = closed(EDIT_KEYS, dict.fromkeys(EDIT_KEYS, TEXT), *EDIT_KEYS)
    shapes = {
        **dict.fromkeys(("id", "says", "output"), TEXT),
        "edits": one_or_list(edit),
        "env": mapping_of(TEXT),
        "breaks": one_or_list(TEXT),
        "run": {"type": "array", "items": TEXT, "minItems": 1},
    }
    probe = closed(PROBE_KEYS, shapes, "id", "breaks") | having_any(("edits", "env"))
    return {**one_or_list(ref("probe"), least=0), "definitions": {"probe": probe}}


SCHEMAS = {"cases": cases_schema, "config": config_schema, "probes": probes_schema}


def schema_of(kind: str) -> Schema:
    return {
        # The latest draft that the common YAML and TOML editor plugins all understand.
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": f"format: {FORMAT}",
        "title": f"evalkit {kind}",
        **SCHEMAS[kind](),
    }
