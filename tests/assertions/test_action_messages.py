"""What a user reads when the agent did something else, word for word."""

import pytest

from evalkit.assertions.registry import evaluate
from evalkit.assertions.view import View
from evalkit.core.cases import Assertion
from evalkit.core.errors import CannotCheck

NOT_ONE = {"name": "a", "args": {"n": {"$not": 1}}}
DOUBT = 'args.n, which is "1", would be 1. It is a string, not a number.'


def call(name, status=None, **args):
    return {"name": name, "args": args, "status": status, "result": None}


def second_of(matchers, actions):
    assertion = Assertion("a", "require_action", matchers[1], group=tuple(matchers), rank=1)
    return str(evaluate(assertion, View({"actions": actions})))


def test_action(message):
    for spec, names, wanted in [
        ([], "a", "no actions; saw [a]. Not expected: [a()]."),
        ("a", "", "exactly the actions [a]; saw no actions. Missing: a."),
        (
            ["a", "b"],
            "ba",
            "exactly the actions [a, b] in this order; saw [b, a]. The order differs.",
        ),
        (
            {"is": ["a", "b"], "others": "allow"},
            "bca",
            "at least the actions [a, b] in this order; saw [b, c, a]. The order differs.",
        ),
        (
            {"is": ["a", "a"], "order": "any"},
            "ab",
            "exactly the actions [a, a] in any order; saw [a, b]. Missing: a. "
            "Each item needs an action of its own, and only 1 action fit.",
        ),
        (
            {"is": "a", "among": ["a", "b"]},
            "cab",
            'exactly the actions [a] among ["a", "b"]; saw [a, b]. Not expected: [b()].',
        ),
    ]:
        said = message("action", spec, actions=[call(name) for name in names])
        assert said == f"expected {wanted}"


def test_a_call_that_another_item_took_is_not_the_closest(message):
    matchers = [{"name": "a", "args": {"n": 1}}, {"name": "a", "args": {"n": 2}}]
    actions = [call("a", n=1), call("a", n=3)]
    closest = "In the closest call, expected args.n to be 2; saw 3"
    assert message("action", matchers, actions=actions).endswith(closest)
    assert second_of(matchers, actions).endswith(closest)


def test_one_call_does_not_serve_two_items():
    assert second_of(["a", "a"], [call("a"), call("b")]) == (
        "expected an action a; saw [a, b]. "
        "Each item needs an action of its own, and only 1 action fit."
    )


def test_long_lists_are_cut(message):
    said = message("action", [], actions=[call("a")] * 500)
    assert said == (
        f"expected no actions; saw [{'a, ' * 133}…]. Not expected: [{', '.join(['a()'] * 10)}]."
    )


def test_require_action(message):
    actions = [call("look"), call("book", "ok", day=9)]
    for matcher, wanted in [
        ("pay", "pay; saw [look, book]"),
        ("bok", 'bok; saw [look, book]. Did you mean "book"?'),
        ({"name": "bok"}, '{"name": "bok"}; saw [look, book]. Did you mean "book"?'),
        ({"name": {"$regex": "z"}}, '{"name": {"$regex": "z"}}; saw [look, book]'),
        (
            {"name": "book", "status": "error"},
            '{"name": "book", "status": "error"}; saw book({"day": 9}) with status ok. '
            'In the closest call, expected status to be "error"; saw "ok"',
        ),
    ]:
        assert message("require_action", matcher, actions=actions) == f"expected an action {wanted}"


def test_the_closest_call_differs_in_the_fewest_parts(message):
    args = {"x": 1, "y": 1, "z": 1}
    for far, near in [
        ({"x": 2, "y": 2, "z": 1}, {"x": 1, "y": 1}),
        ({"x": 1}, {"x": 1, "y": 1, "z": 2}),
    ]:
        for wanted in (args, {"$exact": args}):
            actions = [call("a", "error", **far), call("a", "ok", **near)]
            said = message("require_action", {"name": "a", "args": wanted}, actions=actions)
            assert "with status ok" in said


def test_forbid_action(message):
    for matcher, actions, wanted in [
        (
            "a",
            [call("b"), call("a", "error", n=1)],
            'expected no action a; saw a({"n": 1}) with status error as action 2',
        ),
        (
            {"name": "a", "args": {"n": 1}},
            [call("a", n="1"), call("a", n="2")],
            f"cannot tell whether a's {DOUBT}",
        ),
        (
            {"name": "a", "status": "ok"},
            [call("a")],
            'cannot tell whether a\'s status, which is null, would be "ok". '
            "The agent reported no status. Report one, or leave `status` out.",
        ),
        ({"name": "a", "status": "ok", "args": {"n": 1}}, [call("a", n=2)], ""),
        ({"$not": {"$in": ["a", "b"]}}, [call("b")], ""),
        (
            {"name": "a", "args": {"n": {"$absent": True}}},
            [{**call("a"), "args": None}],
            'expected no action {"name": "a", "args": {"n": {"$absent": true}}}; '
            "saw a() as action 1",
        ),
    ]:
        assert message("forbid_action", matcher, actions=actions) == wanted


def test_a_doubtful_call_matters_only_if_it_is_free():
    assert second_of(["a", NOT_ONE], [call("a", n="1")]).startswith("expected an action")
    with pytest.raises(CannotCheck, match=DOUBT):
        second_of(["a", NOT_ONE], [call("a", n="1"), call("a", n=1)])
    with pytest.raises(CannotCheck, match=DOUBT):
        second_of([NOT_ONE, NOT_ONE], [call("a", n=2), call("a", n="1")])


def test_the_doubt_is_named_among_plain_differences(message):
    actions = [call("b"), call("a", n="1")]
    for kind, spec in [
        ("require_action", NOT_ONE),
        ("action", ["b", NOT_ONE]),
        ("action", {"is": [NOT_ONE, "b"], "order": "any"}),
    ]:
        assert message(kind, spec, actions=actions) == f"cannot tell whether {DOUBT}"
    assert message("action", [NOT_ONE, "b"], actions=actions).startswith("expected exactly")
