"""A stubbed call stays in what the model sees, in later turns too."""

import json

from tests.model_servers import ModelServer, Say

AGENT = """
import json, os, urllib.request

def reply(text, conversation):
    said = []
    for turn in conversation.history:
        said += [{"role": "user", "content": turn["input"]}]
        said += [{"role": "assistant", "content": turn["text"]}]
    said.append({"role": "user", "content": text})
    tools = [{"type": "function", "function": {"name": "refund"}}]
    body = json.dumps({"model": "m", "messages": said, "tools": tools}).encode()
    answer = urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    message = json.load(answer)["choices"][0]["message"]
    assert not message.get("tool_calls")
    return message["content"]
"""
CONFIG = '[adapters.local]\ntype = "python"\ntarget = "agent:reply"\ntap = { stubs = true }\n'


def test_each_turn_keeps_its_own_call_though_the_user_repeats_a_message(project):
    tools = {"refund": [{"result": "R-1"}, {"result": "R-2"}]}
    turns = [{"input": "Again", "require_text": "Done"}] * 3
    project.write("agent.py", AGENT)
    project.write("evalkit.toml", CONFIG)
    project.write("cases/dev/cases.yaml", json.dumps([{"id": "a", "tools": tools, "turns": turns}]))
    call = Say(calls=[("refund", {})])
    with ModelServer([call, "Done", call, "Done"]) as server:
        result = project.run(env={"OPENAI_BASE_URL": server.url(), "OPENAI_API_KEY": "made-up"})
    assert result.verdicts == {"a": "pass"}, result.messages
    seen = [each["content"] for each in server.requests[-1].body["messages"]]
    assert seen == ["Again", None, "R-1", "Done", "Again", None, "R-2", "Done", "Again"]
