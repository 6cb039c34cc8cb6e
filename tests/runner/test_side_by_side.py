"""`run` on two adapters, `compare` and `show`."""

import pytest

pytestmark = pytest.mark.slow
AGENT = """
def old(text):
    paid = {"name": "refund", "args": {"amount": 5}, "status": "ok", "result": "R-77"}
    return {"text": "Refunded." if text == "refund" else "Hello.", "actions": [paid]}
def new(text):
    return {"text": "No way." if text == "refund" else "Hello.", "actions": []}
"""
ADAPTERS = "".join(
    f'[adapters.{n}]\ntype = "python"\ntarget = "agent:{n}"\n' for n in ("old", "new")
)
CASES = """
- {id: greets, input: hi, require_text: hello}
- id: refunds
  turns:
    - {input: hi, require_text: hello}
    - {input: refund, require_text: refunded}
"""
BOTH = ("--adapter", "old", "--adapter", "new")


@pytest.fixture
def shop(project):
    return project.setup(CASES, AGENT, adapter=ADAPTERS)


def test_two_adapters_are_run_and_both_replies_shown(shop):
    result = shop.run(*BOTH)
    assert (result.code, [(r["adapter"], r["ok"]) for r in result.json["runs"]]) == (
        1,
        [("old", True), ("new", False)],
    )
    (difference,) = result.json["comparisons"][0]["differences"]
    assert [(s["input"], s["reply"]) for s in difference["sides"]] == [
        ("refund", "Refunded."),
        ("refund", "No way."),
    ]
    screen = shop.cli("compare", *(run["run"] for run in result.json["runs"])).out
    assert "pass: Refunded." in screen and "fail: No way." in screen and "3 calls" in screen


def test_they_share_one_limit_and_a_wrong_name_costs_nothing(shop):
    result = shop.run(*BOTH, "--max-calls", 4, "-j", 1)
    assert (result.code, [run["usage"]["calls"] for run in result.json["runs"]]) == (3, [3, 1])
    assert shop.run("--adapter", "old", "--adapter", "nwe").code == 2
    assert len([*shop.root.glob("reports/runs/*")]) == 2


def test_show_prints_a_passing_conversation_from_the_newest_run_that_has_it(shop):
    shop.run("--adapter", "old")
    shop.run("--adapter", "new", "greets")
    result = shop.cli("show", "refunds")
    assert result.code == 0 and '"R-77"' in result.out and result.out.count("✓") == 2
    assert '"refunds"' in shop.cli("show", "refnuds").err
    assert shop.cli("show", "refunds", "--trial", 2).code == 2
    shop.write("cases/dev/cases.yaml", CASES + "  split: holdout\n")
    assert shop.cli("show", "refunds").code == 2
