"""What a trial's requests and replies show of the agent."""

import json
import tracemalloc

import pytest

from evalkit.core.errors import AgentError
from evalkit.core.trials import ErrorWhen
from evalkit.tap.traffic import TrialTraffic

CHAT = "/v1/chat/completions"
HI = {"role": "user", "content": "hi"}
DONE = {"role": "assistant", "content": "done"}
USAGE = {"prompt_tokens": 10, "completion_tokens": 1}


def calls(*names, id="c"):
    made = [{"id": id, "function": {"name": name, "arguments": "{}"}} for name in names]
    return {"role": "assistant", "tool_calls": made}


def result(text, id="c"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def send(traffic, path, request, reply, status=200):
    reading = traffic.begin(path, json.dumps(request).encode())
    reading.feed((reply if isinstance(reply, str) else json.dumps(reply)).encode())
    reading.finish(status, "")
    return reading


def chat(traffic, messages, said=DONE, status=200, ending=None):
    reply = {"choices": [{"message": said, "finish_reason": ending}], "usage": USAGE}
    return send(traffic, CHAT, {"model": "m", "messages": messages, "tools": [{}]}, reply, status)


def done(turn):
    return [(each["name"], each["status"], each["result"]) for each in turn["actions"]]


def read(turn):
    return [(each["kind"], each["text"]) for each in turn["prompts"] if each["kind"] != "tools"]


@pytest.fixture
def traffic():
    return TrialTraffic(ErrorWhen("^Sorry"))


@pytest.mark.parametrize(
    ("name", "outcomes", "tokens"),
    [
        ("chat-stream", [("get_capital", "ok")], (131, 24)),
        ("gemini-stream", [("get_capital", "ok"), ("get_temperature", "ok")], (195, 22)),
        ("gemini", [("get_user_country", "ok")], (80, 13)),
        ("responses-stream", [("get_capital", "ok")], (210, 85)),
        ("messages-stream", [("bash_code_execution", "ok")], (4714, 304)),
        (
            "chat-stream-with-error",
            [("get_something_by_name", "error"), ("get_something_by_name", "ok")],
            (643, 107),
        ),
    ],
)
def test_real_exchanges(traffic, real_data, name, outcomes, tokens):
    for each in json.loads((real_data / "wire" / f"{name}.json").read_text()):
        send(traffic, each["uri"], each["request"], each["body"])
    turn = traffic.take_turn()
    assert [found[:2] for found in done(turn)] == outcomes
    assert tuple(turn["usage"].values()) == (*tokens, sum(tokens))
    assert "assistant" not in dict(read(turn))


@pytest.mark.slow
def test_real_conversations_that_reuse_ids(real_data):
    for run in json.loads((real_data / "tau-bench/gpt-4o-airline.json").read_text())[::4]:
        traffic, found, log = TrialTraffic(), [], run["traj"]
        for at, message in enumerate(log):
            if message["role"] == "assistant":
                chat(traffic, log[:at], message)
            elif message["role"] == "user":
                found += done(traffic.take_turn())
        chat(traffic, log)
        found += done(traffic.take_turn())
        results = [each for each in log if each["role"] == "tool"]
        statuses = ["error" if each["content"].startswith("Error:") else "ok" for each in results]
        assert [each[0] for each in found] == [each["name"] for each in results]
        assert [each[1] for each in found] == statuses
        for (*_, seen), each in zip(found, results, strict=True):
            assert seen == each["content"] or seen == json.loads(each["content"])


@pytest.mark.parametrize("is_trimmed", [False, True])
@pytest.mark.parametrize(("id", "repeated_as"), [("c", "c"), (None, None), (None, "own")])
def test_history_counts_once_across_turns(traffic, id, repeated_as, is_trimmed):
    system, history = {"role": "system", "content": "Be kind"}, []
    for text in ("one", "two", "two"):
        history = [*(history[-4:] if is_trimmed else history), HI]
        chat(traffic, [system, *history], calls("f", id=id))
        history += [calls("f", id=repeated_as), result(text, repeated_as)]
        chat(traffic, [system, *history])
        history.append(DONE)
        turn = traffic.take_turn()
        assert done(turn) == [("f", "ok", text)]
        assert read(turn) == [("system", "Be kind"), ("user", "hi"), ("tool", text)]


def test_an_example_in_the_prompt_is_no_call_and_answers_none(traffic):
    example = [HI, calls("f"), result("example"), {"role": "assistant", "content": "So."}, HI]
    chat(traffic, example, calls("f"))
    chat(traffic, [*example, {"role": "user", "content": "Sure?"}])
    turn = traffic.take_turn()
    assert done(turn) == [("f", "unknown", None)]
    assert ("assistant", "So.") in read(turn)


def test_retries_count_once(traffic):
    chat(traffic, [HI], status=429)
    chat(traffic, [HI], calls("f", id=None))
    chat(traffic, [HI], calls("f", id=None))
    for status in (500, 200):
        chat(traffic, [HI, calls("f", id=None), result("x", None)], status=status)
    turn = traffic.take_turn()
    assert (done(turn), read(turn)) == ([("f", "ok", "x")], [("user", "hi"), ("tool", "x")])
    assert turn["usage"]["total_tokens"] == 33


def test_sub_agents_have_histories_of_their_own(traffic):
    task = {"role": "user", "content": "task"}
    chat(traffic, [HI], calls("ask", "ask"))
    for _ in range(2):
        chat(traffic, [task], calls("look"))
    for _ in range(2):
        chat(traffic, [task, calls("look"), result("seen")])
    chat(traffic, [HI, calls("ask", "ask"), result("a"), result("b")])
    assert done(traffic.take_turn()) == [
        *(("ask", "ok", "a"), ("ask", "ok", "b")),
        *[("look", "ok", "seen")] * 2,
    ]


def test_a_result_finds_its_call_on_the_server_also_in_a_later_turn(traffic):
    def respond(input, *output):
        request = {"previous_response_id": "r", "input": input}
        send(traffic, "/v1/responses", request, {"output": output})
        return traffic.take_turn()

    first = respond("hi", {"type": "function_call", "call_id": "c", "name": "f"})
    assert done(first) == [("f", "unknown", None)] and "usage" not in first
    answer = {"type": "function_call_output", "call_id": "c", "output": "x"}
    assert done(respond([{"type": "item_reference", "id": "fc_1"}, answer])) == [("f", "ok", "x")]
    assert done(first) == [("f", "unknown", None)]
    with pytest.raises(AgentError, match="answers no call"):
        respond([answer | {"call_id": "other"}])


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("An error occurred while running the tool.", "error"),
        ("Tool 'f' timed out after 2.5 seconds.", "error"),
        ("Error: ValueError('x')\n Please fix your mistakes.", "error"),
        ("Error invoking tool 'f' with kwargs {} with error:\n x", "error"),
        ("No such order\n\nFix the errors and try again.", "error"),
        ('{"error": "Error: no such order"}', "error"),
        ("Sorry, no", "error"),
        ('{"error": null}', "ok"),
        ('{"error": 0.02, "mean": 4}', "ok"),
        ("The log says: An error occurred while running the tool.", "ok"),
    ],
)
def test_status(traffic, text, status):
    chat(traffic, [HI], calls("f"))
    chat(traffic, [HI, calls("f"), result(text)])
    assert done(traffic.take_turn())[0][1] == status


def test_other_paths_are_billed_and_show_nothing(traffic):
    request = {"model": "e", "input": "x"}
    embedded = send(traffic, "/v1/embeddings", request, {"usage": {"prompt_tokens": 3}})
    counted = send(traffic, "/v1/messages/count_tokens", {"model": "m", "messages": [HI]}, {})
    assert (embedded.model, embedded.usage, counted.usage) == ("e", {"input_tokens": 3}, None)
    turn = traffic.take_turn()
    assert (read(turn), done(turn), turn["usage"]["total_tokens"]) == ([], [], 0)


@pytest.mark.parametrize(
    ("path", "reply", "words"),
    [
        (CHAT, {"answer": "x"}, "not in the form"),
        (CHAT, {"choices": [{"message": DONE | {"new_calls": ["f"]}}]}, "new_calls"),
        (CHAT, 'data: {"new": "x"}\n\n', "not one that evalkit reads"),
        ("/v2/converse", {}, "an API that evalkit does not read"),
    ],
)
def test_what_is_not_understood_is_an_error_whatever_follows(traffic, path, reply, words):
    send(traffic, path, {"messages": [HI]}, reply)
    chat(traffic, [HI])
    with pytest.raises(AgentError, match=f"request 1 .*{words}"):
        traffic.take_turn()


def test_a_cut_reply_is_billed_and_is_an_error_unless_another_follows(traffic):
    assert chat(traffic, [HI], ending="length").usage == {"input_tokens": 10, "output_tokens": 1}
    chat(traffic, [HI])
    assert done(traffic.take_turn()) == []
    chat(traffic, [HI], ending="length")
    with pytest.raises(AgentError, match="token limit"):
        traffic.take_turn()


@pytest.mark.parametrize(
    ("path", "event"),
    [
        (CHAT, {"choices": [{"delta": {"content": "ab"}}]}),
        ("/responses", {"type": "response.output_text.delta", "delta": "ab"}),
        (
            "/messages",
            {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "ab"}},
        ),
        ("/m:streamGenerateContent", {"candidates": [{"content": {"parts": [{"text": "ab"}]}}]}),
    ],
)
def test_a_stream_takes_no_more_memory_than_its_text(traffic, path, event):
    reading, chunk = traffic.begin(path, b"{}"), f"data: {json.dumps(event)}\n\n".encode()
    reading.feed(chunk * 200)
    tracemalloc.start()
    for _ in range(2000):
        reading.feed(chunk)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert reading.error is None and held < 2000 * 20


def test_tools_are_a_prompt_and_structured_output_is_the_text():
    traffic = TrialTraffic()
    call = {"id": "c", "function": {"name": "final_result", "arguments": '{"total": 3}'}}
    chat(traffic, [HI], {"role": "assistant", "tool_calls": [call]})
    turn = traffic.take_turn()
    assert (turn["actions"], json.loads(turn["text"])) == ([], {"total": 3})
    assert [each["kind"] for each in turn["prompts"]] == ["tools", "user"]


def test_an_action_keeps_its_server():
    traffic = TrialTraffic()
    call = {"type": "mcp_call", "id": "c", "name": "pay", "server_label": "bank", "output": "Paid"}
    send(traffic, "/v1/responses", {"input": "hi"}, {"output": [call], "status": "completed"}, 200)
    assert traffic.take_turn()["actions"][0]["server"] == "bank"
