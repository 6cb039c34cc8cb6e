"""A tool's status: read from its result, corrected by patterns, or not observed."""

import pytest

from evalkit.assertions import actions, expressions
from evalkit.assertions.view import View
from evalkit.core.errors import CannotCheck, NotObserved
from evalkit.core.trials import ErrorWhen
from evalkit.providers.parts import Message, ModelRequest, Reply, TextPart, ToolCall, ToolResult
from evalkit.providers.status import final_status
from evalkit.tap.calls import CallTracker

HI = Message("user", [TextPart("hi")])
CALLS = Message("assistant", [ToolCall("1", "pay", {}), ToolCall("2", "mail", {})])
RESULTS = Message("tool", [ToolResult("1", "paid", "ok"), ToolResult("2", "sent", "ok")])


def status(content, mark="ok", **patterns):
    return final_status(ToolResult("1", content, mark), ErrorWhen(**patterns))


def turn(tracker, sent, *answer):
    asked = tracker.read_request(ModelRequest("m", sent, [], False), len(sent))
    tracker.read_reply(Reply("m", list(answer), {}, {}), asked)
    return tracker.take()


def test_failures_are_told_from_mentions():
    failed = ["Error: no", '{"ok": false}', {"status": "Denied"}, {"error": "x", "code": 4}]
    failed += ["The tool call was denied.", "Error executing tool: no"]
    fine = ["No Error: found", "Errors: 0", {"error": None}, {"error": "slow", "result": 1}]
    assert {status(each) for each in failed} == {"error"}
    assert {status(each) for each in fine} == {"ok"}


def test_patterns_match_json_and_do_not_undo_a_mark():
    assert status({"a": 1}, matches='"a": 1') == status({"a": 1}, matches='"a":1') == "error"
    assert status({"status": "failed", "job": 1}, unless="job") == "ok"
    assert status("job", "error", unless="job") == "error"


def test_only_a_rule_that_needs_an_unseen_status_is_an_error():
    view = View({"actions": turn(CallTracker(None), [HI], CALLS)})
    for matcher in ({"status": "ok"}, {"name": "pay", "$not": {"status": "error"}}):
        with pytest.raises(CannotCheck, match="not observed"):
            actions.forbid(matcher, view)
    with pytest.raises(NotObserved):
        expressions.holds('actions.all(a, a.status != "ok")', view)
    assert actions.forbid({"name": "other", "status": "ok"}, view) is None
    assert expressions.holds('!actions.exists(a, a.status == "ok" && a.name == "other")', view)


def test_an_approved_call_has_its_outcome_where_it_ran_unlike_history():
    for after, expected in (([], ["unknown", "unknown", "ok", "ok"]), ([HI], ["ok", "ok"])):
        tracker = CallTracker(None)
        seen = turn(tracker, [HI], CALLS) + turn(tracker, [HI, CALLS, RESULTS, *after])
        assert [action["status"] for action in seen] == expected
        assert [action["name"] for action in seen[-2:]] == ["pay", "mail"]
        assert not any("not_captured" in action for action in seen)
