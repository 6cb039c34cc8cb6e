"""A malformed assertion gets one message, with the facts that mend it."""

import pytest

from evalkit.assertions.registry import faults, kind_named

NAN = float("nan")
FORMS = "contains, word, equals, number, regex, any"

TEXT = [
    ("", '""', "checks nothing"),
    (" ", '" "', "white space", "checks nothing"),
    ({"word": ""}, '""', "checks nothing"),
    (5, "text or a mapping", "5"),
    ({"wrod": "a"}, '"wrod"', '"word"'),
    ({"times": 1}, FORMS, '{"times": 1}'),
    ({"word": "a", "regex": "a"}, FORMS, '{"word": "a", "regex": "a"}'),
    ({"word": "a", "case_sensitive": "no"}, "case_sensitive", '"no"'),
    ({"any": []}, "one or more", "[]"),
    ({"any": "a"}, "a list", '"a"'),
    ({"any": ["a", 5]}, "text or a mapping", "5"),
    ({"number": "1,23"}, "one number", '"1,23"'),
    ({"number": "-1.2.3"}, "one number", '"-1.2.3"'),
    ({"number": float("inf")}, "one number", "Infinity"),
    ({"number": [8]}, "one number", "[8]"),
    ({"equals": 5}, "equals", "text", "5"),
    ({"regex": ""}, "empty regex"),
    ({"regex": "("}, '"("', "position 1"),
    ({"regex": "a{1000000}"}, '"a{1000000}"', "repeats"),
    ({"word": "a", "times": {"mn": 1}}, '"mn"', '"min"'),
    ({"word": "a", "times": {"up": 1}}, '"up"', "min, max"),
    ({"word": "a", "times": -1}, "whole number", "-1"),
    ({"word": "a", "times": {"max": 1.5}}, "whole number", '{"max": 1.5}'),
    ({"word": "a", "times": {}}, "times {}", "checks nothing"),
    ({"word": "a", "times": {"min": 2, "max": 1}}, "min 2", "max 1"),
]
VALUES = [
    ([1, {"a": NAN}], "NaN"),
    ({"$not": NAN}, "NaN"),
    ({"$regx": "a"}, '"$regx"', '"$regex"'),
    ({"$absent": True, "$gt": 1}, "$absent: true", "alone"),
    ({"$gt": 1, "a": 1}, "$gt", '"a"'),
    ({"$regex": "x", "a": 1}, "$regex", '"a"'),
    ({"$unordered": [], "a": 1}, "$unordered", '"a"'),
    ({"$exact": {}, "a": 1}, '"a"', "$exact: true"),
    ({"$exact": True}, "$exact: {}"),
    ({"$gt": True}, "$gt", "number or text", "true"),
    ({"$lte": NAN}, "$lte", "NaN"),
    ({"$regex": 1}, "$regex", "text", "1"),
    ({"$regex": "("}, '"("', "position 1"),
    ({"$any": [1]}, "$any", "[1]", "$in"),
    ({"$absent": "yes"}, "$absent", '"yes"'),
    ({"$in": "a"}, "$in", "a list", '"a"'),
    ({"$unordered": 1}, "$unordered", "a list", "1"),
    ({"$in": []}, "$in", "empty"),
    ({"$contains": ""}, "$contains", "checks nothing"),
]
ACTIONS = [
    (" ", "name", "empty"),
    ({"name": ""}, "name", "empty"),
    ({"$not": ""}, "name", "empty"),
    ({"$in": ["a", ""]}, "name", "empty"),
    ({}, "{name: x}", "{}"),
    (5, "{name: x}", "5"),
    ({"$in": []}, "$in", "empty"),
    ({"$in": "a"}, "$in", "a list", '"a"'),
    ({"$any": 1}, "$any", "1", "$in"),
    ({"$regex": "a"}, "$regex", "name, args or result"),
    ({"nme": "a"}, '"nme"', '"name"'),
    ({"args": {"a": NAN}}, "NaN"),
    ({"name": ["a"]}, "name", '["a"]', "$in"),
    ({"name": None}, "name", "null"),
    ({"name": {}}, "name", "{}"),
    ({"name": {"a": 1}}, "name", '{"a": 1}'),
    ({"status": 200}, "status", "200"),
    ({"status": "eror"}, '"eror"', '"error"'),
    ({"status": {"$in": ["ok", "eror"]}}, '"eror"', '"error"'),
    ({"status": {"$not": "eror"}}, '"eror"', '"error"'),
]
ACTION_LISTS = [
    (["a", ""], "name", "empty"),
    ({"is": "a", "among": ""}, "name", "empty"),
    ({"is": "a", "ordr": "any"}, '"ordr"', '"order"'),
    ({"is": "a", "order": "loose"}, '"loose"', "strict, any"),
    ({"order": "any"}, "`is`"),
    ({"is": "a", "among": []}, "among", "empty"),
    ({"is": [], "others": "allow"}, "others: allow", "checks nothing"),
]
JUDGES = [
    ({}, "rubric"),
    ({"rubric": "r", "sees": ["stat"]}, '"stat"', '"state"'),
    ({"rubric": "r", "sees": ["state"], "rejects": ["no"]}, "`sees`", "text"),
]


@pytest.mark.parametrize(
    ("kinds", "rows"),
    [
        ("require_text forbid_prompt", TEXT),
        ("state trace json", VALUES),
        ("require_action forbid_action action", ACTIONS),
        ("action", ACTION_LISTS),
        ("forbid_action", [(["a"], "{name: x}", '["a"]')]),
        ("expr", [(" ", "not empty", '" "'), (True, "text", "true")]),
        ("builtin", [("no-placeholder", '"no-placeholder"', '"no-placeholders"')]),
        ("judge", JUDGES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_matcher_gets_one_message(kinds, rows):
    for kind in kinds.split():
        for spec, *facts in rows:
            (said,) = faults(kind, spec)
            assert all(fact in said for fact in facts), (said, facts)


def test_specs_at_the_edge_of_the_rules_are_accepted():
    for kind, spec in [
        ("require_text", {"word": "a", "times": 0}),
        ("require_text", {"word": "a", "times": {"min": 1}}),
        ("require_text", {"regex": r"a\{1000000}"}),
        ("state", {"$ref": "a", "b": {"$unordered": []}}),
        ("state", {"a": {"$not": ""}}),
        ("forbid_action", {"$any": True}),
        ("forbid_action", {"status": None, "result": 5}),
        ("action", {"is": "a", "order": "strict", "others": "forbid"}),
        ("builtin", "no-placeholders"),
        ("python", "module:function"),
        ("judge", {"rubric": "r", "sees": ["state"]}),
        ("judge", {"rubric": "r", "sees": ["text"], "rejects": ["no"]}),
        ("judge", {"rubric": "r", "sees": ["reply"], "accepts": ["yes"]}),
    ]:
        assert faults(kind, spec) == []


def test_a_judge_sees_an_item_only_where_there_is_one():
    spec = {"rubric": "r", "sees": ["item"]}
    assert faults("judge", spec, has_item=True) == []
    assert faults("judge", spec)[0].startswith('unknown field "item"')


def test_only_literal_names_count_as_action_names():
    for kind, spec, names in [
        ("require_text", "'a' in action_names", []),
        ("forbid_action", {"$not": {"$in": ["a", "b", "a"]}}, ["a", "b"]),
    ]:
        assert kind_named(kind).action_names(spec) == names, spec
