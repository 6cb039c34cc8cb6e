import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.assertions.values import MISSING, lookup, matches

NAN = float("nan")
data = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from(["", "1", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("matcher", "passes", "fails", "errors"),
    [
        (1, [1, 1.0], ["1", True, None, [1], NAN, MISSING], []),
        (False, [False], [0, "false", None], []),
        (None, [None], [0, "", MISSING], []),
        ({"a": 1}, [{"a": 1, "b": 2}], [{}, {"a": True}, 1], []),
        ({}, [{}, {"a": 1}], [[], None], []),
        ([1, 2], [[1, 2]], [[2, 1], [1], [1, 2, 3]], []),
        ({"$in": [1, "a"]}, [1.0, "a"], [True, "1"], []),
        ({"$gt": 1, "$lte": 3}, [2, 3], [1, 4, "2", None, NAN], []),
        ({"$gte": 1, "$lt": 2}, [1], [True, 2], []),
        ({"$gt": "2031-01-01"}, ["2031-04-09"], ["2030-12-31", 5], []),
        ({"$regex": r"^\d"}, ["1a"], ["a1", 1], []),
        ({"$contains": "a"}, ["cab", ["a"], {"a": 0}], ["A", ["cab"], None], []),
        ({"$unordered": [{"$gt": 0}, 1]}, [[1, 2], [2, 1]], [[2, 2], [1], [1, 1, 1]], []),
        ({"$exact": {"a": {"b": 1}}}, [{"a": {"b": 1}}], [{"a": {"b": 1, "c": 2}}], []),
        ({"$exact": True, "a": 1}, [{"a": 1}], [{"a": 1, "b": 1}], []),
        ({"$exact": {}}, [{}], [{"a": 1}], []),
        ({"$any": True}, [None, 0], [MISSING], []),
        ({"$absent": True}, [MISSING], [None], []),
        ({"$absent": False}, [None], [MISSING], []),
        ({"$not": 1}, [2, None, True], [1, MISSING], ["1", "a", NAN]),
        ({"$not": True}, [False], [True], ["true"]),
        ({"$not": {"$gt": 50}}, [50], [51, MISSING], ["70", None, NAN, [70]]),
        ({"$not": {"$regex": "^4"}}, ["5"], ["4"], [4]),
        ({"$not": {"$in": [0, ""]}}, [1, "a"], [0, ""], ["0"]),
        ({"$not": {"$contains": 1}}, [[2], []], [["1", 1]], [["1"], "1"]),
        ({"$not": {"$unordered": [1, 2]}}, [["1", 3], [1]], [[2, 1]], [[2, "1"]]),
        ({"$not": {"a": 1, "b": 1}}, [{"a": 2, "b": 1}], [], [{"a": 2, "b": "1"}, {"a": 1}]),
        ({"$not": {"$not": 1}}, [1], [2], ["1"]),
    ],
)
def test_value_matchers(verdict, matcher, passes, fails, errors):
    for wanted, values in [("pass", passes), ("fail", fails), ("error", errors)]:
        for value in values:
            state = {} if value is MISSING else {"v": value}
            assert verdict("state", matcher, "v", state=state) == wanted, value


def test_paths():
    state = {"items": [{"id": 7}], "a.b": {"c": None}, "a": {"b": {}}, "0": 1}
    found = [lookup(state, path) for path in ("items.0.id", "items.-1.id", "a.b.c", "0")]
    assert found == [7, 7, None, 1]
    assert all(lookup(state, path) is MISSING for path in ("items.1", "items.x", "0.0", "b"))


def test_absent_needs_an_observation(verdict):
    assert verdict("state", {"$absent": True}, "a") == "error"
    assert verdict("trace", {"$absent": True}, "a", state={}) == "error"


def test_messages_name_the_innermost_difference(message):
    state = {"order": {"items": [{"qty": "1"}]}}
    assert message("state", {"items": [{"qty": 1}]}, "order", state=state) == (
        'expected state.order.items.0.qty to be 1; saw "1". It is a string, not a number.'
    )
    assert 'Did you mean "order"?' in message("state", 1, "ordr.items", state=state)


@pytest.mark.parametrize(
    ("wanted", "replies"),
    [
        ("pass", ["null", " {} ", "```json\n[1]\n```\n", "```\r\n1\r\n```", "```true```", '"```"']),
        ("fail", ["", "NaN", "{'a': 1}", "{} {}", "See:\n```\n1\n```", "```\n1\n```\n```\n2\n```"]),
        ("error", ["[" * 101 + "]" * 101, "[" * 100_000]),
    ],
)
def test_reading_json(verdict, wanted, replies):
    for reply in replies:
        assert verdict("json", {"$any": True}, text=reply) == wanted, reply[:40]


def test_schemas(verdict, message):
    schema = {
        "$defs": {"id": {"type": "string", "pattern": r"^\p{Lu}"}},
        "properties": {"id": {"$ref": "#/$defs/id"}},
        "patternProperties": {"^n": {"type": "integer"}},
        "additionalProperties": False,
    }
    assert verdict("schema", schema, text='{"id": "A", "n1": 1}') == "pass"
    for reply in ['{"id": "a"}', '{"n1": true}', '{"other": 1}', "prose"]:
        assert verdict("schema", schema, text=reply) == "fail", reply
    assert "json.id" in message("schema", schema, text='{"id": 1}')
    assert verdict("schema", {"$ref": "#"}, text="1") == "error"
    assert verdict("schema", False, text="1") == "fail"


@given(data, data)
def test_exact_is_equality_by_type(one, other):
    wrapped = {"$exact": {"v": one}}
    assert matches(wrapped, {"v": one})
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert matches(wrapped, {"v": other}) == same


@given(data, data)
def test_a_matcher_and_its_negation_never_agree(verdict, matcher, value):
    both = [verdict("state", one, "v", state={"v": value}) for one in (matcher, {"$not": matcher})]
    assert both in (["pass", "fail"], ["fail", "pass"], ["fail", "error"])
