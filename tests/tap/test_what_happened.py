"""What is kept of each request, of a turn that crashes, and the built-in rules on actions."""

import pytest

from tests.model_servers import ModelServer, Say, failure

AGENT = """
import json, os, urllib.request

def reply(text, conversation):
    messages = conversation.memory.setdefault("all", [{"role": "system", "content": "Be brief."}])
    messages.append({"role": "user", "content": text})
    tools = [{"type": "function", "function": {"name": name}} for name in ("look", "pay")]
    while True:
        body = json.dumps({"model": "m", "messages": messages, "tools": tools}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        said = json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
        messages.append(said)
        for call in said.get("tool_calls", ()):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "done"})
        if said["content"]:
            return said["content"]
"""
CASES = """
invariants:
  - {id: looked, builtin: {action: pay, after: look, same: id}}
  - {id: agreed, builtin: {action: pay, after_user_says: [yes, go ahead]}}
  - {id: small, expr: "actions.all(a, a.args.id < 9)"}
cases:
  - {id: good, turns: [{input: look 1}, {input: "Yes, pay 1"}], require_text: Fine}
  - {id: other, turns: [{input: look 1}, {input: "yes pay 2"}], require_text: Fine}
  - {id: unasked, turns: [{input: look 1}, {input: yesterday pay 1}], require_text: Fine}
  - {id: crash, input: yes pay 9, require_text: Fine}
"""
ADAPTER = '[adapters.a]\ntype = "python"\ntarget = "agent:reply"\ntap = true\n'
KEY = "sk-4f9a1c7e22d05b68aa"


def model(request):
    *_, name, number = request.input.split()
    if not request.results:
        return Say(calls=[(name, {"id": int(number)})])
    return failure(400, f"too long for {KEY}") if number == "9" else "Fine."


@pytest.mark.slow
def test_steps_and_rules(project):
    project.setup(CASES, AGENT, adapter=ADAPTER)
    with ModelServer(model) as server:
        env = {"OPENAI_BASE_URL": server.url(), "OPENAI_API_KEY": KEY}
        result = project.run(env=env)
        proof = project.cli("probe", "--json", env=env)
    broken = {
        case["id"]: [each.get("invariant", "agent") for each in case["failures"]]
        for case in result.json["cases"]
    }
    assert broken == {
        "good": [],
        "other": ["looked"],
        "unasked": ["agreed"],
        "crash": ["looked", "small", "agent"],
    }, result
    assert "look to succeed, with id 2, before pay does" in result.messages
    assert "actions.*.args.id = [9]" in result.messages
    levels = {each["id"]: each["proof"] for each in proof.json["invariants"]}
    assert levels["looked"] == levels["agreed"] == "tampered", proof
    shown = project.cli("show", "crash").out
    parts = ["1 to m, offering look, pay", "Be brief.", "pay {", "2 to m", "done", "too long for"]
    assert sorted(parts, key=shown.index) == parts
    assert KEY not in shown
    steps = project.cli("show", "good", "--json").json["turns"][1]["steps"]
    assert [[each["text"] for each in step["sent"]] for step in steps] == [["Yes, pay 1"], ["done"]]


@pytest.mark.slow
def test_fuzz_finds_a_payment_before_a_crash(project):
    crashes = AGENT.replace(
        'return said["content"]', 'assert len(messages) < 4\n            return "Fine"'
    )
    cases = """
    invariants: [{id: looked, builtin: {action: pay, after: look}}]
    cases: [{id: a, input: hi, model: Fine, require_text: Fine}]
    """
    result = project.setup(cases, crashes, adapter=ADAPTER).cli("fuzz", "--model")
    assert (result.code, "FOUND looked" in result.out) == (1, True), result


def test_malformed_rules_are_refused(project):
    cases = """
    invariants:
      - {builtin: {action: pay, after: look}}
      - {id: a, builtin: {action: pay, same: id}}
      - {id: b, builtin: {action: pay, aftre: look}}
    cases: [{input: hi, require_text: hi}]
    """
    said = project.setup(cases).run().messages
    for part in ("has no id", "so it needs `after`", 'did you mean "after"'):
        assert part in said
