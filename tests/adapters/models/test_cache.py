"""`--cache`, and the secrets that it must not keep."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalkit.core.errors import AgentError
from tests.adapters.models.driving import ask, conversation, started
from tests.model_servers import ModelServer, Say, failure

KEY = "zq81-made-up/Wv93kX"


@pytest.mark.slow
def test_k_trials_stay_k_samples_and_a_second_run_makes_no_call(project, server, api):
    serial = itertools.count()
    server.script = lambda r: f"sample {next(serial)}" if r.results else Say("", [("look", {})])
    cases = "{id: a, k: 4, input: hi, tools: {look: {result: 1}}, forbid_text: sample 2}"
    project.setup(cases, adapter=server.adapter(api))
    first, second = project.run("--cache"), project.run("--cache", "--max-calls", 1)
    assert len(server.requests) == 8
    assert sorted(first.json["cases"][0]["trials"]) == ["fail", "pass", "pass", "pass"]
    assert second.json["cases"] == first.json["cases"]
    costs = [
        (run.json["usage"]["calls"], run.json["usage"]["cache_hits"]) for run in (first, second)
    ]
    assert costs == [(8, 0), (0, 8)]


@pytest.mark.slow
def test_the_whole_request_and_the_endpoint_are_the_key_but_the_api_key_is_not(server, tmp_path):
    def calls(at=server, given=None, **settings):
        cached = conversation(given, cache=tmp_path)
        ask(at, "openai", within=cached, **settings)
        return cached.calls

    assert (calls(), calls(), calls(api_key="other")) == (1, 0, 0)
    with ModelServer(["Hello"]) as other:
        changes = [{"at": other}, {"given": "x"}, {"model": "m"}, {"params": {"seed": 1}}]
        assert [calls(**change) for change in [*changes, {"input": "ho"}]] == [1] * 5


def test_trials_that_ask_the_same_at_once_share_one_reply(server, tmp_path):
    server.script = [f"sample {number}" for number in range(8)]
    with started(server, "openai") as adapter, ThreadPoolExecutor(8) as pool:
        sessions = [adapter.open(conversation(cache=tmp_path)) for _ in range(8)]
        assert set(pool.map(lambda session: session.send("hi")["text"], sessions)) == {"sample 0"}


def test_a_failure_is_not_kept_and_a_bad_entry_is_replaced(server, tmp_path):
    server.script = [Say("Hel", stop="length"), "Hello"]
    with pytest.raises(AgentError):
        ask(server, "openai", within=conversation(cache=tmp_path))
    assert not list(tmp_path.iterdir())
    ask(server, "openai", within=conversation(cache=tmp_path))
    (entry,) = tmp_path.iterdir()
    good = json.loads(entry.read_text())
    for bad in ("{", "[]", json.dumps({**good, "format": 2}), json.dumps({**good, "reply": 1})):
        entry.write_text(bad)
        cached = conversation(cache=tmp_path)
        assert ask(server, "openai", within=cached)["text"] == "Hello"
        assert (cached.calls, cached.cache_hits) == (1, 0)
        assert json.loads(entry.read_text()) == good


def echo(request):
    if request.input == "error":
        return failure(400, f"bad request from {request.key}")
    if request.input == "call" and not request.results:
        return Say("", [("look", {"key": request.key})])
    return Say(f"your key is {request.key}", stop="abort" if request.input == "cut" else None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "extra", "variable"),
    [
        ("openai", 'api_key = "${TOKEN}"', "TOKEN"),
        ("anthropic", "", "ANTHROPIC_API_KEY"),
    ],
)
def test_an_echoed_key_reaches_no_output_or_file(project, server, api, extra, variable):
    server.script = echo
    cases = """
        - {id: sees, input: hi, require_text: {regex: 'zq8.-'}}
        - {id: wrong, input: ho, require_text: Goodbye}
        - {id: error, input: error, require_text: Goodbye}
        - {id: cut, input: cut, require_text: Goodbye}
        - {id: call, input: call, tools: {look: {result: 1}}, forbid_action: look}
    """
    project.setup(cases, adapter=server.adapter(api, extra=extra))
    env = {variable: KEY}
    shown = project.cli("run", "--cache", "--junit", "reports/junit.xml", env=env)
    cached = project.run("--cache", "--corpus", "reports/corpus", env=env)
    assert {request.key for request in server.requests} == {KEY}
    assert (cached.verdicts["sees"], cached.json["usage"]["cache_hits"]) == ("pass", 4)
    assert f"${{{variable}}}" in shown.text
    files = [path for path in (project.root / "reports").rglob("*") if path.is_file()]
    written = {"terminal": shown.text, "json": cached.text} | {f: f.read_text() for f in files}
    assert [name for name, text in written.items() if "zq81" in text or "Wv93" in text] == []
