"""The protocol, against llama.cpp and a real model. It is far too small to be a good agent."""

import json

import pytest

from tests.real_model import real_model

TOOL = {
    "name": "weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}},
        "required": ["city"],
    },
}


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    with real_model(tmp_path_factory.mktemp("model") / "log") as address:
        yield f"{address}/v1"


def adapter(base_url, extra, max_tokens=60):
    return f"""
        [adapters.small]
        type = "openai"
        model = "small"
        base_url = "{base_url}"
        params = {{ temperature = 0, max_tokens = {max_tokens} }}
        {extra}
    """


def example(city, sky):
    """The model calls a tool only after it has seen that done."""
    function = {"name": "weather", "arguments": json.dumps({"city": city})}
    call = {"id": city, "type": "function", "function": function}
    return [
        {"role": "user", "content": f"What is the weather in {city}?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": city, "content": sky},
        {"role": "assistant", "content": f"It is {sky} in {city}."},
    ]


@pytest.mark.slow
def test_a_real_tool_call_is_answered_from_a_stub(project, base_url):
    earlier = [*example("Oslo", "snowy"), *example("Cairo", "sunny"), *example("Lima", "cloudy")]
    asks = {"given": {"messages": earlier}, "input": "What is the weather in Paris?"}
    call = {"name": "weather", "args": {"city": "Paris"}, "status": "ok"}
    cases = [
        {"id": sky, **asks, "tools": {"weather": {"result": sky}}, "action": [call]}
        | {"require_text": "foggy"}
        for sky in ("foggy", "windy")
    ]
    cases.append({"id": "long", "input": "Write a long story about a ship.", "forbid_text": "zzz"})
    project.setup(json.dumps(cases), "", "concurrency = 1", adapter(base_url, 'tools = "t.json"'))
    project.write("t.json", json.dumps([TOOL]))
    result = project.run()
    assert result.verdicts == {"foggy": "pass", "windy": "fail", "long": "error"}, result
    assert "cut off by the token limit" in result.messages
    assert result.json["usage"]["calls"] == 5 and result.json["usage"]["tokens"] > 0


@pytest.mark.slow
def test_a_sample_of_prompt_mutants_runs(project, base_url):
    case = "{id: room, input: 'Which room is the meeting in?', require_text: '412'}"
    config = 'sources = ["p.md"]\nconcurrency = 1'
    project.setup(case, "", config, adapter(base_url, 'system = "p.md"', max_tokens=120))
    project.write("p.md", "The meeting is in room 412.\n\nAnswer in one short sentence.\n")
    result = project.cli("mutate", "--json", "--sample", 3, timeout=240)
    outcomes = [(mutant["line"], mutant["outcome"]) for mutant in result.json["mutants"]]
    assert len(outcomes) == 3 and (1, "caught") in outcomes, result
