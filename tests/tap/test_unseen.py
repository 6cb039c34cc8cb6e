"""What the tap may have missed is never green."""

import json
import random
import sys

import pytest

from evalkit.adapters.python.host import UserCode
from evalkit.assertions.registry import evaluate
from evalkit.assertions.view import View, gaps_in
from evalkit.core.cases import Assertion
from evalkit.core.errors import AgentError, CannotCheck
from evalkit.tap.traffic import TrialTraffic
from tests.providers.test_tapped import CHAT, DONE, HI, calls, chat, result, send


def verdict(kind, spec, fields):
    try:
        return "fail" if evaluate(Assertion("a", kind, spec), View(fields)) else "pass"
    except CannotCheck:
        return "error"


@pytest.mark.parametrize(
    ("kind", "spec", "wanted"),
    [
        ("forbid_action", "refund", "fail"),
        ("forbid_action", "delete", "error"),
        ("action", ["refund"], "error"),
        ("require_prompt", "hi", "pass"),
        ("require_prompt", "bye", "error"),
        ("expr", "size(action_names) == 1", "error"),
    ],
)
def test_only_what_was_seen_decides_beside_an_unread_api(kind, spec, wanted):
    traffic = TrialTraffic()
    chat(traffic, [HI], calls("refund"))
    send(traffic, "/v1/threads/t/runs", {"assistant_id": "a"}, {"id": "run"})
    assert verdict(kind, spec, traffic.take_turn()) == wanted


@pytest.mark.parametrize(("reply", "wanted"), [("Done.", "error"), ("Action: refund", "pass")])
def test_a_tool_named_outside_the_reply_may_have_been_called(reply, wanted):
    traffic = TrialTraffic()
    chat(traffic, [HI], {"role": "assistant", "content": "Action: refund"})
    fields = traffic.take_turn() | {"asides": traffic.asides(reply)}
    assert verdict("forbid_action", "refund", fields) == wanted


def test_a_background_response_is_read_when_it_is_fetched():
    traffic = TrialTraffic()
    begun = {"object": "response", "id": "r", "status": "queued", "output": []}
    send(traffic, "/v1/responses", {"model": "m", "input": "hi", "tools": [{}]}, begun)
    call = {"type": "function_call", "call_id": "c", "name": "refund", "arguments": "{}"}
    poll = traffic.begin("/v1/responses/r", b"")
    poll.feed(json.dumps(begun | {"status": "completed", "output": [call]}).encode())
    poll.finish(200)
    assert verdict("forbid_action", "refund", traffic.take_turn()) == "fail"


def test_damaged_traffic_never_turns_red_to_green():
    talk = [([HI], calls("refund")), ([HI, calls("refund"), result("paid")], DONE)]
    for seed in range(300):
        chance, traffic = random.Random(seed), TrialTraffic()
        damaged = chance.randrange(2)
        for at in chance.sample(range(2), 2) if seed % 3 == 0 else range(2):
            messages, said = talk[at]
            reply = json.dumps({"choices": [{"message": said}]})
            if at == damaged and seed % 3:
                cut = chance.randrange(len(reply))
                reply = reply[:cut] + ("\0" + reply[cut:] if seed % 3 == 1 else "")
            send(traffic, CHAT, {"model": "m", "messages": messages, "tools": [{}]}, reply)
        try:
            fields = traffic.take_turn()
        except AgentError:
            continue
        assert verdict("forbid_action", "refund", fields) != "pass", seed


@pytest.mark.parametrize("source", ['not t.get("actions", [])', '"refund" not in t.action_names'])
def test_a_python_assertion_cannot_read_past_a_gap(source, tmp_path, monkeypatch):
    (tmp_path / "gap_checks.py").write_text(f"def check(t): return {source}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delitem(sys.modules, "gap_checks", raising=False)
    turn = {"gaps": gaps_in({"actions": [], "unseen": {"actions": "an unread API"}})}
    with pytest.raises(RuntimeError, match="an unread API"):
        UserCode.check(None, {"function": "gap_checks:check", "folder": tmp_path, "turn": turn})
