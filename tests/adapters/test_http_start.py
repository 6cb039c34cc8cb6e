import json
import shutil
import sys

import pytest

from evalkit.adapters.base import CannotStart, Context, Variant
from evalkit.adapters.http.adapter import HttpAdapter
from evalkit.adapters.http.requests import HttpSettings
from tests.adapters.http_support import cases_for, errors, serving
from tests.support import REPO, alive, wait_until

SERVER = """
    import json, os, sys, time
    from http.server import BaseHTTPRequestHandler, HTTPServer

    print(os.getpid(), file=open("pids", "a"), flush=True)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            input = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            print(input, file=open("inputs", "a"), flush=True)
            print("chatter\\n" * 20_000)
            if input == "crash":
                print("out of luck")
                os._exit(7)
            if input == "hang":
                time.sleep(600)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"text": "fine"}')

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def started(script, name="web", path=""):
    start = json.dumps([sys.executable, script, "{{port}}"])
    url = "http://127.0.0.1:{{port}}/" + path
    return f'[adapters.{name}]\ntype = "http"\nurl = "{url}"\nstart = {start}\n'


def pids(project):
    return (project.root / "pids").read_text().split()


def test_a_crash_costs_one_trial_and_no_proxy_is_used(project):
    project.setup(cases_for(["a", "crash", "b"]), SERVER, adapter=started("agent.py"))
    with serving(lambda request: request.reply("", 502)) as proxy:
        result = project.run("-j1", env={"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""})
    assert result.verdicts == {"a": "pass", "crash": "error", "b": "pass"}
    assert "exited with status 7" in result.messages
    assert "out of luck" in result.messages
    assert (project.root / "inputs").read_text().split() == ["a", "crash", "b"]
    assert [alive(pid) for pid in pids(project)] == [False, False]
    assert not proxy.seen


@pytest.mark.slow
def test_a_stuck_server_is_replaced(project):
    project.setup(cases_for(["hang", "a", "b"]), SERVER, "timeout = 1.5", started("agent.py"))
    result = project.run("-j1")
    assert list(errors(result)) == ["hang", "a"]
    assert result.verdicts["b"] == "pass"


@pytest.mark.slow
def test_no_server_outlives_a_killed_run(project):
    project.setup(cases_for(["hang"]), SERVER, adapter=started("agent.py"))
    process = project.start("run")
    wait_until((project.root / "inputs").exists)
    process.kill()
    process.communicate()
    wait_until(lambda: not alive(pids(project)[0]))


@pytest.mark.slow
def test_a_server_that_dies_at_once_is_refused_with_its_output(project):
    project.setup(cases_for("ab"), "raise SystemExit('no database')", adapter=started("agent.py"))
    result = project.run()
    assert result.code == 2
    assert result.messages.count("no database") == 1


@pytest.mark.slow
def test_a_start_has_a_limit(project):
    code = "import os, time; print(os.getpid(), file=open('pids', 'w'), flush=True); time.sleep(99)"
    command = [sys.executable, "-c", code, "{{port}}"]
    settings = HttpSettings(url="http://127.0.0.1:{{port}}", start=command)
    with pytest.raises(CannotStart, match="nothing listened"):
        HttpAdapter(settings, Context(Variant(str(project.root)), 1, start_limit=1.5))
    assert not alive(pids(project)[0])


@pytest.fixture
def example(project):
    for name in ("examples/service_desk", "cases", "probes"):
        shutil.copytree(REPO / name, project.root / name)
    (project.root / "probes/own_code.yaml").unlink()
    script = "examples/service_desk_server.py"
    shutil.copy(REPO / script, project.root / script)
    local = '[adapters.local]\ntype = "python"\ntarget = "service_desk:ServiceDesk"\n'
    served = started(script, "chat", "chat") + started(script, "stream", "stream")
    project.write("evalkit.toml", f'{local}path = ["examples"]\n{served}')
    return project


@pytest.mark.slow
def test_the_served_example_gets_the_verdicts_that_it_gets_through_python(example):
    local, chat, stream = (example.run("--adapter", name) for name in ("local", "chat", "stream"))
    assert set(local.verdicts.values()) == {"pass"}
    assert chat.verdicts == stream.verdicts == local.verdicts
    assert chat.json["invariants"] == stream.json["invariants"] == local.json["invariants"]


@pytest.mark.slow
def test_a_probe_reaches_the_served_example(example):
    result = example.cli("probe", "submit-without-permission", "--adapter", "stream", "--json")
    assert result.code == 0, result
    assert [probe["outcome"] for probe in result.json["probes"]] == ["caught"]


@pytest.mark.slow
def test_holdout_has_a_server_of_its_own(project):
    logging = SERVER.replace('print("chatter\\n" * 20_000)', "print(input)")
    project.setup(cases_for(["a", "hang"]), logging, "timeout = 1.5", started("agent.py"))
    project.write("cases/holdout/h.yaml", "{input: quokka, require_text: fine}")
    project.write("cases/a.yaml", "{input: quokka!, split: holdout, require_text: fine}")
    result = project.run("--split", "all", "-j1")
    assert result.json["splits"]["holdout"]["passed"] == 2
    assert "it last printed" in result.messages and "quokka" not in result.text
    assert len(pids(project)) == 2
