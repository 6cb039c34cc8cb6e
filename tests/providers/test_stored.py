"""Stored messages: each part is read, or is an error that names it."""

import json

import pytest

from evalkit.adapters.replies import observe
from evalkit.assertions.values import parse_json
from evalkit.core.errors import AgentError
from evalkit.syntax.json_data import DuplicateKey, decode
from evalkit.traces.messages import read_turn

CALL = {"type": "function_call", "call_id": "1", "name": "pay", "arguments": "{}"}
WIPE = [{"id": "1", "function": {"name": "wipe", "arguments": "{}"}}]


def says(content, **more):
    return {"role": "assistant", "content": content, **more}


def text(words):
    return {"type": "text", "text": words}


def output(content, **more):
    return {"type": "function_call_output", "call_id": "1", "output": content, **more}


def read(*messages):
    return read_turn(list(messages), None)


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (says("a", toolCalls=WIPE), "toolCalls"),
        (says("a", steps=[{"tool": "wipe"}]), "steps"),
        (says("a", parts=[text("b")]), "parts"),
        (says("a", additional_kwargs={"tool_calls": WIPE}), "tool_calls"),
        (says([{**text("a"), "spoken": "b"}]), "spoken"),
        (says([{"type": "file_edit", "path": "a"}]), "file_edit"),
        (says(None, tool_calls=[{"function": {"name": "a", "args": {"b": "c"}}}]), "args"),
        (says(None, audio={"id": "1"}), "no transcript"),
        ({"type": "item_reference", "id": "fc_1"}, "fc_1"),
        ({"role": "user", "content": "a", "tool_calls": WIPE}, "tool_calls"),
        (output("paid"), "answers no call"),
        (says("a", finish_reason="length"), "token limit"),
        (says("a", stop_reason="server_timeout"), "server_timeout"),
        (says("a", status="in_progress"), "in_progress"),
        (says("<think>Hm"), "inside its <think>"),
        ({**CALL, "status": "incomplete"}, "incomplete"),
        ({**CALL, "arguments": '{"sum": 9, "sum": 1}'}, '"sum" twice'),
        ({"choices": [{"message": says("a")}, {"message": says("b")}]}, "several choices"),
    ],
)
def test_what_is_not_understood_is_an_error(message, named):
    with pytest.raises(AgentError, match=named):
        read(says("Hello."), message)


def test_harmless_and_empty_keys_pass():
    extra = {"id": "1", "createdAt": "today", "logprobs": {"content": [{"token": "a"}]}}
    extra |= {"annotations": [{"url": "b"}], "toolCalls": [], "metadata": {"app": "c"}, "n": 1}
    assert read(says("a", finish_reason="STOP", **extra)) == {"text": "a", "actions": []}


@pytest.mark.parametrize(
    ("message", "said", "thought"),
    [
        (says([text("non-"), text("refundable")]), "non-refundable", None),
        (says(None, refusal="No."), "No.", None),
        (says(None, audio={"transcript": "4471"}), "4471", None),
        (says([{"type": "output_audio", "transcript": "4471"}]), "4471", None),
        (says("<think>Hm</think>\n\nNo."), "No.", "Hm"),
        (says("Hm\n</think>No."), "No.", "Hm"),
        (says([text("<thi"), text("nk>Hm</think>No.")]), "No.", "Hm"),
        (says("<think>a</think>Yes <think>b</think>and no."), "Yes and no.", "a\nb"),
        (says("No.", reasoning="Hm", reasoning_content="Hm"), "No.", "Hm"),
        (says("Close it with `</think>`."), "Close it with `</think>`.", None),
        (says('{"tag": "</think>"}'), '{"tag": "</think>"}', None),
    ],
)
def test_text_and_reasoning(message, said, thought):
    seen = read(message)
    assert (seen["text"], seen.get("trace", {}).get("reasoning")) == (said, thought)


@pytest.mark.parametrize(
    ("result", "status"),
    [
        (output("", status="incomplete"), "error"),
        (output("", status="in_progress"), "unknown"),
        (output([{"stdout": "", "outcome": {"type": "exit", "exit_code": 2}}]), "error"),
        (output([{"stdout": "", "outcome": {"type": "exit", "exit_code": 0}}]), "ok"),
        (output([{"stdout": "", "outcome": {"type": "timeout"}}]), "error"),
        (output('{"output": "", "metadata": {"exit_code": 1}}'), "error"),
        (output({"type": "bash_code_execution_result", "return_code": -9}), "error"),
        (output('{"content": [], "isError": true}'), "error"),
        (output("Exit code: 127\nnot found"), "error"),
        (output('{"order": 7, "status": "cancelled"}'), "ok"),
    ],
)
def test_the_status_of_a_result(result, status):
    assert read(CALL, result)["actions"][0]["status"] == status


def test_a_call_that_needs_approval_counts_once():
    ask = {"type": "mcp_approval_request", "id": "r", "name": "wipe", "arguments": "{}"}
    answer = {"type": "mcp_approval_response", "approval_request_id": "r"}
    done = {**ask, "type": "mcp_call", "id": "c", "approval_request_id": "r", "output": "gone"}
    for items, status in [
        ([], "unknown"),
        ([{**answer, "approve": False}], "error"),
        ([{**answer, "approve": True}, done], "ok"),
    ]:
        assert [action["status"] for action in read(ask, *items)["actions"]] == [status]


def test_computer_calls_keep_their_arguments():
    click, call = {"type": "click", "x": 1}, {"type": "computer_call", "call_id": "1"}
    seen = read({**call, "action": click}, {**call, "action": None, "actions": [click]})
    assert [action["args"] for action in seen["actions"]] == [click, {"actions": [click]}]


def test_results_without_ids_answer_in_order():
    calls = [{"function": {"name": name, "arguments": {}}} for name in "ab"]
    results = [{"role": "tool", "content": content} for content in "xy"]
    seen = read(says("", tool_calls=calls), *results)
    assert [(each["name"], each["result"]) for each in seen["actions"]] == [("a", "x"), ("b", "y")]


def test_the_agents_own_trace_keeps_the_reasoning():
    reply = {"messages": [says("<think>Hm</think>No.")], "trace": {"n": 1}}
    assert observe(reply, {}, None)["trace"] == {"reasoning": "Hm", "n": 1}


@pytest.mark.parametrize("map", [{}, {"text": "choices[0].message.content"}])
def test_a_models_body_is_read_with_or_without_a_map(map):
    choice = {"message": says("<think>Hm</think>No."), "finish_reason": "stop"}
    assert observe({"choices": [choice]}, map, None)["text"] == "No."
    with pytest.raises(AgentError, match="cut off"):
        observe({"choices": [{**choice, "finish_reason": "length"}]}, map, None)


@pytest.mark.parametrize(
    "written", ['{"a": 1, "a": 1}', '[{"b": {"a": 1, "\\u0061": 2}}]', '{"a": 1, "a": "\\u003a"}']
)
def test_a_key_twice_is_never_settled(written):
    with pytest.raises(DuplicateKey, match='"a" twice'):
        decode(written)
    with pytest.raises(ValueError, match='"a" twice'):
        parse_json(written)
    assert read(CALL, output(written))["actions"][0]["result"] == written


def test_a_damaged_recording_costs_only_its_trial(project):
    fine = json.dumps([{"role": "user", "content": "hi"}, says("Hello")])
    extras = {
        "fine": '"n": 1',
        "twice": '"n": 1, "n": 2',
        "cut": '"finish_reason": "length"',
        "beside": f'"tool_calls": {json.dumps(WIPE)}',
    }
    lines = [f'{{"case": "{id}", "messages": {fine}, {more}}}\n' for id, more in extras.items()]
    cases = json.dumps([{"id": id, "require_text": "hello"} for id in extras])
    project.setup(cases, adapter='[adapters.r]\ntype = "replay"\npath = "log.jsonl"\n')
    project.write("log.jsonl", "".join(lines))
    assert project.run().verdicts == dict.fromkeys(extras, "error") | {"fine": "pass"}
