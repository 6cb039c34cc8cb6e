import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.assertions.registry import evaluate, faults, kind_named
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck


@pytest.mark.parametrize(
    ("kind", "spec", "words"),
    [
        ("require_text", "", "empty"),
        ("forbid_text", "\u200b ", "empty"),
        ("forbid_text", {"wrod": "a"}, '"word"'),
        ("forbid_text", {"word": "a", "regex": "a"}, "exactly one"),
        ("forbid_text", {"any": []}, "one or more"),
        ("forbid_text", {"any": [{"regex": "("}]}, "bad regex"),
        ("forbid_text", {"regex": "a{999999999}"}, "repeats"),
        ("forbid_text", {"number": "1,23"}, "one number"),
        ("forbid_text", {"number": True}, "one number"),
        ("forbid_text", {"word": "a", "times": True}, "whole number"),
        ("forbid_text", {"word": "a", "times": {"min": 0}}, "checks nothing"),
        ("forbid_text", {"word": "a", "times": {"min": 2, "max": 1}}, "above max"),
        ("forbid_text", {"word": "a", "case_sensitive": "no"}, "true or false"),
        ("state", {"a": [{"$regx": "a"}]}, '"$regex"'),
        ("state", {"$in": []}, "empty"),
        ("state", {"$gt": None}, "number or text"),
        ("state", {"$gt": 1, "a": 1}, "beside"),
        ("state", {"$absent": True, "$gt": 1}, "alone"),
        ("state", {"$any": [1]}, "$in"),
        ("state", float("nan"), "NaN"),
        ("forbid_action", {"nme": "a"}, '"name"'),
        ("forbid_action", {"name": ["a", "b"]}, "$in"),
        ("forbid_action", {"$regex": "a"}, "under name"),
        ("forbid_action", {"status": {"$not": "eror"}}, '"error"'),
        ("require_action", {}, "a name"),
        ("action", {"is": ["a"], "order": "loose"}, "strict"),
        ("action", {"order": "any"}, "needs `is`"),
        ("action", {"is": [], "others": "allow"}, "checks nothing"),
        ("schema", {"type": "strng"}, "invalid JSON Schema"),
        ("schema", {"items": {"requierd": ["a"]}}, '"required"'),
        ("schema", {"$id": "http://[", "$ref": "a"}, "invalid JSON Schema"),
        ("schema", {"pattern": "("}, "bad regex"),
        ("schema", {"$ref": "http://127.0.0.1/schema.json"}, "nothing is fetched"),
        ("expr", "1 +", "does not compile"),
        ("expr", "stat.a == 1", '"state"'),
        ("expr", "item == 1", "each"),
        ("expr", "!('X' in actions)", "'X' in action_names"),
        ("expr", "text.matches('(')", "bad regex"),
    ],
)
def test_faults(kind, spec, words):
    assert words in " ".join(faults(kind, spec))


def test_expressions_that_only_look_wrong():
    assert faults("expr", "item == 1", has_item=True) == []
    assert faults("expr", "'X' in actions.map(a, a.name) && text != '\"X\" in actions'") == []


def test_action_names():
    spec = {"is": ["a", {"name": "b", "args": {"name": "x"}}], "among": {"name": {"$in": ["c"]}}}
    assert kind_named("action").action_names(spec) == ["a", "b", "c"]
    assert kind_named("forbid_action").action_names({"name": {"$regex": "x"}}) == []
    assert kind_named("require_text").action_names("a") == []


KEYS = {
    "forbid_text": "any word number regex equals times min max case_sensitive",
    "json": "a $in $not $gt $exact $unordered $contains $regex $absent $any",
    "forbid_action": "name args status a $in $not $any $exact",
    "action": "is among order others name args $in $not",
    "schema": "type items $ref $schema $id pattern patternProperties not",
}


@pytest.mark.parametrize("kind", KEYS)
@given(data=st.data())
def test_any_spec_is_refused_or_gets_a_verdict(kind, data):
    keys = st.sampled_from(KEYS[kind].split())
    spec = data.draw(
        st.recursive(
            st.sampled_from([None, True, 1, -1.5, "", "a", "ok", "("]),
            lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
            max_leaves=4,
        )
    )
    assert all(isinstance(name, str) for name in kind_named(kind).action_names(spec))
    if not faults(kind, spec):
        action = {"name": "a", "args": {"a": 1}, "status": None, "result": None}
        view = View({"text": '{"a": [1, "a"]}', "actions": [action]})
        with contextlib.suppress(CannotCheck):
            mismatch = evaluate(Assertion("a", kind, spec), view)
            assert mismatch is None or (mismatch.expected and mismatch.seen)
