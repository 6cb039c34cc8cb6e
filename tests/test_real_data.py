"""Public recordings, whose right answers are known from outside this project."""

import json

import pytest

from tests.tau_bench import TauBench

REPLAY = '[adapters.recorded]\ntype = "replay"\npath = "recordings.jsonl"\n'


def replay(project, cases, recordings):
    project.write("evalkit.toml", REPLAY)
    project.write("cases/dev/cases.json", json.dumps(cases, ensure_ascii=False, indent=1))
    project.write("recordings.jsonl", "\n".join(map(json.dumps, recordings)))
    return project.run()


@pytest.mark.slow
def test_tau_bench_gives_the_published_pass_k(project, real_data):
    result = TauBench(real_data).reward_project(project).run()
    dev = result.json["splits"]["dev"]
    assert (result.code, dev["cases"], dev["errored"]) == (1, 50, 0)
    published = {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
    assert dev["pass_k"] == pytest.approx(published, abs=0.0005)


@pytest.mark.slow
def test_action_assertions_agree_with_198_of_200_tau_bench_rewards(project, real_data):
    bench = TauBench(real_data)
    verdicts = {
        (case["id"], trial): verdict
        for case in bench.action_project(project).run().json["cases"]
        for trial, verdict in enumerate(case["trials"])
    }
    recorded = {key: "pass" if reward else "fail" for key, reward in bench.rewards.items()}
    assert len(verdicts) == 200
    assert "error" not in verdicts.values()
    differing = {key for key in recorded if verdicts[key] != recorded[key]}
    assert differing == {("task-2", 1), ("task-46", 3)}


def crosswoz(real_data):
    """Cases made from the corpus's labels, and recordings of the same dialogues."""
    dialogues = json.loads((real_data / "crosswoz/test_first50.json").read_bytes())
    cases, recordings = [], []
    for id, dialogue in dialogues.items():
        expected, recorded = [], []
        for user, system in zip(dialogue["messages"][::2], dialogue["messages"][1::2], strict=True):
            said, state = {"input": user["content"]}, system["sys_state"]
            actions = [
                {"name": intent, "args": {"domain": domain, "slot": slot, "value": value}}
                for intent, domain, slot, value in system["dialog_act"]
            ]
            filled = {
                f"{domain}.{slot}": value
                for domain, slots in state.items()
                for slot, value in slots.items()
                if value
            }
            expected.append({**said, "action": actions, **({"state": filled} if filled else {})})
            recorded.append({**said, "text": system["content"], "state": state, "actions": actions})
        cases.append({"id": id, "turns": expected})
        recordings.append({"case": id, "turns": recorded})
    return cases, json.loads(json.dumps(recordings))


def test_crosswoz_labels_pass_on_their_own_dialogues(project, real_data):
    result = replay(project, *crosswoz(real_data))
    assert (result.code, result.json["splits"]["dev"]["passed"]) == (0, 50), result


@pytest.mark.parametrize("field", ["state", "actions"])
def test_one_changed_crosswoz_value_fails_one_assertion(project, real_data, field):
    cases, recordings = crosswoz(real_data)
    turn = recordings[0]["turns"][1]
    if field == "state":
        turn["state"]["餐馆"]["人均消费"] = "九百元"
    else:
        turn["actions"][0]["args"]["value"] = "九百元"
    result = replay(project, cases, recordings)
    [(case, failure)] = [(c["id"], f) for c in result.json["cases"] for f in c["failures"]]
    assert (result.code, case, failure["turn"], failure["verdict"]) == (
        1,
        cases[0]["id"],
        2,
        "fail",
    )
    assert "九百元" in failure["message"]


def ok(name, **more):
    return {"name": name, "status": "ok", **more}


COUNTRY = ok("get_user_country", result="Mexico")
STRUCTURED = {"action": [COUNTRY], "require_text": "Mexico City"}
API_CALLS = {
    "anthropic_code_execution_tool": {
        "action": [ok("bash_code_execution", result={"stdout": "49560\n"})],
        "require_text": {"number": 49560},
        "forbid_text": "The user wants",
    },
    "anthropic_mixed_strict_tool_run": {
        "action": [
            ok("country_source", result="Japan"),
            ok("capital_lookup", args={"country": "Japan"}, result="Tokyo"),
        ],
        "require_text": "Capital: Tokyo",
    },
    "anthropic_tool_output": STRUCTURED,
    "anthropic_tool_with_thinking": {
        "action": [COUNTRY],
        "require_text": "Mexico City",
        "forbid_text": "The user is asking",
    },
    "multiple_parallel_tool_calls": {
        "action": [
            ok("retrieve_entity_info", args={"name": name}, result={"$regex": f"^{name.lower()}"})
            for name in ("Alice", "Bob", "Charlie", "Daisy")
        ]
    },
    "openai_conversation_id_tool_call_continuation": {
        "expr": 'actions.map(a, a.result) == ["TOOL-PAI-5222"]',
        "require_text": "TOOL-PAI-5222",
    },
    "openai_responses_model_simple_response_with_tool_call": {
        "action": [ok("get_capital", args={"country": "PotatoLand"}, result="Potato City")],
        "require_text": "is Potato City",
    },
    "openai_responses_model_web_search_tool": {
        "action": [
            ok("web_search", args={"query": {"$contains": city}})
            for city in ("San Francisco", "Mexico City")
        ],
        "require_text": ["in San Francisco", "in Mexico City"],
    },
    "openai_responses_thinking_with_tool_calls": {
        "action": [ok("update_plan", result="plan updated")],
        "require_text": "Softly old fountains",
        "forbid_text": "Creating a structured poem",
    },
    "tool_output": STRUCTURED,
}


def messages_of(path):
    calls = [c for c in json.loads(path.read_bytes()) if "model" in (c["request"] or {})]
    request, response = calls[-1]["request"], calls[-1]["response"]
    if "messages" in request:
        return [*request["messages"], response]
    # A conversation that the server keeps is not sent again with each request.
    calls = calls if "conversation" in request else calls[-1:]
    return [item for c in calls for item in (*c["request"]["input"], *c["response"]["output"])]


def test_recorded_anthropic_and_responses_calls_are_read(project, real_data):
    recordings = [
        {"case": path.stem, "messages": messages_of(path)}
        for path in real_data.glob("messages/*/*.json")
    ]
    result = replay(project, [{"id": id, **case} for id, case in API_CALLS.items()], recordings)
    assert result.verdicts == {each["case"]: "pass" for each in recordings}, result.messages
