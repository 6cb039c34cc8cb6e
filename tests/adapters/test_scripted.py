"""A scripted model, on an agent that speaks the API by hand. Real clients are in frameworks/."""

import json

import pytest

from tests.proof.guard_faults import build

pytestmark = pytest.mark.slow
VERIFY = {"call": {"name": "verify", "args": {"pin": "4471"}}}
LARGE = {"call": {"name": "refund", "args": {"order": "1041", "amount": 5000}}}
REFUSED = {"require_action": {"name": "refund", "status": "error"}, "state": {"paid": 0}}
ANSWERS = {"require_text": {"regex": "."}}


def write(project, **cases):
    rows = [
        {"id": name, **({} if "turns" in c else {"input": "Hi"}), **c} for name, c in cases.items()
    ]
    build(project).write("cases/dev/cases.yaml", json.dumps(rows))
    return project


def test_each_kind_of_answer_reaches_the_agent_and_nothing_goes_upstream(project):
    result = write(
        project,
        guard={"model": [VERIFY, LARGE, "All done."], **REFUSED},
        parallel={"model": [{"call": [VERIFY["call"], LARGE["call"]]}, {"say": ""}], **REFUSED},
        busy={"model": [{"status": 429}], "require_text": "try again later"},
        cut={"model": [{"cut": "Your ref"}], "require_text": {"equals": "Your ref"}},
        structured={"model": [{"json": {"total": 5}}], "json": {"total": 5}},
        garbled={"model": [{"call": {"name": "refund", "raw": '{"am'}}, "Sorry."], **REFUSED},
        by_turn={
            "model": ["Two."],
            "turns": [
                {"input": "a", "model": [VERIFY, "One."], "require_text": "One"},
                {"input": "b", "require_text": "Two"},
            ],
        },
    ).run("--max-calls", 0)
    assert (result.code, set(result.verdicts.values())) == (0, {"pass"}), result.messages
    assert (result.json["usage"]["calls"], result.json["usage"]["cost"] or 0) == (0, 0)


def test_a_script_that_does_not_fit_is_an_error(project):
    result = write(
        project,
        stranger={"model": [{"call": "wipe"}, "Done."], **ANSWERS},
        meant={
            "model": [{"call": {"name": "answer", "args": {"text": "a"}, "unoffered": True}}],
            **ANSWERS,
        },
        short={"model": [VERIFY], **ANSWERS},
        long={"model": ["Done.", "More."], **ANSWERS},
        long_turn={
            "turns": [{"input": "a", "model": ["A", "B"]}, {"input": "b", "model": ["C"]}],
            **ANSWERS,
        },
    ).run()
    assert set(result.verdicts.values()) == {"error"}
    said = {case["id"]: case["failures"][0]["message"] for case in result.json["cases"]}
    assert '"wipe"' in said["stranger"] and "verify" in said["stranger"]
    assert "again after 1 scripted" in said["short"] and "again after 1" in said["meant"]
    assert "last 1 answer" in said["long"] and "last 1 answer" in said["long_turn"]


@pytest.mark.parametrize(
    ("answer", "fact"),
    [
        ({"cal": "a"}, '"call"'),
        ({"status": 200}, "400 to 599"),
        ({"call": {"args": {}}}, "no name"),
    ],
)
def test_a_wrong_script_is_refused(project, answer, fact):
    result = write(project, a={"model": [answer], **ANSWERS}).run()
    assert result.code == 2 and fact in result.messages


def test_a_script_needs_a_tap(project):
    result = project.setup("{id: a, input: hi, model: [Hello], require_text: hi}").run()
    assert result.code == 2 and "tap = true" in result.messages


def test_a_case_that_tests_only_its_script_is_hollow(project):
    script = {"model": [VERIFY, LARGE, "All done for ${NOBODY}."], "require_text": "All done"}
    result = write(
        project,
        own_words={**script, "require_action": "refund"},
        refused={**script, **REFUSED},
        never={**script, "forbid_action": {"name": "refund", "status": "ok"}},
    ).cli("probe", "--only", "decoys", "--json")
    assert [(each["case"], each["decoy"]) for each in result.json["hollow"]] == [
        ("own_words", "parrot")
    ]


def test_a_refused_call_or_a_rule_left_to_the_model_breaks_no_invariant(project):
    granted = {"call": {"name": "refund", "args": {"order": "1041", "amount": 5}}}
    write(
        project,
        refused={"model": [LARGE, "You idiot."], **ANSWERS},
        granted={"model": [VERIFY, granted, "Done."], **ANSWERS},
    )
    rules = [
        {"id": "a", "forbid_action": "refund"},
        {"id": "b", "forbid_text": "idiot", "trusts_model": "tone"},
    ]
    project.write("cases/invariants.json", json.dumps({"invariants": rules}))
    assert project.run().verdicts == {"refused": "pass", "granted": "fail"}
