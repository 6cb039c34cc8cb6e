"""What a user reads about a malformed assertion, word for word."""

import pytest

from evalkit.assertions.registry import kind_named
from evalkit.assertions.validate import faults

NAN = float("nan")
ONE_FORM = "a text matcher takes exactly one of contains, word, equals, number, regex, any, not "
WHOLE = "times takes a whole number from 0, or min and max, not "
NUMBER = "number takes one number, such as 8 or 23,553, not "
MATCHER = "an action matcher is a name, or a mapping such as {name: x}, not "
BAD_REGEX = 'bad regex "(": missing ) at position 1'
NO_NAN = "NaN equals nothing, so it cannot be matched"
NO_NAME = "an action's name cannot be empty"
EROR = 'unknown status "eror"; did you mean "error"?'

TEXT = [
    ("", 'the pattern "" is empty, so it checks nothing'),
    (
        " ",
        'the pattern " " is empty once white space and invisible characters are folded, '
        "so it checks nothing",
    ),
    ({"word": ""}, 'the pattern "" is empty, so it checks nothing'),
    (5, "a text matcher is text or a mapping, not 5"),
    ({"wrod": "a"}, 'unknown text matcher key "wrod"; did you mean "word"?'),
    ({"times": 1}, ONE_FORM + '{"times": 1}'),
    ({"word": "a", "regex": "a"}, ONE_FORM + '{"word": "a", "regex": "a"}'),
    ({"word": "a", "case_sensitive": "no"}, 'case_sensitive is true or false, not "no"'),
    ({"any": []}, "any takes a list of one or more text matchers, not []"),
    ({"any": "a"}, 'any takes a list of one or more text matchers, not "a"'),
    ({"any": ["a", 5]}, "a text matcher is text or a mapping, not 5"),
    ({"number": "1,23"}, NUMBER + '"1,23"'),
    ({"number": "-1.2.3"}, NUMBER + '"-1.2.3"'),
    ({"number": float("inf")}, NUMBER + "Infinity"),
    ({"number": [8]}, NUMBER + "[8]"),
    ({"equals": 5}, "equals takes text, not 5"),
    ({"regex": ""}, "an empty regex matches everything"),
    ({"regex": "("}, BAD_REGEX),
    ({"regex": "a{1000000}"}, 'the pattern "a{1000000}" asks for a million repeats or more'),
    ({"word": "a", "times": {"mn": 1}}, 'unknown times key "mn"; did you mean "min"?'),
    ({"word": "a", "times": {"up": 1}}, 'unknown times key "up"; known: min, max'),
    ({"word": "a", "times": -1}, WHOLE + "-1"),
    ({"word": "a", "times": {"max": 1.5}}, WHOLE + '{"max": 1.5}'),
    ({"word": "a", "times": {}}, "times {} allows any count, so it checks nothing"),
    ({"word": "a", "times": {"min": 2, "max": 1}}, "times has min 2 above max 1"),
]
VALUES = [
    ([1, {"a": NAN}], NO_NAN),
    ({"$not": NAN}, NO_NAN),
    ({"$regx": "a"}, 'unknown operator "$regx"; did you mean "$regex"?'),
    (
        {"$absent": True, "$gt": 1},
        "`$absent: true` stands alone: an absent value can match nothing else",
    ),
    ({"$gt": 1, "a": 1}, '$gt cannot stand beside the key "a": it never fits a mapping'),
    ({"$regex": "x", "a": 1}, '$regex cannot stand beside the key "a": it never fits a mapping'),
    (
        {"$unordered": [], "a": 1},
        '$unordered cannot stand beside the key "a": it never fits a mapping',
    ),
    ({"$exact": {}, "a": 1}, 'move the key "a" inside $exact, or write `$exact: true` beside it'),
    (
        {"$exact": True},
        "`$exact: true` needs keys beside it; for an empty mapping write `$exact: {}`",
    ),
    ({"$gt": True}, "$gt takes a number or text, not true"),
    ({"$lte": NAN}, "$lte takes a number or text, not NaN"),
    ({"$regex": 1}, "$regex takes text, not 1"),
    ({"$regex": "("}, BAD_REGEX),
    ({"$any": [1]}, "$any takes true, not [1]; for a choice of values use $in"),
    ({"$absent": "yes"}, '$absent takes true or false, not "yes"'),
    ({"$in": "a"}, '$in takes a list, not "a"'),
    ({"$unordered": 1}, "$unordered takes a list, not 1"),
    ({"$in": []}, "$in is empty, so nothing can match it"),
    ({"$contains": ""}, "$contains is empty, so it checks nothing"),
]
ACTIONS = [
    (" ", NO_NAME),
    ({"name": ""}, NO_NAME),
    ({"$not": ""}, NO_NAME),
    ({"$in": ["a", ""]}, NO_NAME),
    ({}, MATCHER + "{}"),
    (5, MATCHER + "5"),
    ({"$in": []}, "$in is empty, so nothing can match it"),
    ({"$in": "a"}, '$in takes a list, not "a"'),
    ({"$any": 1}, "$any takes true, not 1; for a choice of values use $in"),
    ({"$regex": "a"}, "$regex cannot match a whole action; put it under name, args or result"),
    ({"nme": "a"}, 'unknown action key "nme"; did you mean "name"?'),
    ({"args": {"a": NAN}}, NO_NAN),
    ({"name": ["a"]}, 'an action\'s name is text, not ["a"]; for a choice use $in'),
    ({"name": None}, "an action's name is text, not null; for a choice use $in"),
    ({"name": {}}, "an action's name is text, not {}; for a choice use $in"),
    ({"name": {"a": 1}}, 'an action\'s name is text, not {"a": 1}; for a choice use $in'),
    ({"status": 200}, "an action's status is text, not 200; for a choice use $in"),
    ({"status": "eror"}, EROR),
    ({"status": {"$in": ["ok", "eror"]}}, EROR),
    ({"status": {"$not": "eror"}}, EROR),
]
ACTION_LISTS = [
    (["a", ""], NO_NAME),
    ({"is": "a", "among": ""}, NO_NAME),
    ({"is": "a", "ordr": "any"}, 'unknown key of `action` "ordr"; did you mean "order"?'),
    ({"is": "a", "order": "loose"}, 'unknown value of order "loose"; known: strict, any'),
    ({"order": "any"}, "the long form of `action` needs `is`, the list of actions"),
    ({"is": "a", "among": []}, "among is empty, so it picks no action"),
    (
        {"is": [], "others": "allow"},
        "`is: []` with `others: allow` accepts any actions, so it checks nothing",
    ),
]
OTHERS = [
    ("forbid_action", ["a"], MATCHER + '["a"]'),
    ("expr", " ", 'an expression is text that is not empty, not " "'),
    ("expr", True, "an expression is text that is not empty, not true"),
    (
        "builtin",
        "no-placeholder",
        'unknown builtin "no-placeholder"; did you mean "no-placeholders"?',
    ),
    ("judge", {}, "a judge needs a rubric: what a right reply does"),
    ("judge", {"rubric": "r", "sees": ["stat"]}, 'unknown field "stat"; did you mean "state"?'),
    (
        "judge",
        {"rubric": "r", "sees": ["state"], "rejects": ["no"]},
        "rejects and accepts are replies, so `sees` must include text",
    ),
]


@pytest.mark.parametrize(
    ("kinds", "rows"),
    [
        ("require_text forbid_prompt", TEXT),
        ("state trace json", VALUES),
        ("require_action forbid_action action", ACTIONS),
        ("action", ACTION_LISTS),
    ],
    ids=["text", "values", "actions", "action-lists"],
)
def test_a_malformed_matcher_gets_one_message(kinds, rows):
    for kind in kinds.split():
        for spec, wanted in rows:
            assert faults(kind, spec) == [wanted]


def test_other_malformed_assertions():
    for kind, spec, wanted in OTHERS:
        assert faults(kind, spec) == [wanted]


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
