"""Gemini's replies in each framing, and every type that its SDK knows."""

import json

import pytest

from evalkit.providers.parts import (
    BrokenReply,
    Reasoning,
    TextPart,
    ToolCall,
    ToolResult,
    Unfinished,
    Unreadable,
)
from evalkit.providers.registry import GEMINI, api_of_reply
from evalkit.providers.streams import read_reply
from evalkit.tap.traffic import TappedRequest
from evalkit.traces.messages import read_turn


def chunk(*parts, **more):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **more}]}


CHUNKS = [
    chunk({"text": "Hm", "thought": True}) | {"usageMetadata": {"promptTokenCount": 99}},
    chunk({"text": 'Ça "}]\\'}),
    chunk({"text": " va"}, {"functionCall": {"name": "f"}}, finishReason="STOP"),
    {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}},
]
EVENTS = "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in CHUNKS).encode()
ARRAY = json.dumps(CHUNKS, indent=1, ensure_ascii=False).encode()


def read(body, size):
    reading = TappedRequest(
        "/v1beta/models/gemini-x:streamGenerateContent?key=1", b'{"contents": []}'
    )
    for at in range(0, len(body), size):
        reading.feed(body[at : at + size])
    reading.finish(200)
    return reading


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("body", [EVENTS, ARRAY], ids=["events", "array"])
def test_a_stream_reads_the_same_however_it_is_cut(body, size):
    reading = read(body, size)
    assert reading.reply.parts == [
        Reasoning("Hm"),
        TextPart('Ça "}]\\ va'),
        ToolCall(None, "f", {}),
    ]
    assert reading.reply.tokens == reading.usage == {"input_tokens": 7, "output_tokens": 5}
    assert reading.model == "gemini-x"


def test_an_array_that_ends_early_is_broken():
    for end in range(1, len(ARRAY), 5):
        assert isinstance(read(ARRAY[:end], 50).error, BrokenReply), end


def test_stored_contents_are_messages_and_the_error_key_is_a_failure():
    answers = [{"output": 1, "error": None}, {"error": "no", "code": 4}, {"result": "x"}]
    contents = [
        {"role": "model", "parts": [{"function_call": {"name": "f"}}] * 3},
        {
            "role": "user",
            "parts": [{"function_response": {"name": "f", "response": a}} for a in answers],
        },
    ]
    found = [(each["status"], each["result"]) for each in read_turn(contents, None)["actions"]]
    assert found == [("ok", answers[0]), ("error", answers[1]), ("ok", "x")]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ({"promptFeedback": {"blockReason": "SAFETY"}}, Unfinished),
        (chunk({"newCall": {"name": "f"}}), Unreadable),
        (chunk({"functionCall": {"name": "f", "willContinue": True}}), Unreadable),
        ({"candidates": chunk({"text": "a"})["candidates"] * 2}, Unreadable),
    ],
)
def test_what_is_not_a_whole_reply_is_an_error(body, error):
    with pytest.raises(error):
        read_reply(api_of_reply(body), body)


def test_an_agents_own_candidates_are_not_geminis():
    assert api_of_reply({"candidates": [{"name": "Ann", "content": "a CV"}]}) is None


@pytest.mark.slow
def test_every_part_and_ending_that_the_sdk_knows():
    types = pytest.importorskip("google.genai.types")
    from tests.providers.test_sdk_types import sample

    found = {}
    for key, value in sample(types.Part).items():
        if isinstance(value, dict):  # `sample` knows no enum, and calls in pieces are refused
            value.update((name, "X") for name in value.keys() & {"toolType", "outcome"})
            value.pop("partialArgs", None)
        parts = read_reply(GEMINI, chunk({key: value})).parts
        found.update((key, type(part)) for part in parts if part != TextPart(""))
    assert found == {
        **dict.fromkeys(("text", "audioTranscription"), TextPart),
        **dict.fromkeys(("functionCall", "executableCode", "toolCall"), ToolCall),
        **dict.fromkeys(("functionResponse", "codeExecutionResult", "toolResponse"), ToolResult),
    }
    candidate = sample(types.Candidate) | chunk({"text": "a"}, finishReason="STOP")["candidates"][0]
    whole = sample(types.GenerateContentResponse) | {"candidates": [candidate]}
    assert read_reply(GEMINI, whole | {"promptFeedback": {}}).text == "a"
    for reason in set(types.FinishReason) - {types.FinishReason.STOP}:
        with pytest.raises(Unfinished, match=reason.value):
            read_reply(GEMINI, chunk({"text": "a"}, finishReason=reason.value))
