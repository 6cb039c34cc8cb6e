"""Replies recorded from Anthropic's service, served back through its SDK."""

import json

import pytest

from tests.adapters.models.driving import ask, conversation
from tests.model_servers import Raw


def recording(real_data, name):
    return json.loads((real_data / f"messages/anthropic-messages/{name}.json").read_bytes())


def replay(project, server, exchanges, results=()):
    first, waiting = exchanges[0]["request"], iter(results)
    project.write("tools.json", json.dumps(first["tools"]))
    server.script = [Raw(exchange["response"]) for exchange in exchanges]
    within = conversation()
    within.call_tool = lambda name, args: {"status": "ok", "result": next(waiting)}
    input = first["messages"][0]["content"]
    return ask(server, "anthropic", input, within, root=project.root, tools="tools.json")


@pytest.mark.parametrize(
    "name",
    [
        "anthropic_tool_with_thinking",
        "anthropic_mixed_strict_tool_run",
        "multiple_parallel_tool_calls",
    ],
)
def test_the_requests_are_those_that_the_service_accepted(project, server, real_data, name):
    exchanges = recording(real_data, name)
    blocks = [b for message in exchanges[-1]["request"]["messages"] for b in message["content"]]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    reply = replay(project, server, exchanges, results)
    for key in ("messages", "tools"):
        assert [r.body[key] for r in server.requests] == [e["request"][key] for e in exchanges]
    assert reply["text"].endswith(exchanges[-1]["response"]["content"][-1]["text"])
    assert len(reply["actions"]) == len(results) > 0
    for count in ("input_tokens", "output_tokens"):
        assert reply["usage"][count] == sum(e["response"]["usage"][count] for e in exchanges)


def test_a_tool_that_the_provider_runs_is_an_action_and_needs_no_stub(project, server, real_data):
    exchange = recording(real_data, "anthropic_code_execution_tool")[0]
    reply = replay(project, server, [exchange])
    assert [request.body["tools"] for request in server.requests] == [exchange["request"]["tools"]]
    assert [(a["name"], a["status"]) for a in reply["actions"]] == [("bash_code_execution", "ok")]
    assert reply["text"] == exchange["response"]["content"][-1]["text"]
