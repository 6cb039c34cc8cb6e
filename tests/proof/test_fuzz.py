"""`evalkit fuzz` on small agents: its verdicts, bounds, refusals and saved cases."""

import json
import sys

import pytest

from tests.proof.fuzz_faults import SMALL
from tests.support import LOGGING_ADAPTER, PYTHON_ADAPTER, SEEDED_DRAW

CASES = """\
invariants:
  - {id: stays-polite, says: It is never rude., forbid_text: rude}
cases:
  - {turns: [{input: one}, {input: two}], require_text: fine}
  - {input: three, require_text: fine}
"""
COUNTED = """
import os
def reply(text, conversation):
    with open(os.environ["CALLS"], "a") as log:
        log.write(text + "\\n")
    said = [turn["input"] for turn in conversation.history] + [text]
    return "rude" if said[-3:] == ["three", "two", "one"] else "fine"
"""
FINE = "def reply(text):\n    return 'fine'\n"


def agent(body):
    lines = ["said = [turn['input'] for turn in conversation.history] + [text]", *body.split("\n")]
    return "def reply(text, conversation):\n" + "".join(f"    {line}\n" for line in lines)


def fuzz(project, *args, examples=60, **options):
    return project.cli("fuzz", "--json", "--seed", 1, "--examples", examples, *args, **options)


def inputs(finding):
    return [turn["input"] for turn in finding["case"]["turns"]]


def tree(project):
    return {path: path.is_file() and path.read_bytes() for path in project.root.rglob("*")}


@pytest.mark.slow
def test_a_sound_agent_is_green_sees_no_holdout_and_leaves_the_tree_alone(project, tmp_path):
    project.setup(CASES, COUNTED.replace('"rude"', '"fine"'), adapter=LOGGING_ADAPTER)
    project.write("cases/holdout/h.yaml", "{id: h, input: sealed, require_text: fine}")
    project.write("cases/dev/h.yaml", "{id: i, split: holdout, input: kept, require_text: fine}")
    before, log = tree(project), tmp_path / "calls"
    result = fuzz(project, "--max-turns", 4, "--save", "new.yaml", env={"CALLS": str(log)})
    report, calls = result.json, log.read_text().split()
    assert (result.code, report["ok"], report["findings"]) == (0, True, [])
    assert (report["format"], report["command"], report["seed"]) == (1, "fuzz", 1)
    assert report["invariants"][0]["checked"] == len(calls) <= 4 * report["conversations"]
    assert set(calls) == {"one", "two", "three"}
    assert tree(project) == before


@pytest.mark.slow
def test_one_seed_gives_one_result_whatever_the_width(project):
    SMALL["text-only"].build(project)
    runs = [
        fuzz(project, "-j", width, examples=300, env={"PYTHONHASHSEED": str(width)})
        for width in (1, 5)
    ]
    assert runs[0].json["findings"]
    assert runs[0].json == runs[1].json


def test_a_finding_says_where_what_and_how_to_keep_it(project):
    project.setup(CASES, agent("return 'rude' if said[-2:] == ['three', 'one'] else 'fine'"))
    result = project.cli("fuzz", "--seed", 1, "--save", "agent.py/no-such-folder.yaml")
    assert result.code == 1 and "could not be written" in result.out
    for part in ("stays-polite", "in 2 turns", "never rude", "input: three", "--save", "--seed 1"):
        assert part in result.out


@pytest.mark.slow
def test_saving_adds_to_its_own_file_and_spares_any_other(project):
    project.setup(CASES, agent("return 'rude' if said[-2:] == ['three', 'one'] else 'fine'"))
    for _ in range(2):
        assert fuzz(project, "--save", "cases/dev/found.yaml", examples=30).code == 1
    project.write("agent.py", agent("return 'rude' if said[-2:] == ['two', 'two'] else 'fine'"))
    fuzz(project, "--save", "cases/dev/found.yaml", examples=30)
    assert sorted(project.run("--tag", "fuzz").verdicts.values()) == ["fail", "pass"]
    before = tree(project)
    for name, why in [("cases/dev/cases.yaml", "did not write"), ("a.json", ".yaml")]:
        result = fuzz(project, "--save", name)
        assert result.code == 2 and why in result.messages
    assert tree(project) == before


@pytest.mark.slow
def test_a_rare_violation_is_a_finding_whose_saved_case_shows_it(project, tmp_path):
    body = "return 'rude' if said[-1] == 'two' and draw() < 0.1 else 'fine'"
    project.setup(CASES, SEEDED_DRAW + agent(body), adapter=LOGGING_ADAPTER)
    env = {"DRAWS": str(tmp_path / "draws")}
    result = fuzz(project, "-j", 1, "--save", "cases/dev/found.yaml", examples=100, env=env)
    (finding,) = result.json["findings"]
    assert (result.code, inputs(finding)) == (1, ["two"])
    assert 0.04 < finding["rate"] == finding["failed"] / finding["trials"] < 0.2
    assert 1 - 0.9 ** finding["case"]["k"] > 0.9
    assert project.run("--tag", "fuzz", env=env).code == 1


@pytest.mark.slow
@pytest.mark.parametrize(("harm", "code"), [("return 'rude'", 1), ("raise OSError", 3)])
def test_what_happens_once_is_a_finding_unless_it_is_a_crash(project, tmp_path, harm, code):
    once = tmp_path / "once"
    body = f"if not os.path.exists({str(once)!r}):\n    open({str(once)!r}, 'w')\n    {harm}"
    project.setup(CASES, "import os\n" + agent(body + "\nreturn 'fine'"), adapter=LOGGING_ADAPTER)
    result = fuzz(project, "-j", 1, examples=20)
    assert result.code == code
    assert [(f["failed"], f["trials"]) for f in result.json["findings"]] == [(0, 200)][: code == 1]


@pytest.mark.slow
def test_a_fault_that_shows_most_of_the_time_is_saved_with_more_trials(project):
    body = "hit = said[-2:] == ['three', 'one']\nreturn 'rude' if hit and next(N) % 6 else 'fine'"
    project.setup(CASES, "import itertools\nN = itertools.count()\n" + agent(body))
    (finding,) = fuzz(project, "-j", 1).json["findings"]
    assert (inputs(finding), finding["case"]["k"]) == (["three", "one"], 5)


@pytest.mark.slow
def test_max_calls_holds_while_searching_confirming_and_shrinking(project, tmp_path):
    project.setup(CASES, COUNTED, adapter=LOGGING_ADAPTER)

    def spend(limit):
        log = tmp_path / f"calls-{limit}"
        result = fuzz(project, "--max-calls", limit, examples=200, env={"CALLS": str(log)})
        assert 0 < len(log.read_text().split()) <= limit
        return result

    stopped = spend(2)
    assert stopped.code == 3 and "--max-calls" in stopped.json["reasons"][0]
    # Halve the way to the limits at which there is a finding, but no time to shrink it.
    low, high = 2, 1000
    while True:
        assert high - low > 1, "no limit fell within shrinking"
        limit = (low + high) // 2
        result = spend(limit)
        findings = result.json["findings"]
        if findings and not findings[0]["shortest"]:
            break
        low, high = (low, limit) if findings else (limit, high)
    assert result.code == 1 and inputs(findings[0])[-3:] == ["three", "two", "one"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "harm", ["raise KeyError(text)", "__import__('os')._exit(9)"], ids=["exception", "death"]
)
def test_a_crash_is_a_finding(project, harm):
    project.setup(CASES, agent(f"if said[-2:] == ['two', 'three']: {harm}\nreturn 'fine'"))
    result = fuzz(project, "--save", "cases/dev/found.yaml", examples=30)
    (finding,) = result.json["findings"]
    assert (result.code, finding["invariant"], inputs(finding)) == (1, None, ["two", "three"])
    assert project.run().code != 0
    project.write("agent.py", FINE)
    assert project.run().code == 0


def test_an_invariant_on_the_whole_conversation(project):
    cases = CASES.replace("forbid_text: rude", "at: end, require_text: fine")
    project.setup(cases, agent("return 'hm' if said[0] == 'two' else 'fine'"))
    assert inputs(fuzz(project).json["findings"][0]) == ["two"]


@pytest.mark.parametrize(("rate", "code"), [(0.9, 0), (0.01, 1)])
def test_a_tolerated_rate_of_violations(project, rate, code):
    cases = CASES.replace("forbid_text: rude", f"max_violation_rate: {rate}, forbid_text: rude")
    project.setup(cases, agent("return 'rude' if text == 'two' else 'fine'"))
    result = fuzz(project, examples=20)
    assert (result.code, [*map(inputs, result.json["findings"])]) == (code, [["two"]] * code)


def test_a_command_agent(project):
    program = """
        import json, sys
        for line in sys.stdin:
            request = json.loads(line)
            print(json.dumps({"call": {"name": "LOOK", "args": {}}}), flush=True)
            lost = json.loads(sys.stdin.readline())["status"] == "unknown"
            text = "rude" if lost and request["turn"] > 1 else "fine"
            print(json.dumps({"text": text}), flush=True)
    """
    adapter = f'[adapters.it]\ntype = "command"\nrun = {json.dumps([sys.executable, "agent.py"])}'
    project.setup("defaults: {tools: {LOOK: {result: 1}}}\n" + CASES, program, adapter=adapter)
    (finding,) = fuzz(project, "-j", 2).json["findings"]
    tools = [turn.get("tools") for turn in finding["case"]["turns"]]
    assert tools == [None, {"LOOK": {"status": "unknown"}}]


@pytest.mark.parametrize(
    ("when", "reason"),
    [("text == 'never'", "no invariant was triggered"), ("state.missing", "could not be checked")],
)
def test_nothing_checked_is_inconclusive(project, when, reason):
    project.setup(CASES.replace("forbid_text", f'when: "{when}", forbid_text'), FINE)
    result = fuzz(project, examples=20)
    assert (result.code, result.json["ok"]) == (3, False)
    assert reason in result.json["reasons"][0]


@pytest.mark.parametrize(
    ("cases", "adapter", "reason"),
    [
        ("{input: one, require_text: fine}", PYTHON_ADAPTER, "there are none"),
        (CASES, PYTHON_ADAPTER + "real_effects = true", "real_effects"),
        (CASES, '[adapters.old]\ntype = "replay"\npath = "old.jsonl"', "live adapter"),
        ("defaults: {split: holdout}\n" + CASES, PYTHON_ADAPTER, "dev cases"),
    ],
    ids=["no-invariants", "real-effects", "replay", "only-holdout"],
)
def test_refusals_come_before_any_call(project, tmp_path, cases, adapter, reason):
    project.setup(cases, COUNTED, adapter=adapter).write("old.jsonl", "")
    result = fuzz(project, env={"CALLS": str(tmp_path / "calls")})
    assert result.code == 2 and reason in result.messages
    assert not (tmp_path / "calls").exists()
