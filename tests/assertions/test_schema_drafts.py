import json

import pytest

from evalkit.assertions import schemas

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"


def accepts(schema, data):
    assert schemas.faults(schema) == []
    return not schemas.violations(schema, data)


@pytest.mark.parametrize(
    ("pattern", "hits", "misses"),
    [
        (r"^\d+$", ["123"], ["123\n", "١٢٣", "１"]),
        (r"^[\w-.]+$", ["a-b._"], ["é", "a/"]),
        (r"^[^\D]\W[\W]$", ["1éé"], ["١éé", "1aé"]),
        (r"^\s\S$", ["\ufeff\x85"], ["\x1ca", "  "]),
        (r"\bcat\b", ["écat"], ["scat"]),
        (r"^.$", ["😀"], ["\r", "\u2028"]),
        (r"^[$.]\$\\d$", [r".$\d"], [r"a$\d"]),
        (r"^[^]a[]?$", ["\na"], ["\na]"]),
        (r"^\cJ\u{1F600}[\ud83d\ude00]\u00e9$", ["\n😀😀é"], ["cJ"]),
        (r"^(?<q>')?a\k<q>\1$", ["a", "'a''"], ["'a"]),
        (r"^\p{Letter}+$", ["é"], ["1"]),
        (r"(?i)\A[[:alpha:]]$", ["A"], ["a\n"]),
    ],
)
def test_patterns_are_ecma_wherever_they_stand(pattern, hits, misses):
    by_key = {"patternProperties": {pattern: True}}
    inner = {"$id": "urn:inner", "$schema": DRAFT_7, "propertyNames": {"pattern": pattern}}
    for schema in [
        {"propertyNames": {"pattern": pattern}},
        {**by_key, "additionalProperties": False},
        {"not": {"patternProperties": {pattern: False}}},
        {"anyOf": [by_key], "unevaluatedProperties": False},
        {"$schema": DRAFT_2019, "$defs": {"a": by_key}, "$ref": "#/$defs/a"}
        | {"unevaluatedProperties": False},
        {"$defs": {"a": inner}, "$ref": "urn:inner"},
    ]:
        assert [key for key in hits + misses if accepts(schema, {key: 1})] == hits, schema


def test_only_branches_that_hold_evaluate_a_key():
    schema = {
        "if": {"properties": {"a": {"const": 1}}, "required": ["a"]},
        "then": {"properties": {"b": True}},
        "else": {"properties": {"c": True}},
        "dependentSchemas": {"c": {"properties": {"d": True}}},
        "unevaluatedProperties": {"type": "string"},
    }
    assert all(accepts(schema, data) for data in ({"a": 1, "b": 1}, {"c": 1, "d": 1}, {"z": ""}))
    assert not any(accepts(schema, data) for data in ({"a": 2}, {"b": 1}, {"d": 1}))


def test_multiples_are_decimal(verdict):
    for step, hits, misses in [
        (0.01, ["19.99", "-0.07", "1e308", "true", "1" + "0" * 400], ["19.991", "1e-9"]),
        (0.1, ["0.3"], ["0.30000000000000004"]),
        (3.0, ["9"], ["1e22", str(3 * 2**60 + 1)]),
    ]:
        schema = {"items": {"$schema": DRAFT_7, "multipleOf": step}}
        passing = [n for n in hits + misses if verdict("schema", schema, text=f"[{n}]") == "pass"]
        assert passing == hits


def test_an_unknown_dialect_is_refused_at_any_depth():
    for name in ("https://example.invalid/v9", "http://json-schema.org/draft-08/schema#", ""):
        for schema in ({"$schema": name}, {"$defs": {"a": {"$schema": name}}}):
            (fault,) = schemas.faults(schema)
            assert fault.startswith(f"unknown $schema {json.dumps(name)}; leave it out")


def test_a_draft_is_known_by_either_scheme():
    schema = {"$schema": "https://json-schema.org/draft-07/schema", "dependencies": {"a": ["b"]}}
    assert [accepts(schema, data) for data in ({"a": 1}, {"a": 1, "b": 1})] == [False, True]
