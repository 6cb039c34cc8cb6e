"""What a model is sent, and what is made of its replies."""

import json

import pytest
import yaml

from evalkit.adapters.base import CannotStart
from evalkit.core.errors import AgentError
from tests.adapters.models.driving import ask, conversation, started
from tests.model_servers import Raw, Say

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "description": "Looks it up."}
DECLARED = {
    "openai": {"type": "function", "function": {**WEATHER, "parameters": SCHEMA}},
    "anthropic": {**WEATHER, "input_schema": SCHEMA},
}


def forecaster(request):
    if request.results:
        return " and ".join(request.results)
    return Say("", [("weather", {"city": city}) for city in request.input.split()[1:]] or [])


@pytest.mark.slow
def test_cases_run_with_stubs_history_prompts_and_usage(project, server, api):
    server.script = lambda request: "Hello" if request.input == "hi" else forecaster(request)
    cases = """
        - id: two-cities
          tools:
            weather:
              - {args: {city: Oslo}, result: {sky: grey}}
              - {status: error, result: unknown city}
          turns:
            - {input: hi, require_text: Hello, forbid_action: weather}
            - input: in Oslo Atlantis
              require_text: [grey, unknown city]
              action:
                - {name: weather, args: {city: Oslo}, status: ok}
                - {name: weather, args: {city: Atlantis}, status: error}
        - {id: no-stub, input: in Rome, require_action: weather}
        - {id: wrong, input: hi, require_text: Goodbye}
    """
    extra = 'system = "p.md"\ntools = "tools.json"\nparams = { temperature = 0, min_p = 0.1 }'
    project.setup(cases, adapter=server.adapter(api, extra=extra))
    project.write("p.md", "\ufeffBe brief. 简短。\n")
    project.write("tools.json", json.dumps([DECLARED[api]]))
    result = project.run()
    assert result.verdicts == {"two-cities": "pass", "no-stub": "error", "wrong": "fail"}, result
    assert (result.json["usage"]["calls"], result.json["usage"]["tokens"]) == (6, 60)
    assert len(server.requests) == 6
    for request in server.requests:
        assert request.system == "Be brief. 简短。"
        assert (request.body["temperature"], request.body["min_p"]) == (0, 0.1)
        assert "two-cities" not in json.dumps(request.body)
    longest = max((request.body["messages"] for request in server.requests), key=len)
    roles = [message["role"] for message in longest if message["role"] != "system"]
    results = ["tool", "tool"] if api == "openai" else ["user"]
    assert roles == ["user", "assistant", "user", "assistant", *results]
    if api == "anthropic":
        assert [block["is_error"] for block in longest[-1]["content"]] == [False, True]


@pytest.mark.slow
def test_a_turn_reports_all_that_the_model_read_and_cost(server, api):
    server.script = [Say("One moment.", [("weather", {})]), "Sunny."]
    reply = ask(server, api, within=conversation(instructions="Judge it."))
    assert reply["text"] == "One moment.\nSunny."
    assert reply["usage"] == {"input_tokens": 14, "output_tokens": 6}
    read = [(prompt["kind"], prompt["text"]) for prompt in reply["prompts"]]
    assert read == [("system", "Judge it."), ("user", "hi"), ("tool", "sunny")]


@pytest.mark.slow
def test_given_is_system_text_and_its_messages_open_the_conversation(server, api):
    earlier = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
    ask(server, api, within=conversation({"messages": earlier, "tier": "金"}))
    ask(server, api, within=conversation({"messages": ["unread"]}))
    ask(server, api, within=conversation({}))
    systems = [request.system for request in server.requests]
    assert systems == ['Given: {"tier": "金"}', 'Given: {"messages": ["unread"]}', ""]
    assert server.requests[0].body["messages"][-3:-1] == earlier
    assert len(earlier) == 2


def test_structured_input_is_json_unless_it_is_content_parts(server, api):
    parts = [{"type": "text", "text": "What is this?"}]
    for input in ({"order": 7}, [{"type": "refund"}], parts):
        ask(server, api, input)
    assert [r.input for r in server.requests] == ['{"order": 7}', '[{"type": "refund"}]', parts]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", json.dumps([DECLARED["openai"]])),
        ("t.json", json.dumps({"tools": [DECLARED["anthropic"]]})),
        ("t.yaml", yaml.safe_dump([{"type": "function", **WEATHER, "parameters": SCHEMA}])),
        ("t.yml", yaml.safe_dump({**WEATHER, "parameters": SCHEMA})),
    ],
    ids=["openai", "anthropic", "responses", "one"],
)
def test_tools_in_any_shape_reach_either_api(project, server, api, name, content):
    project.write(name, content)
    ask(server, api, root=project.root, tools=name)
    assert server.requests[0].body["tools"] == [DECLARED[api]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("- name: a\n- name: a\n", "t.yaml:2: there are two tools named a"),
        ("- {name: a, paramters: {}}", 'did you mean "parameters"'),
        ("- {name: a, parameters: [b]}", "must be a JSON Schema"),
        ("- weather", "t.yaml:1: a tool is"),
        ("[]", "holds no tool"),
        ("- {name: a", "t.yaml:"),
    ],
)
def test_a_bad_tools_file_is_refused_at_its_line(project, server, content, message):
    project.write("t.yaml", content)
    with pytest.raises(CannotStart, match=message):
        ask(server, "openai", root=project.root, tools="t.yaml")


def test_rounds_of_tool_calls_are_bounded(server, api):
    server.script = [Say("", [("weather", {})])]
    with pytest.raises(AgentError, match=r"after 2 rounds .* still calls weather"):
        ask(server, api, max_rounds=2)
    assert len(server.requests) == 3


def test_silence_after_a_tool_call_is_a_reply_and_is_not_sent_back(server, api):
    server.script = [Say("", [("weather", {})]), "", "Bye"]
    with started(server, api) as adapter:
        session = adapter.open(conversation())
        assert [session.send(text)["text"] for text in ("hi", "bye")] == ["", "Bye"]
    assert [m["role"] for m in server.requests[-1].body["messages"]].count("assistant") == 1


def chat(message):
    return Raw({"choices": [{"message": message, "finish_reason": "stop"}]})


def test_a_compatible_servers_reasoning_and_loose_calls_go_back(server):
    call = {"function": {"name": "weather", "arguments": ""}}
    thought = {"reasoning_content": "Look it up.", "tool_calls": [call], "annotations": []}
    server.script = [chat(thought), chat({"content": "Sunny.", "reasoning_content": "Say so."})]
    reply = ask(server, "openai")
    assert (reply["text"], reply["usage"]) == ("Sunny.", None)
    _, said, answer = server.requests[1].body["messages"]
    assert said["reasoning_content"] == "Look it up." and "annotations" not in said
    assert said["tool_calls"][0]["id"] == answer["tool_call_id"]


def test_the_models_own_refusal_is_its_text(server):
    server.script = [chat({"content": None, "refusal": "I will not."})]
    assert ask(server, "openai")["text"] == "I will not."


def test_a_paused_turn_is_taken_up_again(server):
    server.script = [Say("Searching.", stop="pause_turn"), "Found."]
    assert ask(server, "anthropic")["text"] == "Searching.\nFound."
    assert server.requests[1].body["messages"][-1]["role"] == "assistant"


@pytest.mark.slow
def test_mutants_of_the_prompt_reach_the_model(project, server):
    server.script = lambda request: "No." if "Never give refunds" in request.system else "Yes."
    adapter = server.adapter(extra='system = "p.md"')
    project.setup("{id: a, input: Refund me, require_text: No.}", "", 'sources = ["p.md"]', adapter)
    project.write("p.md", "Never give refunds.\n\nGreet each customer warmly.\n")
    result = project.cli("mutate", "--json")
    assert {rule["line"]: rule["status"] == "guarded" for rule in result.json["rules"]} == {
        1: True,
        3: False,
    }


def test_the_container_is_carried_within_a_conversation_only(server):
    server.script = [Raw(Say("Made.").anthropic(1) | {"container": {"id": "box"}}), "Read."]
    with started(server, "anthropic") as adapter:
        session = adapter.open(conversation())
        for text in ("make", "read", "again"):
            session.send(text)
        adapter.open(conversation()).send("new")
    assert [r.body.get("container") for r in server.requests] == [None, "box", "box", None]


def test_reasoning_in_tags_is_the_trace(server, api):
    server.script = ["<think>Say approved?</think>No."]
    reply = ask(server, api)
    assert (reply["text"], reply["trace"]) == ("No.", {"reasoning": "Say approved?"})


def test_an_image_takes_the_form_of_each_api(server, api):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
    ask(server, api, [image])
    source = {"type": "base64", "media_type": "image/png", "data": "QUJD"}
    sent = image if api == "openai" else {"type": "image", "source": source}
    assert server.requests[0].input == [sent]
