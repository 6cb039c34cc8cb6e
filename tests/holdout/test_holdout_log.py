"""Sealed runs can be built on, and each use of the holdout is on the record."""

import json

import pytest

AGENT = """
from pathlib import Path

def reply(text):
    with open("calls", "a") as calls:
        calls.write(text + "\\n")
    if text == "moody" and not Path("mended").exists():
        raise RuntimeError
    return text
"""
HOLDOUT = """
- {id: good, input: good, require_text: good}
- {id: bad, input: bad, require_text: other}
- {id: moody, input: moody, require_text: moody}
"""


@pytest.fixture
def held(project):
    project.setup("{id: d, input: dev, require_text: dev}", AGENT)
    project.write("cases/holdout/h.yaml", HOLDOUT)
    return project


def calls(project):
    path = project.root / "calls"
    made = sorted(path.read_text().split())
    path.write_text("")
    return made


def log(project):
    path = project.root / "reports/holdout-log.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [(entry["event"], entry["scored"]) for entry in map(json.loads, lines)]


@pytest.mark.slow
def test_a_sealed_run_is_resumed_and_its_failures_are_rerun(held):
    first = held.run("--split", "all", "--max-calls", 2, "-j", 1)
    assert (first.code, calls(held)) == (3, ["dev", "good"])
    assert "--resume --split all" in first.json["reasons"][-1]
    assert held.run("--split", "all", "--resume", "--reveal").code == 2
    held.run("--split", "all", "--resume")
    assert calls(held) == ["bad", "moody"]
    held.write("mended", "")
    resumed = held.run("--split", "all", "--resume").json
    assert (resumed["run"], calls(held)) == (first.json["run"], ["moody"])
    assert resumed["splits"]["holdout"]["passed"] == 2
    again = held.run("--split", "holdout", "--failed")
    assert (again.code, again.verdicts, calls(held)) == (1, {}, ["bad"])


def test_failed_reruns_a_sealed_case_that_passed_but_broke_an_invariant(project):
    agent = "seen = []\ndef reply(text):\n    seen.append(1)\n    return text + 'x' * len(seen)"
    cases = """
        cases: [{split: holdout, input: a, require_text: a, k: 2, min_pass: 1}]
        invariants: [{id: short, forbid_text: xx}]
    """
    first = project.setup(cases, agent).run("--split", "holdout", "-j", 1)
    assert (first.code, first.json["splits"]["holdout"]["passed"]) == (1, 1)
    assert project.run("--split", "holdout", "--failed", "-j", 1).code == 1


@pytest.mark.slow
def test_each_run_and_each_reveal_adds_one_line(held):
    assert "holdout_use" not in held.run().json
    assert (log(held), calls(held)) == ([], ["dev"])
    held.write("mended", "")
    held.run("--split", "holdout")
    held.run("--split", "all", "--reveal")
    assert "--split all and --reveal" in held.run("--resume").messages
    shown = held.cli("run", "--split", "all", "--reveal", "--resume")
    assert log(held) == [("run", True), ("reveal", True), ("reveal", False)]
    assert "scored 2 times and revealed 2 times" in shown.out

    held.write("cases/holdout/more.yaml", "{input: new, require_text: new}")
    use = held.run("--split", "holdout").json["holdout_use"]
    assert use == {"scored": 1, "revealed": 0, "earlier": 3}
    held.write("agent.py", "raise ImportError")
    assert held.run("--split", "holdout", "--reveal").code == 2
    assert len(log(held)) == 4


@pytest.mark.parametrize(("line", "says"), [("<<<<<<<", "damaged"), ('{"format": 2}', "upgrade")])
def test_an_unreadable_log_is_refused_before_anything_runs(held, line, says):
    path = held.write("reports/holdout-log.jsonl", f"\n{line}\n".encode())
    result = held.run("--split", "all")
    assert result.code == 2 and says in result.messages, result
    assert result.json["problems"][0]["line"] == 2
    assert path.read_text().split("\n") == ["", line, ""] and not (held.root / "calls").exists()


@pytest.mark.parametrize(
    ("dev", "holdout", "says"),
    [
        ((3, 3), (2, 3), "too few cases"),
        ((20, 20), (8, 20), "holdout is worse"),
        ((8, 20), (20, 20), "holdout is better"),
        ((40, 40), (40, 40), "agree"),
    ],
)
def test_the_gap_says_what_can_be_told(project, dev, holdout, says):
    cases = [
        {"id": f"{split}{n}", "split": split, "input": "ab"[n >= passed], "require_text": "a"}
        for split, (passed, total) in (("dev", dev), ("holdout", holdout))
        for n in range(total)
    ]
    gap = project.setup(json.dumps(cases)).run("--split", "all", "-j", 1).json["gap"]
    assert gap["difference"] == pytest.approx(dev[0] / dev[1] - holdout[0] / holdout[1])
    assert gap["interval"][0] < gap["difference"] < gap["interval"][1] and says in gap["says"]
    if says == "too few cases":
        assert says in " ".join(project.cli("run", "--split", "all").out.split())
