"""What counts as the same request, and what a tape keeps of a response."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from evalkit.core import secrets
from evalkit.core.errors import NoAnswer, Refused
from evalkit.providers.transport import HttpRequest, HttpResponse
from evalkit.tapes.files import TapedTrial, change_tape, file_name, read_tape
from evalkit.tapes.matching import Matcher
from evalkit.tapes.replay import Recorder, Replayer
from evalkit.tapes.source import Miss

JSON, EVENTS = "application/json", "text/event-stream"
DELTA = (
    'data: {"object":"chat.completion.chunk","choices":[{"index":0,"delta":{"content":"%s"}}]}\n\n'
)
DONE = "data: [DONE]\n\n"


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    for name, empty in (("_values", {}), ("_placeholders", {}), ("_pattern", None)):
        monkeypatch.setattr(secrets, name, empty)


def model(body, status=200, kind=JSON, headers=(), breaks=False):
    def chunks():
        yield body if isinstance(body, bytes) else body.encode()
        if breaks:
            raise ConnectionError

    return lambda request: HttpResponse(status, [("Content-Type", kind), *headers], chunks())


def ask(source, body, upstream=None, path="/chat/completions", headers=()):
    request = HttpRequest("openai", "POST", path, list(headers), json.dumps(body).encode())
    return b"".join(source.answer(request, upstream).chunks)


def record(*exchanges, recorded=()):
    kept = [None]
    recorder = Recorder(lambda calls, unused: kept.append(calls), recorded)
    for exchange in exchanges:
        try:
            ask(recorder, *exchange)
        except ConnectionError:
            continue
    recorder.finish(is_whole=True)
    return kept[-1]


def through_a_file(folder, calls):
    change_tape(folder, "a", lambda old: [TapedTrial(adapter="local", trial=1, calls=calls)])
    return read_tape(folder / file_name("a"))[0].calls


def chat(first, second, args='{"a": 1, "b": 2}', answered=(0, 1)):
    ids = [first, second]
    calls = [{"id": each, "function": {"name": "f", "arguments": args}} for each in ids]
    results = [{"tool_call_id": ids[n], "content": str(at)} for at, n in enumerate(answered)]
    return {"messages": [{"tool_calls": calls}, *results]}


def use(call, order):
    return {"messages": [{"content": [{"type": "tool_use", "id": call, "input": {"id": order}}]}]}


@pytest.mark.parametrize(
    ("one", "other", "ignore", "is_same"),
    [
        ({"a": 1, "b": [{"c": 1, "d": 2}]}, {"b": [{"d": 2, "c": 1}], "a": 1}, [], True),
        ({"a": 1}, {"a": "1"}, [], False),
        ({"a": [1, 2]}, {"a": [2, 1]}, [], False),
        ({"a": {}}, {"a": []}, [], False),
        ({"a": '{"b": 1}'}, {"a": {"b": 1}}, [], False),
        (chat("x", "y"), chat("p", "q", '{"b":2,"a":1}'), [], True),
        (chat("x", "y"), chat("x", "y", answered=(1, 0)), [], False),
        (chat("x", "y", '{"id": "7"}'), chat("x", "y", '{"id": "8"}'), [], False),
        (use("x", "7"), use("y", "7"), [], True),
        (use("x", "7"), use("x", "8"), [], False),
        ({"s": "On 2026-01-02, pay"}, {"s": "On 2027-03-04, pay"}, [r"\d{4}-\d\d-\d\d"], True),
        ({"s": "On 2026-01-02, pay"}, {"s": "On 2027-03-04, owe"}, [r"\d{4}-\d\d-\d\d"], False),
        ({"user": "a"}, {}, ["user"], True),
        ({"m": {"at": 1}}, {"m": {}}, ["m.at"], True),
        ({"n": {"at": 1}}, {"n": {"at": 2}}, ["m.at"], False),
        ({"m": [{"c": '{"at": 1}'}]}, {"m": [{"c": '{"at": 2}'}]}, ["at"], True),
        ({"m": [{"c": 1}, {"c": 1}]}, {"m": [{"c": 2}, {"c": 1}]}, ["m[0].c"], True),
        ({"m": [{"c": 1}, {"c": 1}]}, {"m": [{"c": 1}, {"c": 2}]}, ["m[0].c"], False),
    ],
)
def test_which_requests_are_the_same(one, other, ignore, is_same):
    matcher = Matcher(ignore)
    assert (matcher.leaves(one) == matcher.leaves(other)) is is_same


def test_equal_requests_are_answered_in_order_and_others_in_any():
    tape = record(({"q": 1}, model("1")), ({"q": 1}, model("2")), ({"q": 2}, model("3")))
    replayer = Replayer(tape)
    assert [ask(replayer, {"q": q}) for q in (2, 1, 1)] == [b"3", b"1", b"2"]
    with pytest.raises(Miss, match="more often than it was recorded"):
        ask(replayer, {"q": 1})
    with pytest.raises(Miss):
        replayer.finish(is_whole=True)


def test_parallel_requests_each_get_a_response_of_their_own():
    replayer = Replayer(record(*(({}, model(str(n))) for n in range(40))))
    with ThreadPoolExecutor(8) as pool:
        assert sorted(map(int, pool.map(lambda _: ask(replayer, {}), range(40)))) == [*range(40)]


def test_a_miss_shows_where_a_long_text_parts_from_the_nearest():
    def body(days):
        return {"messages": [{"content": f"{'Be kind. ' * 99}Refund in {days} days."}]}

    replayer = Replayer(record(({"input": "x", "n": 1}, model("1")), (body(30), model("2"))))
    with pytest.raises(Miss, match=r"request 2, in\n  messages\[0\].content: .*30 days.*31 days"):
        ask(replayer, body(31))


@pytest.mark.parametrize(
    "upstream",
    [
        model("{}", 429),
        model("{}", 401),
        model('{"cut', breaks=True),
        model('{"cut'),
        model(DELTA % "Hel", kind=EVENTS),
        model(b"\xff", kind="audio/mpeg", breaks=True),
    ],
)
def test_a_trial_is_kept_only_if_a_retry_mends_its_broken_request(upstream):
    assert record(({"q": 1}, model("1")), ({"q": 2}, upstream)) is None
    (call,) = record(({"q": 2}, upstream), ({"q": 2}, model("2")))
    assert call.response.body() == b"2"


def test_a_request_that_leans_on_a_stored_response_goes_live_once_that_one_did():
    tape = record(({"input": "a"}, model("1")), ({"previous_response_id": "x"}, model("2")))
    fresh = ({"input": "b"}, model("3")), ({"previous_response_id": "y"}, model("4"))
    assert [call.response.body() for call in record(*fresh, recorded=tape)] == [b"3", b"4"]


@pytest.mark.parametrize(
    "body",
    [
        b'{"a":"\xc3\xa9"}',
        b'{\n  "a": 1.0\n}\n',
        b'{"a": "\\ud83d"}',
        b"null",
        b"",
        b'{"a":1e3}\r\n',
    ],
)
def test_a_body_comes_back_byte_for_byte(tmp_path, body):
    zipped = model(gzip.compress(body), headers=[("Content-Encoding", "gzip")])
    tape = record(({"q": "\ud83d"}, zipped), ({}, model(b"\xff" + body, kind="audio/mpeg")))
    replayer = Replayer(through_a_file(tmp_path, tape))
    assert [ask(replayer, {"q": "\ud83d"}), ask(replayer, {})] == [body, b"\xff" + body]


def test_real_exchanges_replay_byte_for_byte(real_data, tmp_path):
    files = [*real_data.glob("wire/*.json"), *real_data.glob("messages/*/*.json")]
    assert len(files) >= 16
    for file in files:
        sent = []
        for each in json.loads(file.read_bytes()):
            body = (each.get("body") or json.dumps(each["response"])).encode()
            upstream = model(body, each.get("status", 200), each.get("content_type", JSON))
            sent.append((each["request"], upstream, urlsplit(each["uri"]).path, body))
        replayer = Replayer(through_a_file(tmp_path, record(*(each[:3] for each in sent))))
        for request, _, path, body in sent:
            assert ask(replayer, request, None, path) == body, file


def test_keys_and_secrets_stay_off_the_tape(tmp_path):
    secrets.register("PIN", 'se"same')
    key, reply = "sk-0123456789abcdef", json.dumps({"said": 'se"same'})
    body = {"q": f'se"same {key}'}
    exchange = (body, model(reply, headers=[("Set-Cookie", "crumb")]), "/m?key=AIza123&alt=sse")
    tape = through_a_file(tmp_path, record((*exchange, [("Authorization", f"Bearer {key}")])))
    text = (tmp_path / "a.tape.json").read_text()
    assert [word for word in ("same", key, "crumb", "AIza") if word in text] == []
    assert ask(Replayer(tape), body, None, "/m?alt=sse&key=other") == reply.encode()
    with pytest.raises(NoAnswer, match="in pieces"):
        record(({}, model(DELTA % 'se\\"s' + DELTA % "ame" + DONE, kind=EVENTS)))


def test_every_id_has_a_file_name_of_its_own():
    ids = [
        "a",
        "A",
        "a/b",
        "a-b",
        "../a",
        "con",
        "邮费",
        "退款",
        "x" * 500,
        "x" * 501,
        "",
        "+start",
    ]
    names = [file_name(each) for each in ids]
    assert len({name.lower() for name in names}) == len(ids) and names[0] == "a.tape.json"
    assert all(n.isascii() and "/" not in n and n[0] != "." and len(n) < 120 for n in names)


@pytest.mark.parametrize(
    ("content", "says"),
    [('{"format": 3}', "upgrade evalkit"), ("<<<<<<<", "damaged"), ("[]", "damaged")],
)
def test_a_tape_that_cannot_be_read_is_refused_and_stays(tmp_path, content, says):
    (tmp_path / "a.tape.json").write_text(content)
    with pytest.raises(Refused, match=says):
        change_tape(tmp_path, "a", lambda old: [])
    assert (tmp_path / "a.tape.json").read_text() == content
