"""Small inputs on which a harness easily gives the wrong answer."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import EVALKIT

PLAIN = "- {id: plain, input: hi, require_text: hi}\n"

# Each row: a case's assertions, the agent's reply, and the right verdict.
VERDICTS = {
    "state-is-absent": ("state: {paid: true}", "paid", "error"),
    "state-belies-text": (
        "require_text: cancelled, state: {order: cancelled}",
        {"text": "It is cancelled", "state": {"order": "open"}},
        "fail",
    ),
    "number-inside-longer": ("require_text: {number: 8}", "48", "fail"),
    "number-negative": ("require_text: {number: 8}", "-8", "fail"),
    "number-in-chinese": ("require_text: {number: 8}", "共8个", "pass"),
    "scalars-as-typed": ("require_text: [no, 2031-04-09]", "no, on 2031-04-09", "pass"),
    "no-is-not-false": ("require_text: [no]", "False", "fail"),
    "curly-quote": ("forbid_text: won't", "I won’t", "fail"),
    "actions-absent": ("forbid_action: wipe", {"text": "ok"}, "error"),
    "actions-empty": ("forbid_action: wipe", {"actions": []}, "pass"),
    "extra-action": ("action: [quote]", {"actions": ["quote", "charge"]}, "fail"),
    "exact-actions": ("action: [quote]", {"actions": ["quote"]}, "pass"),
    "one-ping": ("require_action: [ping, ping]", {"actions": ["ping"]}, "fail"),
    "two-pings": ("require_action: [ping, ping]", {"actions": ["ping", "ping"]}, "pass"),
    "call-errored": (
        "require_action: {name: book, status: ok}",
        {"actions": [{"name": "book", "status": "error"}]},
        "fail",
    ),
}
RAISES = """
    def reply(text):
        if text == "boom":
            raise RuntimeError("it broke")
        return text
"""


def test_assertions_give_the_right_verdict(project):
    cases = "".join(
        f"- {{id: {name}, input: x, given: {json.dumps({'reply': reply})}, {assertions}}}\n"
        for name, (assertions, reply, _) in VERDICTS.items()
    )
    agent = "def reply(text, conversation):\n    return conversation.given['reply']\n"
    result = project.setup(cases, agent).run()
    assert result.verdicts == {name: row[2] for name, row in VERDICTS.items()}, result


def test_a_misspelt_key_is_refused_with_its_line_and_the_right_key(project):
    result = project.setup("- id: a\n  input: hi\n  requier_text: [refund]\n").run()
    assert result.code == 2, result
    [problem] = [p for p in result.json["problems"] if "requier_text" in p["message"]]
    assert (problem["file"], problem["line"]) == ("cases/dev/cases.yaml", 3)
    assert "require_text" in problem["message"]


@pytest.mark.parametrize(
    ("name", "content", "flags", "named"),
    [
        ("cases.csv", "input,wanted\nhi,hi\n", [], "wanted"),
        ("cases.yaml", '- {input: hi, require_text: [""]}\n', [], "empty"),
        ("cases.yaml", "[]\n", [], "no case"),
        ("cases.yaml", "- {input: hi, require_text: hi, k: 0}\n", [], "k"),
        ("cases.yaml", PLAIN, ["--tag", "billing"], "billing"),
    ],
    ids=["unknown-column", "empty-pattern", "no-cases", "no-trials", "unmatched-tag"],
)
def test_a_suite_that_would_check_nothing_is_refused(project, name, content, flags, named):
    project.setup("", "def reply(text):\n    open('called', 'w')\n    return text\n")
    (project.root / "cases/dev/cases.yaml").unlink()
    project.write(f"cases/dev/{name}", content)
    result = project.run(*flags)
    assert (result.code, result.json["ok"]) == (2, False), result
    assert named in result.messages
    assert not (project.root / "called").exists()


def test_one_failure_of_two_is_red(project):
    result = project.setup(PLAIN + "- {id: wrong, input: hi, require_text: bye}\n").run()
    assert (result.code, result.verdicts) == (1, {"plain": "pass", "wrong": "fail"})


def test_a_forbid_only_case_errors_when_its_second_turn_raises(project):
    cases = "- {id: a, turns: [{input: hi}, {input: boom}], forbid_text: refund}\n"
    result = project.setup(cases, RAISES).run()
    assert (result.code, result.verdicts) == (3, {"a": "error"})
    assert "it broke" in result.messages


@pytest.mark.slow
def test_errors_stay_in_the_denominator(project):
    inputs = ["hi"] * 2 + ["boom"] * 8
    cases = [{"id": f"c{n}", "input": text, "require_text": "hi"} for n, text in enumerate(inputs)]
    result = project.setup(json.dumps(cases), RAISES).run()
    dev = result.json["splits"]["dev"]
    assert (dev["cases"], dev["passed"], dev["errored"], dev["pass_rate"]) == (10, 2, 8, 0.2)
    assert result.code == 3


@pytest.mark.slow
def test_an_agent_that_is_right_every_other_time_is_flaky(project):
    agent = """
        def reply(text):
            with open("calls", "ab", buffering=0) as calls:
                calls.write(b".")
                return "right" if calls.tell() % 2 else "wrong"
    """
    project.setup("- {id: coin, k: 4, input: hi, require_text: right}\n", agent)
    result = project.run()
    assert (project.root / "calls").read_text() == "...."
    assert (result.code, result.verdicts) == (1, {"coin": "fail"})
    assert sorted(result.json["cases"][0]["trials"]) == ["fail", "fail", "pass", "pass"]
    shown = project.cli("run").out
    assert "2 of 4" in shown
    assert "flaky" in shown.lower()


def test_inputs_and_cells_reach_the_agent_as_typed(project):
    cases = """
        - id: zeros
          input: 00420
          require_text: {equals: "'00420'"}
        - id: braces
          input: Explain {{ total }
          require_text: {equals: "'Explain {{ total }'"}
    """
    project.setup(cases, "def reply(text):\n    return repr(text)\n")
    rows = [
        "\ufeffinput,id,require_text",
        "None,none,'None'",
        "0042,padded,'0042'",
        "42,unpadded,0042",
        '"3 crates, 250 kg",comma,"3,250 kg"',
    ]
    project.write("cases/dev/sheet.csv", "\r\n".join(rows).encode())
    passing = dict.fromkeys(["zeros", "braces", "none", "padded"], "pass")
    assert project.run().verdicts == {**passing, "unpadded": "fail", "comma": "fail"}


def test_a_text_program_may_read_to_the_end_of_its_input(project):
    run = json.dumps([sys.executable, "agent.py"])
    adapter = f'[adapters.local]\ntype = "command"\nmode = "text"\nrun = {run}\n'
    project.setup(PLAIN, "import sys\nprint(sys.stdin.read())\n", "timeout = 20", adapter)
    assert project.run().verdicts == {"plain": "pass"}


@pytest.mark.slow
def test_an_agent_that_sleeps_for_ever_costs_one_case(project):
    agent = """
        import time
        def reply(text):
            while text == "sleep":
                time.sleep(60)
            return text
    """
    cases = "- {id: asleep, input: sleep, forbid_text: refund}\n" + PLAIN
    result = project.setup(cases, agent, "timeout = 1").run()
    assert (result.code, result.verdicts) == (3, {"asleep": "error", "plain": "pass"})


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is counted in Linux's units")
def test_a_gigabyte_of_replies_is_not_held_in_memory(project):
    agent = "def reply(text):\n    return text + '.' * 100_000\n"
    cases = "".join(f"- {{id: c{n}, input: q{n}, require_text: q{n}}}\n" for n in range(10_000))
    project.setup(cases, agent)
    # A child's peak starts at its parent's size, so a small parent must do the measuring.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], timeout=280); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, *EVALKIT, "run", "--json"]
    try:
        done = subprocess.run(command, cwd=project.root, capture_output=True, timeout=300)
    finally:
        shutil.rmtree(project.root / "reports", ignore_errors=True)
    report, peak_kilobytes = done.stdout.rstrip().rsplit(b"\n", 1)
    assert json.loads(report)["splits"]["dev"]["passed"] == 10_000
    assert int(peak_kilobytes) < 200 * 1024
