"""What a run costs, and `--max-cost`."""

import pytest

import evalkit
from evalkit.providers.prices import Meter, bill_for
from tests.model_servers import ModelServer
from tests.support import PYTHON_ADAPTER

CASES = "".join(f"- {{id: c{n}, input: hi, require_text: PASS}}\n" for n in range(5))
EACH = (7 * 2.5 + 3 * 10) / 1e6  # the scripted server's tokens, at gpt-4o's prices


@pytest.fixture
def server():
    with ModelServer(lambda request: "PASS") as running:
        yield running


@pytest.mark.parametrize(
    ("model", "usage", "per_million"),
    [
        (
            "gpt-4o-2024-08-06",
            {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80}},
            20 * 2.5 + 80 * 1.25,
        ),
        (
            "claude-sonnet-4-5",
            {"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100},
            3 + 10 * 0.3 + 100 * 3.75,
        ),
        ("gemini-2.5-flash", {"promptTokenCount": 10, "thoughtsTokenCount": 10}, 3 + 25),
        ("text-embedding-3-small", {"prompt_tokens": 100}, 2),
        ("gpt-4o", {"prompt_tokens": 2, "completion_tokens": 1, "total_tokens": 12}, 5 + 100),
        ("gpt-5", {"input_tokens": 8, "output_tokens": 1, "service_tier": "priority"}, 20 + 20),
        ("gpt-5", {"input_tokens": 8, "output_tokens": 1, "service_tier": "new"}, 10 + 10),
        (
            "claude-sonnet-4-5",
            {"input_tokens": 1, "iterations": [{"type": "compaction", "output_tokens": 10}]},
            3 + 150,
        ),
        (
            "gpt-image-1",
            {"input_tokens": 3, "input_tokens_details": {"text_tokens": 1, "image_tokens": 2}},
            5 + 20,
        ),
    ],
)
def test_each_kind_of_token_has_its_price(model, usage, per_million):
    meter = Meter()
    meter.add({"model": model, "usage": usage})
    bill = bill_for(meter.model, meter.usage, is_replayed=False)
    assert (bill.cost, bill.unpriced) == (pytest.approx(per_million / 1e6), "")


def test_what_is_unknown_is_not_free_but_a_replay_is():
    usage, groq = {"input_tokens": 5}, "https://api.groq.com/openai/v1"
    assert "no usage" in bill_for("gpt-4o", {}, is_replayed=False).unpriced
    assert "no price" in bill_for("openai/gpt-oss-120b", usage, is_replayed=False).unpriced
    assert bill_for("openai/gpt-oss-120b", usage, groq, is_replayed=False).cost > 0
    replayed = bill_for("gpt-4o", usage, is_replayed=True)
    assert (replayed.replayed, replayed.tokens, replayed.cost) == (1, 5, 0)


@pytest.mark.slow
def test_a_run_stops_at_its_limit_and_is_stored_with_its_cost(project, server):
    project.setup(CASES, adapter=server.adapter().replace("scripted", "gpt-4o"))
    stopped = project.cli("run", "-j", 1, "--max-cost", "$0.0001")
    assert (stopped.code, len(server.requests)) == (3, 3), stopped
    assert "stopped by --max-cost" in stopped.out and "30 tokens, $0.00014;" in stopped.out
    assert evalkit.load(project=project.root).usage["cost"] == pytest.approx(3 * EACH)


@pytest.mark.slow
def test_a_judge_with_no_price_is_no_way_round_the_limit(project, server):
    cases = CASES.replace("require_text: PASS", "judge: It greets.")
    adapters = PYTHON_ADAPTER + server.adapter(name="grader")
    project.setup(cases, "def reply(text): return text", 'judge = "grader"', adapters)
    stopped = project.cli("run", "-j", 1, "--max-cost", 5)
    assert (stopped.code, len(server.requests)) == (3, 1), stopped
    assert "cannot be kept: no price is known for scripted" in stopped.out
    assert evalkit.load(project=project.root).usage["cost"] is None


@pytest.mark.slow
def test_a_limit_on_what_is_not_seen_is_refused(project):
    project.setup(CASES)
    for limit, words in ((1, "would be no limit"), (float("nan"), "US dollars")):
        with pytest.raises(evalkit.Refused, match=words):
            evalkit.run(project=project.root, max_cost=limit)
