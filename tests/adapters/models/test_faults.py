"""Servers that fail, replies that cannot be graded, and settings that cannot work."""

import pytest

from evalkit.adapters import retries as retrying
from evalkit.adapters.base import CannotStart
from evalkit.adapters.retries import RETRIES
from evalkit.core.errors import AgentError, AgentTimeout
from evalkit.core.limits import MAX_REPLY_BYTES
from tests.adapters.models.driving import ask, conversation, started
from tests.model_servers import DRIP, DROP, STALL, Raw, Say, failure

ATTEMPTS = RETRIES + 1
CASES = "".join(f"- {{id: c{n}, input: q{n}, require_text: Hello}}\n" for n in range(6))


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_SECONDS", 0.001)


def test_passing_failures_are_retried_and_each_attempt_is_counted(server, api):
    cut_short = Raw("{", headers={"Content-Length": "90"})
    for fault in (*map(failure, (408, 429, 500, 503, 529)), DROP, cut_short):
        server.script, server.requests, counted = [fault, "Hello"], [], conversation()
        assert ask(server, api, within=counted)["text"] == "Hello"
        assert (len(server.requests), counted.calls) == (2, 2), fault


def test_retries_are_bounded(server, api):
    server.script = [failure(500, "on fire")]
    with pytest.raises(AgentError, match=r"HTTP 500.*on fire.*gave up"):
        ask(server, api)
    assert len(server.requests) == ATTEMPTS


@pytest.mark.parametrize("stall", [STALL, DRIP], ids=["silent", "trickling"])
def test_a_stall_times_out(server, api, stall):
    server.script, counted = [stall], conversation()
    with pytest.raises(AgentTimeout, match=r"timeout of 0\.1 s"):
        ask(server, api, within=counted, timeout=0.1)
    assert counted.calls == ATTEMPTS


def test_what_cannot_be_graded_is_an_error_after_one_request(server, api):
    cut_off, filtered = {
        "openai": ("length", "content_filter"),
        "anthropic": ("max_tokens", "refusal"),
    }[api]
    for answer, message in [
        (Say("Hel", stop=cut_off), "cut off by the token limit"),
        (Say("", [("pay", {})], stop=cut_off), "cut off by the token limit"),
        (Say("Hel", stop=filtered), "content filter"),
        (Say("Hel", stop="abort"), 'did not finish .* "abort"'),
        (Say(""), "reply is empty"),
        (Say(" \n"), "reply is empty"),
        (Say("", [("pay", '{"sum": ')]), "called pay .* not a JSON object"),
        (Say("", [("pay", [1])]), "called pay .* not a JSON object"),
        (Raw("<html>Sign in</html>", headers={"Content-Type": "text/html"}), "Sign in.*not JSON"),
        (Raw(""), "not JSON"),
        (Raw({"error": "overloaded"}), "not in the form .* API.*overloaded"),
        (Raw({"choices": [], "content": "text"}), "not in the form"),
        (Raw([]), "not in the form"),
        (Raw("[" * 5000), "nested over the limit"),
        (Raw(" " * (MAX_REPLY_BYTES + 1)), "over the limit of 16 MB"),
        (failure(400, "too long"), "HTTP 400.*too long"),
        (Raw({}, 429, {"retry-after-ms": "90000", "Retry-After": "0"}), "a wait of 90 s"),
        (failure(429, retry_after=3600), "asks for a wait of 3600 s"),
    ]:
        server.script, server.requests = [answer], []
        with pytest.raises(AgentError, match=message):
            ask(server, api)
        assert len(server.requests) == 1, message


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (failure(401), "check api_key"),
        (failure(403), "may use this model"),
        (failure(404), "check model and base_url"),
        (failure(400, "Model Not Exist"), "check model and base_url"),
        (failure(429, "insufficient_quota"), "credit"),
        (failure(400, "Your credit balance is too low to access the API."), "account's credit"),
    ],
)
def test_a_lasting_refusal_stops_the_start_but_later_costs_one_trial(server, api, answer, advice):
    server.script = [answer, "Hello", answer]
    with started(server, api) as adapter:
        with pytest.raises(CannotStart, match=advice):
            adapter.open(conversation()).send("hi")
        adapter.open(conversation()).send("hi")
        with pytest.raises(AgentError, match=advice):
            adapter.open(conversation()).send("hi")
    assert len(server.requests) == 3


@pytest.mark.slow
def test_a_wrong_key_is_refused_once_and_not_shown(project, server):
    server.script = lambda request: failure(401, f"Incorrect key {request.key}")
    project.setup(CASES, config="concurrency = 2", adapter=server.adapter())
    result = project.run(env={"OPENAI_API_KEY": "made-up-key"})
    assert (result.code, len(result.json["problems"])) == (2, 1)
    assert "Incorrect key ${OPENAI_API_KEY}" in result.messages
    assert len(server.requests) <= 2


def test_a_server_that_has_stopped_is_refused(server, api):
    server.shutdown()
    server.server_close()
    with pytest.raises(CannotStart, match=r"cannot reach scripted at 127.*start the server"):
        ask(server, api)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": None}, "has no key; export [A-Z]+_API_KEY"),
        ({"base_url": "127.0.0.1/v1"}, "not like http://"),
        ({"base_url": ""}, "not like http://"),
        ({"api_key": "a\nb"}, "character that no key has"),
        ({"system": "gone.md"}, "gone.md: cannot be read"),
        ({"tools": "tools.txt"}, "ends in one of .json"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(server, api, settings, message):
    with pytest.raises(CannotStart, match=message):
        started(server, api, **settings)


def test_params_that_the_adapter_owns_are_refused(project, server):
    extra = "params = { stream = true, n = 2, messages = [] }"
    result = project.setup(CASES, adapter=server.adapter(extra=extra)).run()
    assert (result.code, len(result.json["problems"])) == (2, 3)
    assert "use `k`" in result.messages


@pytest.mark.slow
def test_a_model_is_asked_without_its_sdk(project, server, api):
    project.setup(CASES, adapter=server.adapter(api))
    blocker = project.write(f"absent/{api}.py", "raise ModuleNotFoundError('no such module')")
    env = {"PYTHONPATH": str(blocker.parent)}
    assert project.run(env=env).code == 0 and server.requests


@pytest.mark.slow
def test_max_calls_counts_retries_and_tool_rounds(project, server):
    server.script = [failure(500), Say("", [("look", {})])]
    cases = "{id: a, k: 3, input: hi, tools: {look: {result: 1}}, require_text: Hello}"
    result = project.setup(cases, adapter=server.adapter()).run("--max-calls", 4)
    assert len(server.requests) == result.json["usage"]["calls"] == 4
    assert result.code != 0 and "--max-calls" in result.text
