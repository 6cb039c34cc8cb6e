import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from evalkit.adapters.http.streams import EventStream, join
from evalkit.core.errors import AgentError
from tests.adapters.http_support import EVENTS, cases_for, errors, events, serving

AWKWARD = 'a&b=c #"/../ {{port}} {{given}} 你好\n%41'
FINE = {"require_text": "fine"}


def conversation(name, *inputs, **rest):
    return {"id": name, "turns": [{"input": each, **FINE} for each in inputs], **rest}


def test_templates_cookies_and_carry_stay_within_a_conversation(project):
    def script(request):
        name = request.body["id"]
        reply = {"answer": "fine", "call": "not a tool call", "meta": {"thread": f"t-{name}"}}
        request.reply(reply, Set_Cookie=f"session={name}")

    settings = """
        method = "put"
        headers = { X-Thread = "is {{thread}}" }
        carry = { thread = "meta.thread" }
        map = { text = "answer" }
        [adapters.web.body]
        id = "{{conversation}}"
        deep = [{ q = "{{input}}", n = 1 }, "{{given}}", "as is: {{input}}"]
        thread = "{{thread}}"
        messages = "{{messages}}"
        history = "{{history}}"
    """
    cases = [conversation(name, AWKWARD, "two", given={"vip": True}) for name in "ab"]
    with serving(script) as server:
        result = project.setup(json.dumps(cases), adapter=server.adapter(settings)).run("-j1")
    assert result.verdicts == {"a": "pass", "b": "pass"}
    for first, second in (server.seen[:2], server.seen[2:]):
        name = first.body["id"]
        assert first.command == "PUT"
        assert first.body["deep"] == [{"q": AWKWARD, "n": 1}, {"vip": True}, "as is: {{input}}"]
        assert first.body["thread"] is first.headers["Cookie"] is first.headers["X-Thread"] is None
        assert second.headers["Cookie"] == f"session={name}"
        assert (second.body["thread"], second.headers["X-Thread"]) == (f"t-{name}", f"is t-{name}")
        assert [each["content"] for each in second.body["messages"]] == [AWKWARD, "fine", "two"]
        assert second.body["history"] == [{"input": AWKWARD, "text": "fine"}]


def test_a_cookie_for_localhost_comes_back(project):
    cookie = "session=1; Domain=localhost; Secure"
    with serving(lambda request: request.reply({"text": "fine"}, Set_Cookie=cookie)) as server:
        adapter = server.adapter().replace("127.0.0.1", "localhost")
        project.setup(json.dumps([conversation("a", "one", "two")]), adapter=adapter).run()
    assert [request.headers["Cookie"] for request in server.seen] == [None, "session=1"]


def test_an_input_stays_data_in_a_path_and_a_query(project):
    with serving(lambda request: request.reply({"text": "fine"})) as server:
        adapter = server.adapter('method = "GET"\nbody = { q = "{{input}}" }', "/a/{{input}}?v=1")
        project.setup(json.dumps([conversation("a", AWKWARD, "..")]), adapter=adapter).run()
    for request, input in zip(server.seen, [AWKWARD, ".."], strict=True):
        url = urlsplit(request.path)
        assert list(map(unquote, url.path.split("/"))) == ["", "a", input]
        assert parse_qs(url.query) == {"v": ["1"], "q": [input]}


def test_a_form_is_encoded_and_a_line_break_never_reaches_a_header(project):
    settings = """
        headers = { Content-Type = "application/x-www-form-urlencoded", X-Input = "{{input}}" }
        body = { q = "{{input}}" }
    """
    cases = [conversation("a", "b&c=你"), conversation("split", "x\r\nAdmin: 1")]
    with serving(lambda request: request.reply({"text": "fine"})) as server:
        result = project.setup(json.dumps(cases), adapter=server.adapter(settings)).run()
    assert [parse_qs(request.raw.decode()) for request in server.seen] == [{"q": ["b&c=你"]}]
    assert "line break" in errors(result)["split"]


def test_carry_needs_no_map_and_must_find_its_field(project):
    def script(request):
        request.reply({"text": "fine"} | ({"tid": 7} if request.body["input"] == "open" else {}))

    cases = [conversation("kept", "open", "two", "three"), conversation("lost", "one", "two")]
    with serving(script) as server:
        adapter = server.adapter('carry = { thread = "tid" }', "/{{thread}}")
        result = project.setup(json.dumps(cases), adapter=adapter).run("-j1")
    assert [request.path for request in server.seen] == ["/", "/7", "/7", "/"]
    assert result.verdicts == {"kept": "pass", "lost": "error"}
    assert "carry.thread" in result.messages


@pytest.mark.slow
def test_rate_holds_requests_back(project):
    with serving(lambda request: request.reply({"text": "fine"})) as server:
        project.setup(cases_for("abcd"), adapter=server.adapter("rate = 0.01"))
        process = project.start("run")
        try:
            while not server.seen and process.poll() is None:
                server.closing.wait(0.05)
            server.closing.wait(0.5)
        finally:
            process.terminate()
            process.communicate(timeout=30)
    assert len(server.seen) == 1


def test_a_stream_is_mapped_and_ends_at_done_though_the_connection_stays(project):
    def script(request):
        request.reply(events({"d": "fi"}, {"d": "ne"}, {"slots": {"a": 1}}, "[DONE]"), kind=EVENTS)
        request.trickle(b": ping\n\n")

    with serving(script) as server:
        adapter = server.adapter('map = { text = "d", state = "slots" }')
        result = project.setup(cases_for("a", state={"a": 1}, **FINE), adapter=adapter).run()
    assert result.verdicts == {"a": "pass"}


def test_mistakes_in_the_table_are_refused_together(project):
    mistakes = {
        'url = "localhost:80"': "must be http://",
        'url = "http://{{input}}/"': "no placeholder in the host",
        'url = "http://127.0.0.1:{{port}}"': "add start",
        'url = "http://127.0.0.1:1"\nstart = ["x"]': "evalkit picks the port",
        'url = "http://127.0.0.1:{{port}}"\nstart = ["x"]': "must be told its port",
        'url = "${U}"\nbody = { q = "{{inptu}}" }': 'did you mean "input"',
        'url = "${U}"\nbody = { q = "Say {{input}}" }': "sent as it stands",
        'url = "${U}"\nmethod = "PSOT"': "unknown method",
        'url = "${U}"\ncarry = { t = "a[" }': "not JMESPath",
        'url = "${U}"\nheaders = { "a b" = "c" }': "name of a header",
    }
    tables = "".join(f'[adapters.a{n}]\ntype = "http"\n{t}\n' for n, t in enumerate(mistakes))
    result = project.setup(cases_for("a"), adapter=tables).run("--adapter", "a0")
    assert result.code == 2
    assert [text for text in mistakes.values() if text not in result.messages] == []


def chunk(finish=None, **delta):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def call_part(**function):
    return chunk(tool_calls=[{"index": 0, "function": function}])


def joined(body, is_framed=False, stream_end=None, map=None):
    stream = EventStream(stream_end)
    for byte in body.encode():
        if not stream.has_ended:
            stream.feed(bytes([byte]))
    if not stream.has_ended:
        stream.finish(is_framed=is_framed)
    return join(stream.pieces, map or {})


@pytest.mark.parametrize(
    ("body", "options", "text"),
    [
        (events("你", " is ", "42", "{}", '"x"', "[DONE]"), {}, '你 is 42{}"x"'),
        (events('"a"', '" b\\n"', "[DONE]"), {}, "a b\n"),
        ("\ufeffdata:a\r\ndata: b\r\n\r\n: hi\r\ndata: [DONE]", {}, "a\nb"),
        ("event: status\ndata: busy\n\ndata: a\u2028\n\nevent: done\n\n", {}, "a\u2028"),
        (events({"text": "a"}, {"text": "a"}), {"is_framed": True}, "aa"),
        (events({"text": "a"}, {"text": "b"}, {"type": "done", "text": "ab"}), {}, "ab"),
        (events("a"), {"stream_end": "close"}, "a"),
        (events("a", "EOF"), {"stream_end": "EOF"}, "a"),
        (events(chunk(role="assistant"), chunk(content="a"), chunk("stop")), {}, "a"),
        (events(chunk(content="a"), "[DONE]"), {"map": {"text": "choices[0].message.text"}}, "a"),
        (events({"d": {"t": "a"}}, {"type": "message_stop"}), {"map": {"text": "d.t"}}, "a"),
    ],
)
def test_deltas_are_joined(body, options, text):
    observed = {"actions": []} if "choices" in body else {}
    assert joined(body, **options) == {"text": text, **observed}


def test_chat_chunks_give_actions_and_usage():
    parts = [call_part(name="FIND", arguments='{"id"'), call_part(arguments=": 1}")]
    assert joined(events(*parts, {"choices": [], "usage": {"total_tokens": 3}}, "[DONE]")) == {
        "text": "",
        "actions": [{"name": "FIND", "args": {"id": 1}, "status": "unknown", "result": None}],
        "usage": {"total_tokens": 3},
    }


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (events("a"), {}, "cut short"),
        (events("a") + "data: b", {"is_framed": True}, "middle of an event"),
        (events("a"), {"is_framed": True, "stream_end": "[DONE]"}, "cut short"),
        (events(chunk(content="a")), {"is_framed": True}, "cut short"),
        (events(chunk("length", content="a"), "[DONE]"), {}, "cut off"),
        (events("a") + "event: error\ndata: boom\n\n" + events("[DONE]"), {}, "boom"),
        (events("a", {"error": {"message": "boom"}}, "[DONE]"), {}, "boom"),
        (events("[DONE]"), {}, "no reply"),
        (events({"x": "a"}, "[DONE]"), {"map": {"text": "d"}}, "map finds nothing"),
        (events({"text": "a"}, '{"text": "b', "[DONE]"), {}, "JSON object was expected"),
        (events({"text": 1}, "[DONE]"), {}, "text cannot be 1"),
    ],
)
def test_a_faulty_stream_is_an_error(body, options, message):
    with pytest.raises(AgentError, match=message):
        joined(body, **options)


def test_the_first_turn_can_have_its_own_body(project):
    settings = """
        first_body = { opening = "{{input}}" }
        body = { message = "{{input}}", thread = "{{thread}}" }
        carry = { thread = "tid" }
    """
    with serving(lambda request: request.reply({"text": "fine", "tid": 7})) as server:
        cases = json.dumps([conversation("a", "one", "two")])
        result = project.setup(cases, adapter=server.adapter(settings)).run()
    assert result.verdicts == {"a": "pass"}
    assert [r.body for r in server.seen] == [{"opening": "one"}, {"message": "two", "thread": 7}]
