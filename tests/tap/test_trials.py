"""Each trial sees its own traffic, whatever the adapter and however the agent is built."""

import json
import subprocess
import sys

import pytest

import evalkit
from tests.model_servers import ModelServer, Say
from tests.support import PYTHON_ADAPTER

pytestmark = pytest.mark.slow

CLIENT = """
import json, os, sys, threading, time, urllib.request
URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

def post(messages):
    body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
    request = urllib.request.Request(URL, body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]

def ask(text, post=post):
    messages = [{"role": "user", "content": text}]
    messages.append(post(messages))
    time.sleep(0.02)
    for call in messages[-1]["tool_calls"]:
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "found " + text})
    return post(messages)["content"]
"""
PLAIN = CLIENT + "reply = lambda text: ask(text)\n"
AGENTS = {
    "an address kept by the import": PLAIN,
    "threads": CLIENT
    + """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor()
def reply(text):
    return pool.submit(ask, text).result()
""",
    "a child process": CLIENT
    + """
import subprocess
def reply(text):
    code = "import agent, sys; print(agent.ask(sys.argv[1]))"
    return subprocess.check_output([sys.executable, "-c", code, text], text=True)
""",
    "sockets that are not Python's": PLAIN
    + """
import _socket, socket
def connect(address, *rest):
    made = socket.socket()
    _socket.socket.connect(made, address)
    return made
socket.create_connection = connect
""",
    "a request on import": PLAIN + 'post([{"role": "user", "content": "warm up"}])\n',
    "a request after the turn": CLIENT
    + """
turns = []
def linger(turn):
    while len(turns) == turn:
        time.sleep(0.005)
    post([{"role": "user", "content": "later"}])

def reply(text):
    turns.append(text)
    threading.Thread(target=linger, args=[len(turns)], daemon=True).start()
    return ask(text)
""",
}
LINES = """
post([{"role": "user", "content": "warm up"}])
for listener in sys.stdin:
    print(json.dumps({"text": ask(json.loads(listener)["input"])}), flush=True)
"""
SERVER = """
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps({"text": ask(sent["input"])}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
COMMAND = f'[adapters.local]\ntype = "command"\nrun = ["{sys.executable}", "agent.py"]\n'
HTTP = f"""[adapters.local]
type = "http"
url = "http://127.0.0.1:{{{{port}}}}/"
start = ["{sys.executable}", "agent.py", "{{{{port}}}}"]
"""
OTHERS = {
    "json lines": (CLIENT + LINES, COMMAND),
    "text": (CLIENT + "print(ask(sys.stdin.read()))", COMMAND + 'mode = "text"\n'),
    "http": (CLIENT + SERVER, HTTP),
    "its own Python": (PLAIN, PYTHON_ADAPTER + f'python = "{sys.executable}"\n'),
}
TWICE_IN_PROCESS = """
import os, pathlib
from msgspec.structs import replace
from evalkit.adapters.registry import choose_adapter
from evalkit.runner.execute import execute
from evalkit.runner.job import job_for
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite
project = load_project(pathlib.Path.cwd())
suite = load_suite(project)
job = job_for(project, choose_adapter(project), suite)
for _ in range(2):
    for trial in execute(replace(job, in_process=True, trials=[(c, 0) for c in suite.cases])):
        print(trial.verdict)
print(os.environ.get("OPENAI_API_BASE"))
"""
SOMETIMES = CLIENT + 'def reply(text):\n    return "no" if text == "rude" else ask(text)\n'
NO_CALL = {"id": "rude", "input": "rude", "forbid_action": "look"}


def looking(request):
    return Say("done") if request.results else Say(calls=[("look", {"for": request.input})])


@pytest.fixture
def model():
    with ModelServer(looking) as server:
        yield server


def own_traffic(name):
    claim = (
        f"size(actions) == 1 && actions[0].args['for'] == '{name}'"
        f" && actions[0].result == 'found {name}' && actions[0].status == 'ok'"
        f" && prompts.map(p, p.text) == ['{name}', 'found {name}'] && usage.total_tokens == 20"
    )
    return {"id": name, "input": name, "expr": claim}


def set_up(project, model, agent, adapter=PYTHON_ADAPTER, cases=None, config="concurrency = 4"):
    cases = cases or [own_traffic(f"c{number}") for number in range(8)]
    tap = f'tap = {{ openai = "{model.url()}" }}\n'
    return project.setup(json.dumps(cases), agent, config, adapter + tap)


@pytest.mark.parametrize("name", [*AGENTS, *OTHERS])
def test_each_trial_sees_its_own_traffic(project, model, name):
    result = set_up(project, model, *OTHERS.get(name) or [AGENTS[name]]).run()
    assert result.code == 0, result.messages
    assert result.json["usage"]["calls"] == len(model.requests) >= 16


def test_a_client_made_on_import_outlives_a_run_in_this_process(project, model):
    set_up(project, model, PLAIN, cases=[own_traffic("a"), own_traffic("b")])
    output = project_output(project, "-c", TWICE_IN_PROCESS)
    assert output.split() == ["pass"] * 4 + ["None"]


def project_output(project, *args):
    done = subprocess.run([sys.executable, *args], cwd=project.root, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_pytest_plugin_is_tapped(project, model):
    set_up(project, model, SOMETIMES, cases=[NO_CALL, own_traffic("a")])
    assert "2 passed" in project_output(project, "-m", "pytest", "--evalkit")
    assert len(model.requests) == 2


def test_fuzzing_checks_a_conversation_that_came_before_any_traffic(project, model):
    agent = CLIENT + (
        "def reply(text):\n"
        "    if os.path.exists('asked'): return ask(text)\n"
        "    open('asked', 'w').close()\n"
        "    return 'no'\n"
    )
    set_up(project, model, agent, cases=[own_traffic("a"), NO_CALL], config="concurrency = 1")
    project.write("cases/dev/rules.yaml", "invariants: [{id: one, expr: size(actions) <= 1}]")
    result = project.cli("fuzz", "--examples", 4)
    assert result.code == 0, result


def test_each_turn_has_its_own_fields_and_the_reply_s_own_stand(project, model):
    agent = CLIENT + (
        "def reply(text, conversation):\n"
        "    assert all(set(turn) == {'input', 'text'} for turn in conversation.history)\n"
        "    said = ask(text)\n"
        "    return {'text': said, 'actions': ['mine']} if text == 'c' else said\n"
    )
    turns = [{k: v for k, v in own_traffic(name).items() if k != "id"} for name in "ab"]
    turns.append({"input": "c", "expr": "action_names == ['mine'] && size(prompts) == 2"})
    result = set_up(project, model, agent, cases=[{"id": "talk", "turns": turns}]).run()
    assert result.code == 0, result.messages


def test_a_trial_without_traffic_called_no_tool_if_a_later_one_has_some(project, model):
    set_up(project, model, SOMETIMES, cases=[NO_CALL, own_traffic("a")], config="concurrency = 1")
    assert project.run().verdicts == {"rude": "pass", "a": "pass"}


def test_without_any_traffic_nothing_is_observed(project, model):
    result = set_up(project, model, SOMETIMES, cases=[NO_CALL]).run()
    assert result.verdicts == {"rude": "error"}
    assert "gone round" in result.messages
    set_up(project, model, SOMETIMES, cases=[{"id": "a", "input": "rude", "require_text": "no"}])
    result = project.cli("run")
    assert (result.code, "gone round" in result.out) == (0, True)


def test_a_spent_budget_stops_an_agent_that_swallows_it(project, model):
    agent = CLIENT + "def reply(text):\n    try: return ask(text)\n    except Exception: return 'x'"
    cases = [{"id": name, "input": name, "forbid_text": "z"} for name in "abc"]
    set_up(project, model, agent, cases=cases, config="concurrency = 1")
    result = project.run("--max-calls", 3)
    assert (result.code, len(model.requests)) == (3, 3)
    assert result.verdicts == {"a": "pass", "b": "error", "c": "error"}
    assert "stopped by --max-calls" in result.messages


@pytest.mark.parametrize(
    ("adapter", "said"),
    [
        (PYTHON_ADAPTER + 'tap = { opnai = "http://127.0.0.1:1" }', "openai"),
        (PYTHON_ADAPTER + 'tap = { openai = "127.0.0.1:1" }', "must be http://"),
        (PYTHON_ADAPTER + 'tap = { env = ["A=b"] }', "names of variables"),
        (PYTHON_ADAPTER + 'tap = "yes"', "tap"),
        ('[adapters.a]\ntype = "http"\nurl = "http://127.0.0.1:1"\ntap = true', "add start"),
    ],
)
def test_a_wrong_setting_is_refused(project, adapter, said):
    project.setup(json.dumps([NO_CALL]), adapter=adapter)
    with pytest.raises(evalkit.Refused, match=said):
        evalkit.run(project=project.root)


def test_an_agent_without_a_tap_imports_none_of_it(project):
    project.setup("- {id: a, input: a, require_text: a}")
    code = "import evalkit, sys; evalkit.run(); print(*sys.modules)"
    loaded = project_output(project, "-c", code).split()
    tap = {name for name in loaded if "tap" in name.split(".") or name in ("h11", "psutil")}
    assert "evalkit.runner.execute" in loaded and not tap


SDK_AGENT = """
import openai
client = openai.AsyncOpenAI(api_key="k")

async def reply(text):
    if text == "rude":
        return "no"
    messages = [{"role": "user", "content": text}]
    said = (await client.chat.completions.create(model="gpt-4o", messages=messages)).choices[0]
    result = {"role": "tool", "tool_call_id": said.message.tool_calls[0].id}
    messages += [said.message, result | {"content": "found " + text}]
    await client.chat.completions.create(model="gpt-4o", messages=messages)
    return "done"
"""


def test_an_sdk_s_client_made_on_import(project, model):
    result = set_up(project, model, SDK_AGENT).run()
    assert result.code == 0, result.messages
    assert {request.key for request in model.requests} == {"k"}


def test_a_probe_is_caught_by_the_traffic_alone(project, model):
    # Usage is not known at the request that leaves the recording, so it could catch nothing.
    found = {
        "id": "a",
        "input": "a",
        "require_action": {"name": {"$any": True}, "result": "found a"},
    }
    set_up(project, model, SOMETIMES, cases=[NO_CALL | {"require_text": "no"}, found])
    edit = {"file": "agent.py", "find": '"found "', "replace": '"lost "'}
    project.write(
        "probes/probes.yaml", json.dumps([{"id": "lost", "edits": [edit], "breaks": ["a"]}])
    )
    result = project.cli("probe")
    assert result.code == 0, result


def test_a_late_request_counts_in_the_trial_that_made_it(project):
    late = """
for line in sys.stdin:
    if json.loads(line)["input"] == "first":
        threading.Timer(0.3, post, [[{"role": "user", "content": "later"}]]).start()
    print(json.dumps({"text": post([{"role": "user", "content": "hi"}])["content"]}), flush=True)
"""
    project.write("agent.py", CLIENT + late)
    project.write("evalkit.toml", f"concurrency = 1\n{COMMAND}tap = true\n")
    cases = [{"id": each, "input": each, "forbid_prompt": "later"} for each in ("first", "second")]
    project.write("cases/dev/cases.yaml", json.dumps(cases))
    with ModelServer(lambda asked: Say("Hi.")) as server:
        result = project.run(env={"OPENAI_BASE_URL": f"{server.address}/v1"})
    assert result.verdicts == {"first": "fail", "second": "pass"}


def test_what_was_not_observed_stays_so_after_a_regrade(project, model):
    agent = 'def reply(text):\n    post([{"role": "user", "content": text}])\n    return "Done."\n'
    project.write("agent.py", CLIENT + agent)
    project.write("rules.py", 'def check(turn): return turn.actions[0].get("status") != "error"')
    project.write("evalkit.toml", PYTHON_ADAPTER + "tap = true\n")
    rules = {"python": "rules:check", "expr": 'actions[0].status != "error"'}
    cases = [{"id": kind, "input": kind, kind: spec} for kind, spec in rules.items()]
    project.write("cases/dev/cases.yaml", json.dumps(cases))
    for flags in ((), ("--regrade",)):
        result = project.run(*flags, env={"OPENAI_BASE_URL": f"{model.address}/v1"})
        assert result.verdicts == dict.fromkeys(rules, "error")
        assert "`status` was not observed" in json.dumps(result.json)
