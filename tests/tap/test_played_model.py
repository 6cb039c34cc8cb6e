"""A played model picks answers by `when`, calls every kind of tool, and has steady stand-ins."""

import json

import pytest

from evalkit.core.cases import Case, ScriptedAnswer, ScriptedCall
from evalkit.core.errors import NoAnswer
from evalkit.providers.transport import HttpRequest
from evalkit.suite.cases import as_written
from evalkit.suite.config import load_project
from evalkit.suite.load import load_suite
from evalkit.tap.scripts import ScriptedModel

SCRIPT = (ScriptedAnswer("main"), ScriptedAnswer("titled", when={"word": "title"}))


def playing(*script):
    return ScriptedModel(Case("c", (), model=script))


def send(model, path, body, method="POST"):
    request = HttpRequest("openai", method, path, [], json.dumps(body).encode())
    return b"".join(model.answer(request, None).chunks).decode()


def ask(model, text):
    return send(model, "/responses", {"instructions": text, "input": [RESULT]})


RESULT = {"type": "function_call_output", "call_id": "a", "output": "paid"}


def test_when_serves_its_request_in_any_order():
    for order in (1, -1):
        model = playing(*SCRIPT)
        for prompt, said in [("Give a title", "titled"), ("Help", "main")][::order]:
            assert said in ask(model, prompt)
        model.finish(is_whole=True)
    assert "seen" in ask(playing(ScriptedAnswer("seen", when="paid")), "Help")
    model = playing(SCRIPT[1])
    with pytest.raises(NoAnswer, match="none fits"):
        ask(model, "Help")
    with pytest.raises(NoAnswer, match="title"):
        model.finish(is_whole=True)


def test_when_is_written_back(project):
    case = {"id": "c", "input": "a", "require_text": "main", "model": as_written(SCRIPT)}
    project.setup("").write("cases/dev/cases.yaml", json.dumps([case]))
    assert load_suite(load_project(project.root)).cases[0].model == SCRIPT


@pytest.mark.slow
def test_answers_fit_the_strict_types_of_the_sdks():
    from anthropic.types import Message, MessageTokensCount, RawMessageStreamEvent
    from google.genai.types import ContentEmbedding, CountTokensResponse, GenerateContentResponse
    from openai.types import CreateEmbeddingResponse
    from openai.types.chat import ChatCompletion, ChatCompletionChunk
    from openai.types.conversations import Conversation, ConversationItemList
    from openai.types.responses import Response, ResponseStreamEvent
    from pydantic import TypeAdapter

    def fits(kind, text):
        return TypeAdapter(kind).validate_json(text)

    def check(path, body, calls, whole, event):
        answer = ScriptedAnswer("Hi", tuple(calls))
        stream = send(playing(answer), path, body | {"stream": True}) if event else ""
        for line in stream.splitlines():
            if line.startswith("data: {") and '"ping"' not in line:
                fits(event, line[6:])
        return fits(whole, send(playing(answer), path, body))

    pay = {"type": "function", "name": "pay"}
    groups = [{"type": "namespace", "name": name, "tools": [pay]} for name in "ab"]
    extra = {"type": "additional_tools", "tools": [{"type": "custom", "name": "sql"}]}
    built_in = [{"type": kind} for kind in ("shell", "local_shell", "apply_patch")]
    calls = {
        "pay": {},
        "b.pay": {},
        "sql": {"input": "select 1"},
        "shell": {"commands": ["ls"]},
        "local_shell": {"command": ["ls"]},
        "apply_patch": {"type": "delete_file", "path": "a"},
    }
    body = {"model": "m", "tools": groups + built_in, "input": [extra]}
    made = [ScriptedCall(*each) for each in calls.items()]
    output = check("/responses", body, made, Response, ResponseStreamEvent).output
    assert [(each.namespace, each.name) for each in output[1:3]] == [("a", "pay"), ("b", "pay")]
    assert (output[3].input, output[4].action.commands) == ("select 1", ["ls"])
    any_call, body = [ScriptedCall("pay", unoffered=True)], {"model": "m", "messages": []}
    check("/chat/completions", body, any_call, ChatCompletion, ChatCompletionChunk)
    check("/v1/messages", body, any_call, Message, RawMessageStreamEvent)
    check("/v1beta/models/m:generateContent", body, any_call, GenerateContentResponse, None)

    model = playing()
    texts = {"model": "m", "input": ["red shoe", "Shoe, red", "tax"], "dimensions": 64}
    vectors = fits(CreateEmbeddingResponse, send(model, "/embeddings", texts)).data
    assert vectors[0].embedding == vectors[1].embedding != vectors[2].embedding
    assert fits(MessageTokensCount, send(model, "/v1/messages/count_tokens", body)).input_tokens
    assert fits(CountTokensResponse, send(model, "/models/m:countTokens", body)).total_tokens
    one = send(model, "/models/m:embedContent", {"content": {"parts": [{"text": "a"}]}})
    assert max(ContentEmbedding(**json.loads(one)["embedding"]).values) == 1
    items = f"/conversations/{fits(Conversation, send(model, '/conversations', {})).id}/items"
    send(model, items, {"items": [{"role": "user", "content": "hi"}]})
    assert fits(ConversationItemList, send(model, items, {}, "GET")).data[0].content[0].text == "hi"
