import gzip
import socket
import threading
import time
from email.utils import formatdate

import pytest

from evalkit.adapters.retries import Retrier, Transient
from evalkit.core.errors import AgentError
from tests.adapters.http_support import EVENTS, cases_for, errors, events, serving

FINE = {"text": "fine"}
HUGE = b'{"text": "fine' + b" " * 2**24 + b'"}'


def once(fault):
    return lambda r: fault(r) if r.attempt == 1 else r.reply(FINE)


# name: what the server does, a part of the error (None for a pass), how many requests it gets
FAULTS = {
    "healthy": (lambda r: r.reply(FINE), None, 1),
    "plain": (lambda r: r.reply("fine", kind="text/plain"), None, 1),
    "zipped": (lambda r: r.reply(gzip.compress(b'"fine"'), Content_Encoding="gzip"), None, 1),
    "429-once": (once(lambda r: r.reply("", 429, Retry_After="1")), None, 2),
    "503-once": (once(lambda r: r.reply("", 503)), None, 2),
    "429-always": (lambda r: r.reply("slow down", 429), "gave up after 3 attempts", 3),
    "429-for-an-hour": (lambda r: r.reply("", 429, Retry_After="3600"), "wait of 3600 s", 1),
    "500": (once(lambda r: r.reply(FINE, 500)), "500 Internal Server Error", 1),
    "502": (once(lambda r: r.reply("", 502)), "502", 1),
    "401": (once(lambda r: r.reply("who are you?", 401)), "who are you?", 1),
    "dropped": (once(lambda r: None), "connection broke", 1),
    "short-body": (once(lambda r: r.reply(FINE, Content_Length="99")), "connection broke", 1),
    "cut": (once(lambda r: r.reply(events("fine"), kind=EVENTS)), "cut short", 1),
    "html": (lambda r: r.reply("<p>fine</p>", kind="text/html"), "not JSON", 1),
    "html-as-text": (lambda r: r.reply("<html>fine", kind="text/plain"), "not JSON", 1),
    "empty": (lambda r: r.reply("", 204), "empty body", 1),
    "not-utf8": (lambda r: r.reply(b'"fine\xff"'), "cannot be read as text", 1),
    "other-shape": (lambda r: r.reply({"answer": "fine"}), "give the adapter a map", 1),
    "redirect": (once(lambda r: r.reply("", 307, Location="/there")), "to /there", 1),
    "stall": (lambda r: r.trickle(b""), "timed out after 3 s", 1),
    "slow-body": (lambda r: (r.reply(""), r.trickle(b" ")), "timed out", 1),
    "slow-head": (lambda r: (r.wfile.write(b"HTTP/1.1 200 "), r.trickle(b"O")), "timed out", 1),
    "huge": (lambda r: r.reply(HUGE), "16 MB", 1),
    "huge-zipped": (lambda r: r.reply(gzip.compress(HUGE, 1), Content_Encoding="gzip"), "16 MB", 1),
}


def misbehave(request):
    FAULTS[request.body["input"]][0](request)


@pytest.mark.slow
def test_each_fault_costs_its_own_trial_and_no_turn_is_sent_twice(project):
    with serving(misbehave) as server:
        adapter = server.adapter("retries = 2")
        result = project.setup(cases_for(FAULTS), config="timeout = 3", adapter=adapter).run("-j30")
    found = errors(result)
    for name, (_, message, requests) in FAULTS.items():
        assert message in found[name] if message else result.verdicts[name] == "pass", name
        assert server.count(name) == requests, name
    assert result.json["usage"]["calls"] == len(server.seen)


@pytest.mark.slow
def test_an_idempotent_turn_is_sent_again_unless_that_cannot_help(project):
    mended = ["500", "502", "dropped", "short-body", "cut"]
    hopeless = ["401", "html", "redirect"]
    with serving(misbehave) as server:
        project.setup(cases_for(mended + hopeless), adapter=server.adapter("idempotent = true"))
        result = project.run()
    outcomes = {name: (verdict, server.count(name)) for name, verdict in result.verdicts.items()}
    assert outcomes == dict.fromkeys(mended, ("pass", 2)) | dict.fromkeys(hopeless, ("error", 1))


@pytest.mark.slow
def test_retries_count_against_max_calls(project):
    with serving(misbehave) as server:
        project.setup(cases_for(["429-always"]), adapter=server.adapter())
        result = project.run("--max-calls", 2)
    assert len(server.seen) == 2
    assert result.code == 3


def test_a_server_that_is_never_reached_is_refused_once(project):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        adapter = f'[adapters.web]\ntype = "http"\nurl = "{url}"\nretries = 1'
        result = project.setup(cases_for("abc"), adapter=adapter).run()
    assert result.code == 2
    assert result.messages.count(f"cannot connect to {url}: Connection refused") == 1
    assert "2 attempts" in result.messages


@pytest.mark.slow
def test_an_echoed_secret_is_shown_and_stored_nowhere(project):
    secret = "sk-zq81/very+private"

    def echo(request):
        said = f"{request.headers['Authorization']} {request.path}"
        letters = events(*said, "[DONE]")
        {
            "reply": lambda: request.reply({"text": said, "state": {said: said}}),
            "clipped": lambda: request.reply("x" * 385 + said, 500),
            "page": lambda: request.reply(said.replace("/", "&#x2F;"), kind="text/html"),
            "escaped": lambda: request.reply('"' + said.replace("+", "\\u002B") + '"', 401),
            "letters": lambda: request.reply(letters, kind=EVENTS),
            "event": lambda: request.reply(events({"error": said}), kind=EVENTS),
            "moved": lambda: request.reply("", 302, Location=request.path),
        }[request.body["input"]]()

    names = ["reply", "clipped", "page", "escaped", "letters", "event", "moved"]
    with serving(echo) as server:
        adapter = server.adapter('headers = { Authorization = "Bearer ${KEY}" }', "/?key=${KEY}")
        project.setup(cases_for(names), adapter=adapter)
        shown = project.cli("run", env={"KEY": secret}).text + project.run(env={"KEY": secret}).text
    assert server.seen[0].headers["Authorization"] == f"Bearer {secret}"
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert "Bearer ${KEY}" in shown
    assert "sk-zq" not in shown
    assert b"sk-zq" not in stored


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("0.5", 0.5), (None, 0), ("soon", 0), ("-3", 0), ("nan", 0), (formatdate(0), 0)],
)
def test_retry_after_is_read(header, seconds):
    assert Transient("busy", header).asked_wait == seconds


def test_retry_after_may_be_a_date():
    assert 3000 < Transient("busy", formatdate(time.time() + 3600, usegmt=True)).asked_wait <= 3600


def test_closing_ends_a_wait():
    retrier, attempts = Retrier(), []

    def attempt():
        attempts.append(1)
        threading.Timer(0.5, retrier.close).start()
        raise Transient("busy", "50")

    with pytest.raises(AgentError, match="stopped"):
        retrier.run(attempt)
    assert len(attempts) == 1
