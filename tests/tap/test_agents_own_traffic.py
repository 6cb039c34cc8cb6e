"""What a tapped agent is credited with, and that nothing rewrites it."""

import pytest

from tests.model_servers import ModelServer, Say
from tests.support import PYTHON_ADAPTER

AGENT = """
import json, os, urllib.request

def reply(text):
    body = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    answer = json.load(urllib.request.urlopen(url, body.encode()))
    return answer["choices"][0]["message"]["content"]

def setup(conversation):
    reply("prepare")
"""


def tapped(project, server, cases, extra=""):
    adapter = f'{PYTHON_ADAPTER}{extra}tap = {{openai = "{server.url()}"}}\n'
    return project.setup(cases, AGENT, adapter=adapter)


def test_a_hooks_requests_are_not_the_agents(project):
    case = "{id: a, input: hi, require_text: Hello, forbid_action: seed}"
    with ModelServer([Say(calls=[("seed", {})]), "Hello"]) as server:
        result = tapped(project, server, case, 'setup = "agent:setup"\n').run()
    assert [request.input for request in server.requests] == ["prepare", "hi"]
    assert result.verdicts == {"a": "pass"}, result


@pytest.mark.slow
def test_a_dev_reply_that_quotes_holdout_stays_red_on_regrade_and_replay(project):
    with ModelServer(["Returns are accepted within thirty days of purchase."]) as server:
        tapped(project, server, "{id: a, input: Policy, forbid_text: thirty days}")
        held = "{id: h, input: Can I return it within thirty days of purchase, require_text: a}"
        project.write("cases/holdout/h.yaml", held)
        runs = [project.run(*flags) for flags in (["--tape", "record"], ["--regrade"], [])]
    assert [run.verdicts for run in runs] == [{"a": "fail"}] * 3
    assert len(server.requests) == 1


def test_an_empty_tap_table_is_a_tap(project):
    case = "{id: a, input: hi, model: [Hello], require_text: Hello}"
    result = project.setup(case, AGENT, adapter=f"{PYTHON_ADAPTER}tap = {{}}\n").run(
        "--max-cost", 1
    )
    assert result.code == 0, result
