import json

from evalkit.assertions import schemas
from evalkit.assertions.registry import faults

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
BAD_REGEX = 'bad regex "(": missing )'
NO_REF = '$ref "#/$defs/a" is not in the schema, and nothing is fetched; put it in $defs'


def test_a_malformed_schema_gets_one_message():
    for schema, wanted in [
        ([1], "a schema is a mapping, not [1]"),
        ({"$schema": 7}, "invalid JSON Schema: $schema must be text"),
        ({"$id": "http://[", "$ref": "a"}, "invalid JSON Schema: Invalid IPv6 URL"),
        (
            {"properties": {"a": {"minimum": "1"}}},
            "invalid JSON Schema at properties.a.minimum: '1' is not of type 'number'",
        ),
        (
            {"$schema": DRAFT_4, "exclusiveMinimum": True},
            "invalid JSON Schema at its top level: 'minimum' is a dependency of 'exclusiveMinimum'",
        ),
        ({"requierd": []}, 'unknown schema keyword "requierd"; did you mean "required"?'),
        ({"not": {"TYPE": "a"}}, 'unknown schema keyword "TYPE"; did you mean "type"?'),
        ({"tpye": "a"}, 'unknown schema keyword "tpye"; did you mean "type"?'),
        ({"pattern": "("}, BAD_REGEX),
        ({"patternProperties": {"(": True}}, BAD_REGEX),
        ({"items": {"$ref": "#/$defs/a"}}, NO_REF),
    ]:
        assert faults("schema", schema) == [wanted]


def test_schemas_that_only_look_wrong():
    for schema in [
        {"x-required": 1, "owner": "me", "my_own_type_of_note": 1},
        {"$schema": DRAFT_7, "definitions": {"a": {}}, "items": [{"$ref": "#/definitions/a"}]},
        {"items": {"$id": "urn:inner", "$defs": {"a": {}}, "$ref": "#/$defs/a"}},
    ]:
        assert faults("schema", schema) == []


def test_failures(message):
    for schema, data, wanted in [
        (False, 1, "json to satisfy the schema's false; saw 1. False schema does not allow 1"),
        (
            {"items": {"pattern": "^a"}},
            ["a", 5, "b"],
            'json.2 to satisfy the schema\'s {"pattern": "^a"}; saw "b". "b" does not match "^a"',
        ),
        (
            {"patternProperties": {"^n": {"minimum": 2}}},
            {"a": 0, "n": 1},
            'json.n to satisfy the schema\'s {"minimum": 2}; saw 1. '
            "1 is less than the minimum of 2",
        ),
        (
            {"properties": {"a": True}, "additionalProperties": {"minimum": 2}},
            {"a": 0, "n": 1},
            'json.n to satisfy the schema\'s {"minimum": 2}; saw 1. '
            "1 is less than the minimum of 2",
        ),
        (
            {"additionalProperties": False},
            {"a": 1},
            'json to satisfy the schema\'s {"additionalProperties": false}; saw {"a": 1}. '
            'the key "a" is not allowed',
        ),
    ]:
        assert message("schema", schema, text=json.dumps(data)) == f"expected {wanted}"


def test_rules_for_keys_ignore_what_is_not_a_mapping(verdict):
    schema = {"patternProperties": {"a": False}, "additionalProperties": False}
    assert verdict("schema", schema, text='["a", "b"]') == "pass"


def test_every_pattern_has_the_same_dialect(verdict):
    upper = r"^\p{Lu}"
    schema = {"$schema": DRAFT_7, "items": {"$ref": "#"}, "pattern": upper}
    assert [verdict("schema", schema, text=text) for text in ('["É"]', '["é"]')] == ["pass", "fail"]


def test_errors(message):
    assert message("schema", {"$ref": "#"}, text="1") == (
        "the data nests too deeply, or the schema refers to itself"
    )
    assert message("schema", {"multipleOf": 0.1}, text="1e999") == (
        "multipleOf cannot be applied to inf"
    )
    assert message("schema", {"$dynamicRef": "urn:a"}, text="1") == (
        '$ref "urn:a" is not in the schema, and nothing is fetched; put it in $defs'
    )


def test_only_the_first_hundred_violations_are_collected():
    assert len(schemas.violations({"items": {"type": "string"}}, [1] * 500)) == 100


def test_which_schemas_constrain_anything():
    assert all(map(schemas.constrains, [False, {"title": "a", "type": "string"}]))
    assert not any(map(schemas.constrains, [True, {}, {"title": "a"}]))
    assert not schemas.constrains({"$schema": DRAFT_4, "const": 1})
