"""What a user reads when a value differs, word for word."""

NAN = float("nan")
STRING = "It is a string, not a number."
OPTIONAL = "If it is optional, match it with operators and add `$absent: false`."

FAILURES = [
    (1, 2, " to be 1; saw 2"),
    (1, True, " to be 1; saw true. It is a boolean, not a number."),
    ("a", None, ' to be "a"; saw null. It is null, not a string.'),
    ([1], {"a": 1}, ' to be [1]; saw {"a": 1}. It is a mapping, not a list.'),
    ([1], [1, 2], " to be [1]; saw [1, 2]. It has 2 items, not 1."),
    ([1, 2, 3], [1, 5, 6], ".1 to be 2; saw 5"),
    ({"a": 1}, [1], ' to match {"a": 1}; saw [1]. It is a list, not a mapping.'),
    ({"total": 1}, {"totl": 1}, '.total to be 1; saw no such path. Did you mean "totl"?'),
    (
        {"a": {"$gt": 1}},
        {"z": 1},
        '.a to match {"$gt": 1}; saw no such path. The keys there are ["z"].',
    ),
    ({"$exact": {"a": 1}}, {"a": 1, "b": 2}, ".b to be absent; saw 2. $exact forbids it."),
    ({"$absent": True}, 2, " to be absent; saw 2"),
    ({"$not": 2}, 2, " to not be 2; saw 2"),
    ({"$not": {"$gt": 1}}, 2, ' to not match {"$gt": 1}; saw 2'),
    ({"$in": [1, 3]}, 2, " to be one of [1, 3]; saw 2"),
    ({"$contains": "z"}, "ab", ' to contain "z"; saw "ab"'),
    ({"$contains": 1}, [2], " to contain 1; saw [2]"),
    ({"$contains": 1}, "1", f' to contain 1; saw "1". {STRING}'),
    ({"$regex": "z"}, "ab", ' to match the pattern "z"; saw "ab"'),
    ({"$regex": "1"}, 1, ' to match the pattern "1"; saw 1. It is a number, not a string.'),
    ({"$gt": 2}, 2, " to be more than 2; saw 2"),
    ({"$lte": 1}, "0", f' to be at most 1; saw "0". {STRING}'),
    ({"$lt": 1}, NAN, " to be less than 1; saw NaN. NaN has no order."),
    ({"$unordered": [1, 2]}, [1], " to hold, in any order, [1, 2]; saw [1]. It has 1 item, not 2."),
    (
        {"$unordered": [1]},
        1,
        " to hold, in any order, [1]; saw 1. It is a number, not a list.",
    ),
    (
        {"$unordered": [1, 2]},
        [3, 1],
        " to hold, in any order, [1, 2]; saw [3, 1]. No item is left for 2.",
    ),
]
DOUBTS = [
    (1, "1", f'state.v, which is "1", would be 1. {STRING}'),
    (1, NAN, "state.v, which is NaN, would be 1."),
    ("TRUE", True, 'state.v, which is true, would be "TRUE". It is a boolean, not a string.'),
    ([1], ["1"], f'state.v.0, which is "1", would be 1. {STRING}'),
    ({"$in": [1, 2]}, "1", f'state.v, which is "1", would be 1. {STRING}'),
    ({"$in": ["a", {"$gt": 1}]}, "2", f'state.v, which is "2", would be more than 1. {STRING}'),
    ({"$contains": 1}, [2, "1"], f'state.v.1, which is "1", would be 1. {STRING}'),
    ({"$unordered": [1, 2]}, [2, "1"], f'state.v.1, which is "1", would be 1. {STRING}'),
    ({"a": 1}, 5, 'state.v, which is 5, would match {"a": 1}. It is a number, not a mapping.'),
]


def test_failures(message):
    for matcher, value, words in FAILURES:
        assert message("state", matcher, "v", state={"v": value}) == f"expected state.v{words}"


def test_doubts_under_a_negation(message):
    for matcher, value, words in DOUBTS:
        said = message("state", {"$not": matcher}, "v", state={"v": value})
        assert said == f"cannot tell whether {words}"


def test_a_missing_key_under_a_negation(message):
    assert message("trace", {"$not": {"total": 1}}, "v", trace={"v": {"totl": 1}}) == (
        "trace.v.total is missing, so what it must not be cannot be ruled out. "
        f'Did you mean "totl"? {OPTIONAL}'
    )


def test_a_path_that_leads_nowhere_says_where_it_stopped(message):
    state = {"items": [{"id": 1}, "x" * 99], "a": {"b": 1}, "a.b": {"c": {"d": 1}}}
    for path, hint in [
        ("items.2.id", "The list there has 2 items."),
        ("items.-3", "The list there has 2 items."),
        ("items." + "9" * 5000, "The list there has 2 items."),
        ("items.-2.z", 'The keys there are ["id"].'),
        ("items.1.id", f'"id" was looked for in "{"x" * 78}….'),
        ("a.b.c.z", 'The keys there are ["d"].'),
    ]:
        assert message("state", 1, path, state=state).endswith(f"be 1; saw no such path. {hint}")


def test_negations_that_are_certain(verdict):
    for matcher, value in [
        ({"a": {"$any": True}}, {}),
        ({"a": {"$absent": False}}, {}),
        ({}, 5),
        ({"$in": [1, "a"]}, "b"),
        (True, "yes"),
        (None, "null"),
    ]:
        assert verdict("state", {"$not": matcher}, "v", state={"v": value}) == "pass", matcher


def test_how_far_exact_reaches(verdict):
    wide = {"a": [{"b": 1, "c": 2}]}
    for inner, wanted in [
        ([{"b": 1}], "fail"),
        ({"$unordered": [{"b": 1}]}, "fail"),
        ({"$in": [[{"b": 1}]]}, "fail"),
        ({"$contains": {"b": 1}}, "pass"),
    ]:
        assert verdict("state", {"$exact": {"a": inner}}, state=wide) == wanted, inner
    assert verdict("state", {"$exact": False, "a": [{"b": 1}]}, state=wide) == "pass"


def test_replies_read_as_json(message):
    for matcher, reply, wanted in [
        ({"a": 1}, '\ufeff{"a": 2}', "expected json.a to be 1; saw 2"),
        (1, "~~~JSON2~~~", "expected json to be 1; saw 2"),
        (1, "NaN", 'expected the reply to be JSON; saw "NaN". NaN is not JSON.'),
        (1, '{"a":' * 101 + "1" + "}" * 101, "the JSON passes the nesting limit of 100"),
        (1, '[{"a":' * 51 + "1" + "}]" * 51, "the JSON passes the nesting limit of 100"),
        ({"$any": True}, "[" * 100 + "]" * 99 + ",[]]", ""),
    ]:
        assert message("json", matcher, text=reply) == wanted
