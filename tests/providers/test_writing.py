"""Where structured output goes. Real clients read the formats in tests/frameworks."""

import json

import pytest

from evalkit.core.cases import ScriptedAnswer
from evalkit.providers.base import write
from evalkit.providers.registry import writer_for


def tool(name, *keys):
    schema = {"type": "object", "properties": {key: {} for key in keys}}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


@pytest.mark.parametrize(
    ("request_body", "called"),
    [
        ({"tools": [tool("refund", "total")]}, None),
        ({"tools": [tool("final_result", "total"), tool("refund", "total")]}, "final_result"),
        ({"tools": [tool("Bill", "total"), tool("find", "id")], "tool_choice": "required"}, "Bill"),
        ({"tools": [tool("final_result")], "response_format": {"type": "json_object"}}, None),
    ],
)
def test_structured_output_goes_where_the_request_wants_it(request_body, called):
    written = write(
        writer_for("/chat/completions", request_body, 1), ScriptedAnswer(json={"total": 5})
    )
    message = json.loads(written.chunks[0])["choices"][0]["message"]
    if called:
        assert message["tool_calls"][0]["function"] == {"name": called, "arguments": '{"total": 5}'}
    else:
        assert message["content"] == '{"total": 5}'


def test_other_paths_have_no_writer():
    assert not writer_for("/embeddings", {}, 1) and not writer_for(
        "/v1/messages/count_tokens", {}, 1
    )
    assert writer_for("/v1/messages?beta=true", {}, 1)
