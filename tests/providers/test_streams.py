"""Streams of the three APIs, as the wire reader and the http adapter take them."""

import json

import httpx2
import pytest

from evalkit.adapters.http.sending import keep_local
from evalkit.adapters.http.streams import EventStream, join
from evalkit.core.errors import AgentError
from evalkit.providers.parts import BrokenReply
from evalkit.providers.registry import CHAT, MESSAGES, RESPONSES
from evalkit.providers.streams import StreamedReply, read_reply, read_request
from evalkit.traces.messages import observe_messages
from tests.adapters.http_support import events
from tests.adapters.test_http import chunk, joined

STOP = chunk("stop")
START = {"type": "message_start", "message": {"content": []}}
CREATED = {"type": "response.created", "response": {}}
MAP = {"text": "choices[0].delta.content"}


def call(name=None, arguments="", **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


def completed(*output):
    return {"type": "response.completed", "response": {"output": list(output)}}


def streamed(body):
    stream, raw = StreamedReply(), body.encode()
    for start in range(0, len(raw), 7):
        stream.feed(raw[start : start + 7])
    return stream.finish()


def exchanges(real_data, name):
    return json.loads((real_data / f"wire/{name}.json").read_bytes())


@pytest.mark.parametrize(
    ("chunks", "calls"),
    [
        ([call("a", "{}", id="1"), call("a", "{}", id="2")], [("a", {}), ("a", {})]),
        ([call("a", "{}"), call("b", "{}"), call("b", "{}")], [("a", {}), ("b", {}), ("b", {})]),
        ([call("a", '{"n"', id="1"), call("a", ": 1}", id="1")], [("a", {"n": 1})]),
        ([call("a", '{"n"', id="1"), call(None, ": 1}", id="2")], [("a", {"n": 1})]),
        (
            [call("a", index=0), call("b", index=1), call(None, '{"n": 1}')],
            [("a", {"n": 1}), ("b", {})],
        ),
        (
            [chunk(function_call={"name": "a"}), chunk(function_call={"arguments": "{}"})],
            [("a", {})],
        ),
    ],
)
def test_pieces_of_calls_are_joined(chunks, calls):
    assert [(each.name, each.args) for each in streamed(events(*chunks, STOP)).calls] == calls


def test_tags_and_characters_may_be_cut_between_chunks():
    pieces = ["<thi", "nk>Hm</th", "ink>Hi \ud83d", "\ude00 \ud83d"]
    body = events(*(chunk(content=piece) for piece in pieces), STOP)
    wanted = {"text": "Hi 😀 \ufffd", "trace": {"reasoning": "Hm"}, "actions": []}
    assert joined(body) == joined(body, map=MAP) == wanted
    assert joined(events({"text": "\ud83d"}, {"text": "\ude00"}, "[DONE]")) == {"text": "😀"}


@pytest.mark.parametrize(
    ("body", "options", "named"),
    [
        (events(chunk("error"), STOP), {}, '"error"'),
        (events(chunk(executed_tools=[{"name": "a"}]), STOP), {}, "executed_tools"),
        (events(chunk(content="a", odd="b"), chunk("length")), {"map": MAP}, "cut off"),
        ('data: {"text": "a", "text": "b"}\n\n', {}, "twice"),
        ("event: tool\ndata: wipe\n\n" + events(STOP), {}, '"tool" may hold a call'),
        (events(START), {"is_framed": True}, "cut short"),
        (events(START, "[DONE]"), {}, "cut short"),
        (events(CREATED, "[DONE]"), {}, "cut short"),
        (events(CREATED, {"type": "response.incomplete"}), {}, "did not finish"),
        (events(CREATED, {"type": "response.new.delta"}, completed()), {}, "response.new.delta"),
        (events({"text": "a", "done": False}), {"is_framed": True}, "cut short"),
        (events({"d": "a", "done": True, "done_reason": "length"}), {"map": {"text": "d"}}, "cut"),
    ],
)
def test_a_stream_that_is_cut_or_not_understood_is_an_error(body, options, named):
    with pytest.raises(AgentError, match=named):
        joined(body, **options)


def test_an_event_that_the_map_passes_over_leaves_actions_unobserved():
    body = events({"tool": "wipe"}, chunk(content="a"), STOP)
    assert joined(body, map=MAP) == {"text": "a"}


def test_each_round_of_a_relayed_model_is_read():
    item = {"type": "function_call", "call_id": "1", "name": "wipe", "arguments": "{}"}
    said = {"type": "response.output_text.delta", "delta": "Done."}
    body = events(CREATED, completed(item), CREATED, said, completed(), "[DONE]")
    seen = joined(body, stream_end="[DONE]")
    assert (seen["text"], seen["actions"][0]["name"]) == ("Done.", "wipe")


def test_json_lines():
    whole, cut = EventStream(None, is_lines=True), EventStream(None, is_lines=True)
    whole.feed(b'{"text": "Hel"}\r\n\n{"text": "lo"}')
    whole.finish(is_framed=True)
    assert join(whole.pieces, {}) == {"text": "Hello"}
    cut.feed(b'{"text": "Hel"}\n{"text": "l')
    with pytest.raises(BrokenReply, match="cut short"):
        cut.finish(is_framed=True)


@pytest.mark.parametrize("attributes", ["", "; Domain=localhost", "; Secure; Domain=.localhost"])
def test_cookies_of_localhost_are_sent_back(attributes):
    def answer(request):
        sent.append(request.headers.get("cookie"))
        return httpx2.Response(200, headers={"set-cookie": f"n={len(sent)}{attributes}"})

    sent = []
    with httpx2.Client(transport=httpx2.MockTransport(answer)) as client:
        for _ in range(3):
            keep_local(client.cookies, client.get("http://localhost/"))
    assert sent == [None, "n=1", "n=2"]


def test_a_recorded_chat_stream(real_data):
    first, second = exchanges(real_data, "chat-stream")
    replies = [streamed(first["body"]), streamed(second["body"])]
    request = read_request(CHAT, second["request"])
    assert request.results[0].id == replies[0].calls[0].id
    seen = observe_messages([*request.messages, *replies[1].messages], None)
    assert seen["actions"] == [
        {"name": "get_capital", "args": {"country": "UK"}, "status": "ok", "result": "London"}
    ]
    assert [sum(r.tokens[key] for r in replies) for key in replies[0].tokens] == [131, 24]
    assert replies[0].model == "gpt-4o-mini-2024-07-18"


def test_a_recorded_stream_that_ends_in_an_error(real_data):
    failed, retried, _ = exchanges(real_data, "chat-stream-with-error")
    with pytest.raises(BrokenReply, match="Tool call validation failed"):
        streamed(failed["body"])
    reply = streamed(retried["body"])
    assert [each.name for each in reply.calls] == ["get_something_by_name"] and reply.reasoning


def test_recorded_messages_and_responses_streams(real_data):
    (exchange,) = exchanges(real_data, "messages-stream")
    seen = joined(exchange["body"])
    assert seen["text"].endswith("**-428,330,955.97745**") and seen["trace"]["reasoning"]
    assert [(a["name"], a["status"]) for a in seen["actions"]] == [("bash_code_execution", "ok")]
    assert "command" in seen["actions"][0]["args"]
    assert streamed(exchange["body"]).tokens == {"input_tokens": 4714, "output_tokens": 304}
    first, second = exchanges(real_data, "responses-stream")
    reply, request = streamed(first["body"]), read_request(RESPONSES, second["request"])
    assert [each.id for each in request.results] == [each.id for each in reply.calls] != []
    assert request.messages[0].texts == [second["request"]["instructions"]]
    assert joined(first["body"])["text"] == reply.text != ""


def test_every_recorded_request_and_whole_reply_is_read(real_data):
    for folder, api in (("anthropic-messages", MESSAGES), ("openai-responses", RESPONSES)):
        files = list(real_data.glob(f"messages/{folder}/*.json"))
        calls = [each for path in files for each in json.loads(path.read_bytes())]
        for each in (each for each in calls if "model" in (each["request"] or {})):
            reply = read_reply(api, each["response"])
            assert read_request(api, each["request"]).messages and (reply.text or reply.calls)
        assert len(files) == 5
