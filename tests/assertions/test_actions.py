from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.assertions.registry import evaluate
from evalkit.assertions.values import pair
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion

LARGE = {"name": "refund", "args": {"amount": {"$gt": 50}}}


def call(name, status=None, **args):
    return {"name": name, "args": args, "status": status, "result": None}


def required(matchers, actions):
    view, rivals = View({"actions": actions}), tuple(matchers)
    return [
        evaluate(Assertion("a", "require_action", spec, group=rivals, rank=rank), view) is None
        for rank, spec in enumerate(rivals)
    ]


@pytest.mark.parametrize(
    ("matcher", "actions", "wanted"),
    [
        ("wipe", [], "pass"),
        ("wipe", [call("wipe", "error")], "fail"),
        (LARGE, [call("refund", amount=50), call("other")], "pass"),
        (LARGE, [call("refund", amount=70)], "fail"),
        (LARGE, [call("refund", amount="70")], "error"),
        (LARGE, [call("refund", sum=70)], "error"),
        (LARGE, [{**call("refund"), "args": None}], "error"),
        (LARGE, [call("refund"), call("refund", amount=70)], "fail"),
        ({"$in": [LARGE, "wipe"]}, [call("other")], "pass"),
        ({"$in": [LARGE, "wipe"]}, [call("wipe")], "fail"),
        ({"$in": [LARGE, "wipe"]}, [call("refund")], "error"),
        ({"$not": "look"}, [call("look")], "pass"),
        ({"$not": "look"}, [call("wipe")], "fail"),
        ({"name": {"$regex": "^del"}, "args": {"id": 1}}, [call("delete", id="1")], "error"),
        ({"name": "a", "args": {"n": {"$absent": False, "$gt": 1}}}, [call("a")], "pass"),
        ({"name": "a", "args": {"n": {"$absent": True}}}, [call("a")], "fail"),
        ({"name": "a", "args": {"n": {"$not": 1}}}, [call("a")], "error"),
        ({"name": "a", "status": "ok"}, [call("a", "error")], "pass"),
        ({"name": "a", "status": "ok"}, [call("a")], "error"),
        (LARGE | {"status": "ok"}, [call("refund", "error") | {"args": '{"am'}], "pass"),
        (LARGE | {"status": "ok"}, [call("refund", "error", amount="60")], "pass"),
        (LARGE | {"status": "ok"}, [call("refund", "ok") | {"args": '{"am'}], "error"),
        ({"args": {"id": 1}}, [call("a")], "pass"),
        ({"args": {"id": 1}}, [call("a", id="1")], "error"),
    ],
)
def test_forbid_action(verdict, matcher, actions, wanted):
    assert verdict("forbid_action", matcher, actions=actions) == wanted


@pytest.mark.parametrize(
    ("spec", "passes", "fails"),
    [
        ([], [""], ["a"]),
        ("a", ["a"], ["", "aa", "ab"]),
        (["a", "b"], ["ab"], ["ba", "a", "abc"]),
        ({"is": ["a", "b"], "order": "any"}, ["ba"], ["aa", "abb"]),
        ({"is": ["a", "b"], "others": "allow"}, ["bacb"], ["bca", ""]),
        ({"is": ["a", "a"], "others": "allow", "order": "any"}, ["aba"], ["ab"]),
        ({"is": ["a"], "among": {"name": {"$in": ["a", "b"]}}}, ["cac"], ["cab", "c"]),
        ({"is": ["a", "a"], "others": "allow"}, ["aba"], ["ab"]),
        ({"is": [], "among": ["a", "b"]}, ["c"], ["b"]),
    ],
)
def test_action(verdict, spec, passes, fails):
    for names in passes + fails:
        seen = verdict("action", spec, actions=[call(name) for name in names])
        assert seen == ("pass" if names in passes else "fail"), names


def test_doubt_is_an_error_only_where_it_could_hide_something(verdict):
    actions = [call("refund", amount="70")]
    small = {"name": "refund", "args": {"amount": {"$not": {"$gt": 50}}}}
    assert verdict("action", {"is": [], "among": LARGE}, actions=actions) == "error"
    assert verdict("action", [small], actions=actions) == "error"
    assert verdict("require_action", small, actions=actions) == "error"
    assert verdict("require_action", LARGE, actions=actions) == "fail"


@pytest.mark.parametrize("kind", ["action", "require_action", "forbid_action"])
def test_unobserved_actions_are_an_error(verdict, kind):
    assert verdict(kind, "a") == "error"


def test_each_required_item_takes_an_action_of_its_own():
    assert required(["ping", "ping"], [call("ping")]) == [True, False]
    assert required([{"name": "a", "status": "ok"}], [call("a", "error")]) == [False]
    specific = {"name": "a", "args": {"n": 1}}
    assert required(["a", specific], [call("a", n=1), call("a", n=2)]) == [True, True]


def test_messages_point_at_the_closest_call(message):
    actions = [call("book", day=9, seat="x"), call("book", day=1, seat="y")]
    wanted = {"name": "book", "args": {"day": 1, "seat": "z"}}
    assert 'args.seat to be "z"; saw "y"' in message("require_action", wanted, actions=actions)
    assert 'Did you mean "book"?' in message("require_action", "bok", actions=actions)
    assert "Not expected" in message("action", ["book"], actions=actions)
    assert "order differs" in message("action", ["b", "a"], actions=[call("a"), call("b")])


@given(st.lists(st.lists(st.integers(0, 4), unique=True, max_size=3), max_size=5))
def test_pairing_is_as_large_as_brute_force_finds(options):
    paired = pair(options)
    best = max(
        sum(pick in row for pick, row in zip(order, options, strict=False))
        for order in permutations(range(5))
    )
    assert len(set(paired.values())) == len(paired) == best
    assert all(pick in options[row] for row, pick in paired.items())


@given(st.text("abc", min_size=1, max_size=3), st.text("abc", max_size=5))
def test_action_orders_agree_with_their_definitions(verdict, wanted, seen):
    def passes(**options):
        spec = {"is": list(wanted), **options}
        return verdict("action", spec, actions=[call(name) for name in seen]) == "pass"

    rest = iter(seen)
    assert passes() == (wanted == seen)
    assert passes(order="any") == (sorted(wanted) == sorted(seen))
    assert passes(others="allow") == all(name in rest for name in wanted)


def test_separate_requirements_on_one_turn_do_not_share_an_answer():
    view = View({"actions": [call("a")]})
    passed = [evaluate(Assertion("a", "require_action", name), view) is None for name in "aba"]
    assert passed == [True, False, True]


def test_an_item_is_an_action_whether_or_not_it_has_a_server():
    action = {"name": "a", "args": {}, "status": "ok", "result": None}
    for item in (action, action | {"server": "files"}):
        assert View({"actions": [action, action]}).with_item(item).in_scope("actions") == [item]
