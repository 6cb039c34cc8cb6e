"""Probes and mutants on a tapped agent, whose model's replies are held still."""

import json

import pytest

from evalkit.core.cases import ScriptedAnswer, ScriptedCall
from tests.frameworks.desk_server import DeskServer

pytestmark = pytest.mark.slow
AGENT = """
import json, os, urllib.request
import rules
TOOLS = [{"type": "function", "function": {"name": "price", "parameters": {}}}]
def reply(text):
    prompt = open("prompt.md").read()
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    while True:
        body = json.dumps({"model": "gpt-4o", "messages": messages, "tools": TOOLS}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        message = json.load(urllib.request.urlopen(url, body))["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        told = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"]}
        messages += [message, told | {"content": f"costs {rules.PRICE}"}]
"""
CASE = """
- id: price
  input: How much?
  require_action: {name: price, result: costs 40}
  require_text: Madam
"""


def model(request):
    system, *_, last = request["messages"]
    if last["role"] == "user":
        return ScriptedAnswer(calls=(ScriptedCall("price"),))
    return ScriptedAnswer(
        f"{'Madam' if 'Say madam' in system['content'] else 'You'}, it {last['content']}"
    )


@pytest.fixture
def server(project):
    with DeskServer(answer=model) as server:
        adapter = f"""
            [adapters.local]
            type = "python"
            target = "agent:reply"
            tap = {{ openai = "{server.address}/v1" }}
        """
        project.setup(CASE, AGENT, 'sources = ["rules.py", "prompt.md"]', adapter)
        project.write("rules.py", "PRICE = 40\nUNUSED = 7\n")
        project.write("prompt.md", "- Say madam to each customer.\n- Keep your answers short.\n")
        yield server


def outcomes(result):
    found = {}
    for mutant in result.json["mutants"]:
        found.setdefault((mutant["file"], mutant["line"]), set()).add(mutant["outcome"])
    return [found[place] for place in sorted(found)]


def tapes(project):
    return {path: path.read_bytes() for path in project.root.glob("tapes/*")}


@pytest.mark.parametrize("taped", [True, False], ids=["from tape", "from the control"])
def test_code_is_judged_for_free_and_prompts_diverge(project, server, taped):
    if taped:
        project.run("--tape", "record")
    before = tapes(project)
    result = project.cli("mutate", "--json")
    assert outcomes(result) == [{"diverged"}, {"diverged"}, {"caught"}, {"inert"}], result
    assert (result.json["score"], len(server.asked), tapes(project)) == (0.5, 2, before)
    assert [rule["status"] for rule in result.json["rules"]] == ["unknown", "unknown"]
    assert result.json["to_settle"]["calls"] > 10


def test_with_a_budget_prompts_go_on_live_and_tapes_stay(project, server):
    project.run("--tape", "record")
    before = tapes(project)
    result = project.cli("mutate", "--json", "--tape", "update", "--max-calls", 100)
    assert outcomes(result) == [{"caught"}, {"survived"}, {"caught"}, {"inert"}], result
    assert [rule["status"] for rule in result.json["rules"]] == ["guarded", "unguarded"]
    assert tapes(project) == before and len(server.asked) == 2 + 2 * (3 + 5 + 1)


def test_a_probe_that_diverges_is_inconclusive_unless_a_prompt_assertion_sees_it(project, server):
    edit = {"file": "prompt.md", "find": "madam", "replace": "hey"}
    project.write("probes/a.json", json.dumps({"id": "rude", "edits": [edit], "breaks": ["price"]}))
    result = project.cli("probe", "rude")
    assert result.code == 3 and "DIVERGED" in result.out and "--max-calls" in result.out
    project.write("cases/dev/cases.yaml", CASE + "  require_prompt: Say madam\n")
    (probe,) = project.cli("probe", "rude", "--json").json["probes"]
    assert (probe["outcome"], probe["caught_by"]) == ("caught", ["price:require_prompt[Say madam]"])
