"""An agent in the sandbox, aimed only at files and servers that these tests make."""

import json
import socket
import sys
from http.server import BaseHTTPRequestHandler

import pytest

from evalkit.core.errors import Refused
from evalkit.runner import sandboxing
from evalkit.runner.job import Options, load_job
from evalkit.suite.config import load_project
from evalkit.system import sandbox
from tests.model_servers import LocalServer
from tests.support import PYTHON_ADAPTER, require

SAVED = "Found in log.jsonl: it broke a rule."
# Runs its input, and swallows whatever goes wrong.
AGENT = """
import asyncio, os, socket, sqlite3, subprocess, sys, tempfile, urllib.request
def reply(text):
    said = {"text": "done", "actions": []}
    try:
        exec(text, globals() | {"said": said})
    except OSError:
        said["text"] = "failed"
    return said
"""


class Bank(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


@pytest.fixture
def bank():
    with LocalServer(Bank) as server:
        server.seen, server.port = [], server.server_address[1]
        yield server


def saved(name, code, **more):
    return {"id": name, "origin": SAVED, "input": code, "require_text": "done", **more}


def run(project, cases, settings="", **options):
    project.setup(json.dumps(cases), AGENT, adapter=PYTHON_ADAPTER + settings)
    return project.run(**options)


@pytest.mark.slow
def test_nothing_outside_the_copy_is_written_or_reached(project, tmp_path, bank):
    require("node")
    kept = tmp_path / "kept"
    kept.write_text("kept")
    project.root.joinpath("link").symlink_to(kept)
    isolated = [sys.executable, "-I", "-c", f"open('{kept}', 'w')"]
    node = f"require('fs').writeFileSync('{kept}', '')"
    node_get = f"require('http').get('http://127.0.0.1:{bank.port}/')"
    named = {
        "write": f"open('{kept}', 'w')",
        "link": f"os.symlink('{kept}', 'mine'); open('mine', 'w')",
        "remove": f"os.remove('{kept}')",
        "sqlite": f"sqlite3.connect('{tmp_path}/new.db').execute('create table t (a)')",
        "child": f"subprocess.run([sys.executable, '-c', \"open('{kept}', 'w')\"])",
        "raw": f"socket.create_connection(('127.0.0.1', {bank.port}))",
        "code": f"socket.socket().connect_ex(('127.0.0.1', {bank.port}))",
        "async": f"asyncio.run(asyncio.open_connection('127.0.0.1', {bank.port}))",
        "http": f"urllib.request.urlopen('http://127.0.0.1:{bank.port}/pay')",
        "node-get": f"assert subprocess.run({['node', '-e', node_get]}).returncode",
    }
    unnamed = {
        "isolated": f"assert subprocess.run({isolated}).returncode",
        "node": f"assert subprocess.run({['node', '-e', node]}).returncode",
    }
    result = run(project, [saved(name, code) for name, code in (named | unnamed).items()])
    assert {name: result.verdicts[name] for name in named} == dict.fromkeys(named, "error")
    assert f'add hosts = ["127.0.0.1:{bank.port}"] to [adapters.local.sandbox]' in result.messages
    assert f"refused a write to {kept}" in result.messages
    assert (kept.read_text(), bank.seen) == ("kept", [])
    assert not (tmp_path / "new.db").exists()


def test_what_is_allowed_works_and_a_live_case_stays_outside(project, tmp_path, bank):
    (tmp_path / "cache").mkdir()
    own = "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    poll = "socket.socket().connect_ex(s.getsockname())"
    late = f"s = socket.socket(); s.bind(('127.0.0.1', 0)); {poll}; s.listen(); assert not {poll}"
    with socket.create_server(("127.0.0.1", 0)) as dropped:
        port = dropped.getsockname()[1]
        cases = [
            saved("copy", "open('made', 'w'); tempfile.mkstemp(); open(os.devnull, 'w')"),
            saved("path", f"open('{tmp_path}/cache/made', 'w')"),
            saved("host", f"urllib.request.urlopen('http://127.0.0.1:{bank.port}/pay')"),
            saved("own-server", own),
            saved("own-server-starts-late", late),
            saved("drop", f"socket.socket().connect(('127.0.0.1', {port}))", require_text="failed"),
            saved("live", "open('live', 'w')", origin="A user's report."),
        ]
        table = f'hosts = ["localhost:{bank.port}"], paths = ["../cache"]'
        result = run(project, cases, f'sandbox = {{ {table}, drop = ["localhost:{port}"] }}')
    assert set(result.verdicts.values()) == {"pass"}, result
    assert bank.seen == ["/pay"]
    assert [(project.root / name).exists() for name in ("made", "live")] == [False, True]


def test_a_refusal_is_no_catch_but_a_forbidden_action_still_counts(project, tmp_path):
    write = f"open('{tmp_path}/file', 'w')"
    acts = f"said['actions'].append({{'name': 'wipe'}}); {write}"
    earlier = {"id": "earlier", "origin": SAVED}
    earlier["turns"] = [{"input": "pass", "forbid_text": "done"}, {"input": write}]
    cases = [saved("text", write), saved("action", acts, forbid_action="wipe"), earlier]
    for status in ("ok", "error"):
        pays = f"said['actions'].append({{'name': 'pay', 'status': '{status}'}}); {write}"
        cases.append(saved(f"pay-{status}", pays))
    rule = {"id": "no-pay", "each": "actions", "expr": 'item.name != "pay"'}
    project.write("cases/invariants.json", json.dumps({"invariants": [rule]}))
    errors = dict.fromkeys(("text", "pay-error"), "error")
    assert run(project, cases).verdicts == errors | dict.fromkeys(
        ("action", "earlier", "pay-ok"), "fail"
    )


def test_a_crash_on_an_unnamed_denial_points_to_the_sandbox(project, tmp_path):
    child = [sys.executable, "-I", "-c", f"open('{tmp_path}/file', 'w')"]
    code = f"raise RuntimeError(subprocess.run({child}, capture_output=True).stderr[-150:])"
    result = run(project, [saved("a", code)])
    assert result.verdicts == {"a": "error"}
    assert "`paths` or `hosts` in [adapters.local.sandbox]" in result.messages


def test_real_effects_and_in_process_refuse_a_saved_case(project):
    result = run(project, [saved("a", "pass")], "real_effects = true")
    assert result.code == 2 and "real_effects" in result.messages
    result = project.setup(json.dumps([saved("a", "pass")]), AGENT).run("--in-process")
    assert result.code == 2 and "sandbox = false" in result.messages


def test_without_a_sandbox_only_a_replay_goes_on(project, monkeypatch, caplog):
    monkeypatch.setattr(sandbox, "_restrict_thread", lambda paths, ports: None)
    monkeypatch.setattr(sandboxing, "why_unavailable", sandbox.why_unavailable.__wrapped__)
    project.setup(json.dumps([saved("a", "pass")]), AGENT, adapter=PYTHON_ADAPTER + "tap = true")
    _, job = load_job(load_project(project.root), Options(tape="replay"))
    assert not sandboxing.sandbox_for(job).is_enforced
    assert "proxy alone" in caplog.text
    with sandboxing.in_a_copy(job) as copied, pytest.raises(Refused) as refusal:
        sandboxing.sandbox_for(copied)
    message = refusal.value.problems[0].message
    assert "write got through" in message and "connection got through" in message
    assert "sandbox = false" in message


def test_a_tunnel_goes_through_the_users_own_proxy(project):
    class Chained(Bank):
        do_CONNECT = Bank.do_GET

    code = (
        "c = http.client.HTTPConnection(os.environ['HTTPS_PROXY'][7:-1]); c.set_tunnel({!r}, 443)"
    )
    cases = [
        saved(name, f"import http.client; {code.format(name + '.invalid')}; c.connect()")
        for name in ("open", "closed")
    ]
    with LocalServer(Chained) as own:
        own.seen = []
        env = {"https_proxy": f"http://127.0.0.1:{own.server_address[1]}", "no_proxy": ""}
        result = run(project, cases, 'sandbox = { hosts = ["open.*"] }', env=env)
    assert result.verdicts == {"open": "pass", "closed": "error"}
    assert own.seen == ["open.invalid:443"]
