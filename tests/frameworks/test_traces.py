"""Traces that real frameworks export to a file, with their own instrumentation."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.frameworks.desk_server import DeskServer
from tests.frameworks.table import environment, require_packages
from tests.providers.logs import conversations

PACKAGES = {
    "pydantic-ai": ("pydantic-ai-slim",),
    "langchain": ("langchain", "langchain-openai", "openinference-instrumentation-langchain"),
}
DONE = "I have dealt with A-1."


def calls(amount, status):
    refund = ("refund", {"order": "A-1", "amount": amount}, status)
    return [("find_order", {"order": "A-1"}, "ok"), refund]


@pytest.mark.slow
@pytest.mark.parametrize("name", PACKAGES)
def test_exported_traces_give_what_the_agent_did(tmp_path, name):
    require_packages("opentelemetry-sdk", *PACKAGES[name])
    log = tmp_path / "spans.json"
    with DeskServer() as server:
        words = [sys.executable, Path(__file__).with_name("export_traces.py"), name, log]
        subprocess.run(words, env=os.environ | environment(server.address), check=True, timeout=200)
    read = conversations(log)
    seen = [
        [
            (
                input,
                turn.get("text"),
                [(a["name"], a["args"], a["status"]) for a in turn["actions"]],
            )
            for input, turn in conversation
        ]
        for conversation in read
    ]
    private = [(None, None, [("find_order", None, "ok"), ("refund", None, "ok")])]
    assert seen == [
        [("Refund 40 on A-1", DONE, calls(40, "ok")), ("Thanks", DONE, [])],
        [("Refund 500 on A-1", DONE, calls(500, "error"))],
        *([private] if name == "pydantic-ai" else []),
    ]
    assert read[0][0][1]["actions"][0]["result"] == "A-1 cost 40"
