"""Messages as LangChain, Gemini and the AI SDK store them."""

import json

import pytest

from evalkit.core.errors import AgentError
from evalkit.traces.messages import read_conversation
from tests.frameworks.table import require_packages
from tests.providers.logs import conversations

ARGS = {"sum": 5}
PAID = {"name": "pay", "args": ARGS, "status": "error", "result": "no funds"}
WANTED = [("Pay", {"text": "Sorry.", "actions": [PAID]})]
ASKS, SORRY = {"role": "user", "content": "Pay"}, {"type": "text", "text": "Sorry."}
CALL = {"toolCallId": "1", "toolName": "pay"}
OLD = CALL | {"state": "result", "args": ARGS, "result": {"error": "no funds"}}
NEW = {"toolCallId": "1", "state": "output-error", "input": ARGS, "errorText": "no funds"}


def says(**fields):
    return {"role": "assistant", **fields}


def model_messages(call, result):
    called = says(content=[CALL | {"type": "tool-call"} | call])
    answered = {"role": "tool", "content": [CALL | {"type": "tool-result"} | result]}
    return [ASKS, called, answered, says(content=[SORRY])]


@pytest.mark.parametrize(
    "messages",
    [
        [ASKS, says(parts=[{"type": "step-start"}, NEW | {"type": "tool-pay"}, SORRY])],
        [ASKS, says(parts=[NEW | CALL | {"type": "dynamic-tool"}, SORRY | {"state": "done"}])],
        model_messages({"input": ARGS}, {"output": {"type": "error-text", "value": "no funds"}}),
        model_messages({"args": ARGS}, {"result": "no funds", "isError": True}),
    ],
)
def test_the_ai_sdk(messages):
    assert read_conversation(messages, None) == WANTED


@pytest.mark.parametrize("parts", [[], [{"type": "tool-invocation", "toolInvocation": OLD}, SORRY]])
def test_tool_invocations_count_once(parts):
    messages = [ASKS, says(content="Sorry.", toolInvocations=[OLD], parts=parts)]
    failed = PAID | {"result": OLD["result"]}
    assert read_conversation(messages, None) == [("Pay", {"text": "Sorry.", "actions": [failed]})]


@pytest.mark.slow
def test_langchain_in_each_of_its_forms(tmp_path):
    require_packages("langchain-core")
    from langchain_core import load
    from langchain_core import messages as lc

    block = {"type": "tool_use", "id": "1", "name": "pay", "input": ARGS}
    messages = [
        lc.SystemMessage("Be kind."),
        lc.HumanMessage("Pay"),
        lc.AIMessage([block], tool_calls=[{"id": "1", "name": "pay", "args": ARGS}]),
        lc.ToolMessage("no funds", tool_call_id="1", status="error"),
        lc.AIMessageChunk("Sorry."),
    ]
    dumped = [message.model_dump() for message in messages]
    forms = [load.dumpd(messages), lc.messages_to_dict(messages), dumped]
    for form in [*forms, [["human", "Pay"], *dumped[2:]]]:
        for record in (form, {"values": {"messages": form}}):
            (log := tmp_path / "log.json").write_text(json.dumps(record, indent=2))
            assert conversations(log) == [WANTED]


@pytest.mark.parametrize("key", ["contents", "history"])
def test_gemini(tmp_path, key):
    answer = {"functionResponse": {"name": "pay", "response": {"error": "no funds"}}}
    parts = [{"text": "Pay"}, {"functionCall": {"name": "pay", "args": ARGS}}, answer]
    said = zip(["user", "model"] * 2, [*parts, {"text": "Sorry."}], strict=True)
    record = {key: [{"role": role, "parts": [part]} for role, part in said]}
    (log := tmp_path / "log.jsonl").write_text(json.dumps(record))
    assert conversations(log) == [WANTED]


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (says(parts=[{"type": "hologram"}]), "hologram"),
        (says(parts=[SORRY | {"state": "streaming"}]), "streaming"),
        ({"type": "ai", "content": "a", "response_metadata": {"finish_reason": "length"}}, "limit"),
        ({"type": "ai", "content": "a", "steps": ["wipe"]}, "steps"),
    ],
)
def test_what_is_not_understood_is_named(message, named):
    with pytest.raises(AgentError, match=named):
        read_conversation([ASKS, message], None)
