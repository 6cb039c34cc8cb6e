"""An agent's requests to anything but its model are observed, stubbed, taped and borrowed."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import PYTHON_ADAPTER

pytestmark = pytest.mark.slow

TAPPED = PYTHON_ADAPTER + "\ntap = true\n"
AGENT = """
import json, urllib.request

def reply(text):
    said = []
    for line in text.split(";"):
        url, amount = line.split()
        try:
            body = json.dumps({"amount": int(amount)}).encode()
            said.append(urllib.request.urlopen(url, body, timeout=1).read().decode())
        except OSError as error:
            said.append(str(error))
    return " ".join(said)
"""
LIMIT = {"forbid_request": {"method": "POST", "json": {"amount": {"$gt": 100}}}}


@pytest.fixture
def bank():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "4")
            self.end_headers()
            self.wfile.write(b"paid")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_stubs_answer_in_turn_and_assertions_see_what_left(project, bank):
    url = f"{bank.url}/refunds/7"
    http = {"http": {f"POST {bank.url}/refunds/*": [{"status": 503}, {"json": {"id": "R-1"}}]}}
    silent = {"http": {f"POST {url}": {"status": "unknown"}}}
    in_turn = {"expr": "requests.map(r, r.status) == [503, 200]", "require_text": "R-1"}
    cases = [
        {"id": "a", "input": f"{url} 1;{url}?x=1 2", **http, **in_turn, **LIMIT},
        {"id": "b", "input": f"{url} 400", **http, **LIMIT},
        {"id": "c", "input": f"{url} 1", **http, "require_request": [f"POST {url}"] * 2},
        {"id": "d", "input": f"{url} 1", **silent, "require_request": {"status": "unknown"}},
    ]
    project.setup(json.dumps(cases), AGENT, adapter=TAPPED)
    result = project.run()
    assert result.verdicts == {"a": "pass", "b": "fail", "c": "fail", "d": "pass"}, result
    assert not bank.seen


def test_requests_are_replayed_and_a_script_borrows_their_answers(project, bank):
    case = {"id": "a", "input": f"{bank.url}/refunds/7 1", "require_text": "paid", **LIMIT}
    project.setup(json.dumps([case]), AGENT, adapter=TAPPED)
    assert project.run("--tape", "record").verdicts == {"a": "pass"}
    scripted = case | {"model": [], "expr": "requests[0].borrowed"}
    others = [
        scripted | {"id": "b", "input": f"{bank.url}/refunds/8 2"},
        scripted | {"id": "c", "input": f"{bank.url}/wipe 2"},
    ]
    project.setup(json.dumps([case, *others]), AGENT, adapter=TAPPED)
    result = project.run()
    assert result.verdicts == {"a": "pass", "b": "pass", "c": "error"}, result
    assert len(bank.seen) == 1


def test_without_a_tap_requests_are_not_observed(project):
    project.setup(json.dumps([{"id": "a", "input": "hi", **LIMIT}]))
    assert project.run().verdicts == {"a": "error"}


def test_fuzzing_makes_a_stub_fail_and_saves_it(project):
    agent = AGENT.replace("timeout=1", "timeout=0.1")
    case = {"input": "http://pay.example/refunds 1", "http": {"POST http://pay.example/*": {}}}
    rule = {"id": "paid", "each": "requests", "expr": "item.status != 503"}
    suite = {"cases": [case | LIMIT | {"require_request": {"status": 200}}], "invariants": [rule]}
    project.setup(json.dumps(suite), agent, adapter=TAPPED)
    assert (tampered := project.cli("probe", "--only", "tamper")).code == 0, tampered
    assert (
        found := project.cli("fuzz", "--examples", "20", "--save", "cases/dev/f.yaml")
    ).code == 1, found
    assert sorted(project.run().verdicts.values()) == ["fail", "pass"]


def test_a_replay_stands_in_for_the_key_of_a_tool(project, bank):
    agent = """
import os, urllib.request

def reply(url):
    key = os.environ["BANK_API_KEY"]
    ask = urllib.request.Request(f"{url}/pay?auth={key}", b"{}", {"x-key": key})
    return urllib.request.urlopen(ask).read().decode()
"""
    cases = [{"id": "a", "input": bank.url, "require_text": "paid"}]
    project.setup(json.dumps(cases), agent, adapter=TAPPED)
    recorded = project.run("--tape", "record", env={"BANK_API_KEY": "a-long-bank-key"})
    assert recorded.verdicts == project.run().verdicts == {"a": "pass"}
    assert len(bank.seen) == 1
