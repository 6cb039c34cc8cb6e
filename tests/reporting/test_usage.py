"""Calls, tokens and latency."""

import re

import pytest

AGENT = """
import time

def reply(text):
    time.sleep(0.3 * (text == "slow"))
    usage = {
        "slow": {"total_tokens": 1000, "input_tokens": 900},
        "openai": {"prompt_tokens": 20, "completion_tokens": 3},
        "anthropic": {"input_tokens": 100, "output_tokens": 11},
        "odd": {"tokens": "many"},
    }
    return {"text": text, "usage": usage[text]}
"""
CASES = """
- {id: slow, input: slow, require_text: slow}
- {id: two, k: 2, turns: [{input: openai}, {input: anthropic}], require_text: openai}
- {id: odd, input: odd, require_text: odd}
- {id: crash, input: crash, require_text: crash}
"""


@pytest.mark.slow
def test_the_summary_and_the_json_agree_with_a_count(project):
    usage = project.setup(CASES, AGENT).run().json["usage"]
    assert (usage["calls"], usage["tokens"], usage["cache_hits"]) == (7, 1268, 0)
    assert 0 < usage["latency_median"] < usage["latency_p95"]
    assert usage["latency_p95"] >= 0.2
    line = (
        r"7 calls, 1,268 tokens; latency of a turn: median [\d.]+ m?s, 95th percentile [\d.]+ m?s"
    )
    assert re.search(line, project.cli("run").out)


def test_a_recording_costs_nothing(project):
    project.write("log.jsonl", '{"case": "a", "text": "hi", "usage": {"tokens": 5}}')
    adapter = '[adapters.log]\ntype = "replay"\npath = "log.jsonl"'
    result = project.setup("- {id: a, require_text: hi}", adapter=adapter).run()
    assert (result.code, result.json["usage"]["calls"], result.json["usage"]["tokens"]) == (0, 0, 0)
