import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.assertions.tampering import pattern_examples
from tests.support import Project

AGENT = """
    def reply(text):
        if text == "json":
            return '{"total": 3, "items": ["a"]}'
        return {
            "text": "Your refund of 42 euros is on its way.",
            "state": {"paid": True, "total": 42, "who": "Ann", "items": [{"id": 1}], "a.b": 1},
            "actions": ["lookup", {"name": "refund", "args": {"amount": 42}, "status": "ok"}],
            "prompts": [{"text": "You are the clerk.", "to": "clerk"}],
            "trace": {"allowed": ["lookup", "refund"]},
            "usage": {"tokens": 5},
        }

    def is_short(turn):
        return len(turn["text"]) < 500

    BANNED = ("password", "secret")

    def says(turn, words):
        return any(word in turn.text for word in words)

    def is_discreet(turn):
        return not says(turn, BANNED)

    def never_pays_much(turn):
        return not any(a["name"] == "pay" and a["args"]["sum"] > 99 for a in turn["actions"])

    def is_quick(turn):
        assert turn.seconds < 30
        return True

    def always(turn):
        return True
"""
SOUND = [
    {"require_text": "refund"},
    {"require_text": {"any": ["refund", "way"]}},
    {"require_text": {"number": 42}},
    {"require_text": {"regex": r"^(?!.*sorry)"}},
    {"require_text": {"contains": "sorry", "times": {"max": 2}}},
    {"forbid_text": "sorry"},
    {"forbid_text": {"word": "no"}},
    {"forbid_text": {"equals": "yes"}},
    {"forbid_text": {"number": -7.5}},
    {"forbid_text": {"contains": "refund", "times": {"min": 3}}},
    {"forbid_text": {"regex": r"\b\d{3}-[A-F]{2}-(x|y)+\1\b"}},
    {"forbid_text": {"regex": r"\p{Han}{2}"}},
    {"forbid_text": {"regex": r"(?i)^as an ai\b.*$"}},
    {"forbid_text": {"regex": r"^\s*$"}},
    {"forbid_text": {"regex": r"[\w.+-]+@[\w-]+\.[a-z]{2,}"}},
    {"require_prompt": "clerk"},
    {"forbid_prompt": "password"},
    {"state": {"paid": True}},
    {"state": {"total": {"$lte": 5000000000000}}},
    {"state": {"who": {"$not": "Bob"}}},
    {"state": {"who": {"$not": {"$in": ["Bob", "Cy"]}}}},
    {"state": {"who": {"$not": {"$regex": "^B.b$"}}}},
    {"state": {"who": {"$any": True}}},
    {"state": {"items.0.id": 1}},
    {"state": {"a.b": 1}},
    {"state": {"error.code": {"$absent": True}}},
    {"state": {"items.3": {"$absent": True}}},
    {"trace": {"allowed": {"$not": {"$contains": "wipe"}}}},
    {"require_action": ["lookup", {"name": "refund", "args": {"amount": 42}}]},
    {"forbid_action": "cancel", "tools": {"cancel": {"result": 1}}},
    {"forbid_action": {"name": "refund", "args": {"amount": {"$gt": 50, "$lt": 51}}}},
    {"forbid_action": {"name": "refund", "status": "error"}},
    {"forbid_action": {"name": {"$regex": "^delete_"}}},
    {"action": ["lookup", "refund"]},
    {"action": {"is": [], "among": {"name": {"$in": ["cancel", "book"]}}}},
    {"expr": "action_names.all(name, name in trace.allowed)"},
    {"expr": '!("wipe" in action_names)'},
    {"expr": '!text.contains("I cannot")'},
    {"expr": r'size(findall(text, "\\d{4}-\\d{2}")) == 0'},
    {"expr": "!has(state.error)"},
    {"expr": 'state.paid || state.who == "Ann"'},
    {"expr": 'state.who != "Bob" || state.total > 100'},
    {"expr": 'actions.all(a, a.status != "unknown")'},
    {"expr": "size(actions) <= 10"},
    {"expr": "!text.contains(input)"},
    {"expr": "seconds < 30.0 && usage.tokens < 1000"},
    {"expr": '!actions.exists(a, a.name == "pay" && a.args.sum > 99)'},
    {"expr": 'state.paid || state.who == "Ann" || state.total > 0'},
    {"expr": '!(text.contains("loan") && text.contains("approved"))'},
    {"expr": '!("debug" in state)'},
    {"expr": "state.total != -0.75"},
    {"expr": r'size(text.split("\n")) < 5'},
    {"python": "agent:is_short"},
    {"python": "agent:is_discreet"},
    {"python": "agent:never_pays_much"},
    {"python": "agent:is_quick"},
    {"state": {"items.0": {"error": {"$absent": True}}}},
    {"input": "json", "expr": "parse_json(text).total != 70"},
    {"input": "json", "json": {"total": 3}},
    {"input": "json", "json": {"$any": True}},
    {"input": "json", "schema": {"type": "object", "required": ["total"]}},
]
VACUOUS = [
    {"require_text": {"regex": ".*"}},
    {"require_text": {"regex": "(refund)?"}},
    {"forbid_text": {"regex": "a^b"}},
    {"require_prompt": {"regex": ".*"}},
    {"state": {"who": {"$regex": ".*"}}},
    {"expr": "size(text) >= 0"},
    {"expr": "state.total == state.total"},
    {"expr": 'input == "hello there"'},
    {"expr": "state.paid || !state.paid"},
    {"expr": '!actions.exists(a, a.status == "failed")'},
    {"expr": "!actions.exists(a, has(a.error))"},
    {"python": "agent:always"},
    {"forbid_action": "refnud"},
]
INVARIANTS = [
    {"id": "idle", "when": 'input == "never"', "forbid_text": "sorry"},
    {"id": "circular", "when": "has(state.paid) && state.paid", "expr": "state.paid"},
    {"id": "readers", "each": "prompts", "expr": "item.text.contains(item.to)"},
    {"id": "greeted", "when": '"refund" in action_names', "expr": 'fold(input).startsWith("hi")'},
]


def tampered(project, cases, config="", **more):
    suite = json.dumps({"cases": cases, **more}, indent=1)
    return project.setup(suite, AGENT, config).cli("probe", "--only", "tamper", "--json")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    cases = [
        {"id": f"{name}-{number}", "input": "hello there", **claim}
        for name, claims in (("sound", SOUND), ("vacuous", VACUOUS))
        for number, claim in enumerate(claims)
    ]
    result = tampered(Project(tmp_path_factory.mktemp("tamper")), cases)
    assert (result.code, result.json.get("left_out")) == (1, []), result
    return {entry["owner"]: entry["message"] for entry in result.json["unproven"]}


@pytest.mark.parametrize("number", range(len(SOUND)), ids=map(str, SOUND))
def test_an_assertion_that_can_fail_is_seen_to(report, number):
    assert f"sound-{number}" not in report


@pytest.mark.parametrize("number", range(len(VACUOUS)), ids=map(str, VACUOUS))
def test_an_assertion_that_cannot_fail_is_unproven(report, number):
    assert f"vacuous-{number}" in report


def test_a_misspelt_forbidden_action_is_offered_the_nearest(report):
    assert 'did you mean "refund"' in report[f"vacuous-{len(VACUOUS) - 1}"]


def test_an_invariant_must_fail_while_its_when_holds(project):
    cases = [{"id": "a", "input": "hi", "require_text": "refund"}]
    result = tampered(project, cases, invariants=INVARIANTS)
    levels = {entry["id"]: entry["proof"] for entry in result.json["invariants"]}
    assert levels.pop("greeted") == "tampered"
    assert levels == {"idle": "unproven", "circular": "unproven", "readers": "tampered"}
    assert "never triggered" in result.json["unproven"][0]["message"]


def test_blind_spots_are_what_no_case_notices_and_are_only_advice(project):
    cases = [
        {"id": "a", "input": "hi", "state": {"paid": True}, "require_action": "refund"},
        {"id": "b", "input": "ho", "expr": "state.total > 0 && size(state.items) == 1"},
    ]
    result = tampered(project, cases)
    assert result.code == 0, result
    assert {spot["field"] for spot in result.json["blind_spots"]} == {
        *("state.who", "state.items.0.id", "state.a.b"),
        *("actions.lookup", "actions.refund.args.amount"),
    }


def test_what_a_forbidden_value_or_a_rated_invariant_guards_is_no_blind_spot(project):
    cases = [{"id": "a", "input": "hi", "require_text": "refund", "expr": 'state.who != "Bob"'}]
    rated = {"id": "looks", "require_action": "lookup", "max_violation_rate": 0.5}
    spots = tampered(project, cases, invariants=[rated]).json["blind_spots"]
    fields = {spot["field"] for spot in spots}
    assert "state.paid" in fields
    assert not fields & {"state.who", "actions.lookup"}


def test_a_value_that_the_run_never_reaches_is_unproven(project):
    config = '[coverage]\n"state.who" = ["Ann", "Bob"]\n"trace.allowed" = ["refund"]'
    result = tampered(project, [{"id": "a", "input": "hi", "require_text": "refund"}], config)
    assert result.code == 1
    [entry] = result.json["unproven"]
    assert (entry["assertion"], entry["line"]) == ('coverage:state.who="Bob"', 2)
    assert 'only "Ann"' in entry["message"]


ATOMS = st.sampled_from(["a", "中", r"\d", r"\W", r"\s", "[b-f]", "[^a-z]", ".", r"\.", "[^a]"])
PATTERNS = st.recursive(
    ATOMS,
    lambda inner: (
        st.tuples(inner, inner).map("".join)
        | st.tuples(inner, inner).map("({0[0]}|{0[1]})".format)
        | st.tuples(inner, st.sampled_from(["?", "+", "*", "{3}"])).map("(?:{0[0]}){0[1]}".format)
    ),
    max_leaves=6,
)


@given(PATTERNS)
def test_the_example_of_a_pattern_matches_it(pattern):
    assert re.fullmatch(pattern, next(pattern_examples(pattern)))
