"""Proofs on an agent that is right only most of the time."""

import json
import re

import pytest

from tests.noisy_shop import NoisyShop

pytestmark = pytest.mark.slow
TOLERANT = {"k": 5, "min_pass": 2}


def test_only_a_true_probe_is_caught_and_its_witness_has_counts(project):
    shop = NoisyShop(project, 12, 0.8, keys=TOLERANT)
    result = shop.probe([("c0", {"c0": 0}), *((name, {}) for name in shop.names[:6])])
    true, *idle = result.json["probes"]
    assert (result.json["left_out"], true["outcome"], true["failed"]) == ([], "caught", ["c0"])
    assert {probe["outcome"] for probe in idle} == {"inert"}
    (witness,) = true["witnesses"]
    counts = witness["counts"]
    assert counts["failed_with"] == counts["trials_with"] >= 4 <= counts["trials_without"]
    screen = shop.cli("probe", "p0")
    assert re.search(r"p0 .* failed (\d+) of \1 with the fault, \d+ of \d+ without", screen.out)
    assert re.search(r"probes \(about \d+ calls\)", screen.err)


def test_dead_code_is_inert_though_wording_is_free_and_a_real_change_survives(project):
    mutants = NoisyShop(project, 12, 0.8, keys=TOLERANT, unused=2).cli("mutate", "--json").json
    by_line = {}
    for mutant in mutants["mutants"]:
        by_line.setdefault(mutant["line"], set()).add(mutant["outcome"])
    assert by_line[1] == {"survived"} and "caught" in by_line[3]
    assert by_line[4] == by_line[5] == {"inert"}
    assert {c["field"] for m in mutants["mutants"] for c in m["changes"] if m["line"] == 1} == {
        "state.fee"
    }


def test_a_steady_agent_costs_four_more_trials(project):
    shop = NoisyShop(project, 5, 1)
    assert shop.probe([("c0", {"c0": 0, "c1": 0})]).json["probes"][0]["failed"] == ["c0", "c1"]
    assert shop.calls == 3 * 5 + 5 + 4


def test_an_agent_that_breaks_down_after_the_control_proves_nothing(project):
    shop = NoisyShop(project, 2, 1, config="[mutation]\nmin_score = 0.5\nsample = 2")
    agent = (project.root / "agent.py").read_text()
    project.write("agent.py", agent.replace("draw() <", "draw() + (spent() > 12) <") + SPENT)
    probing = shop.probe([("c0", {})])
    assert (probing.code, probing.json["reason_codes"]) == (3, ["probes_undecided"])
    shop.draws.write_bytes(b"")
    mutation = shop.cli("mutate", "--json")
    assert (mutation.code, mutation.json["counts"]["undecided"]) == (3, 2)
    assert "mutants_undecided" in mutation.json["reason_codes"]


SPENT = "def spent():\n    return os.path.getsize(os.environ['DRAWS'])\n"


def test_a_probe_of_the_cases_check(project):
    shop = NoisyShop(project, 4, 0.85, keys=TOLERANT)
    found = shop.probe([("gate:cases", {"c0": 0}), ("gate:cases", {})]).json["probes"]
    assert [probe["outcome"] for probe in found] == ["caught", "inert"]
    assert found[0]["witnesses"][0]["counts"]["failed_with"] >= 3


@pytest.mark.parametrize(
    "claim",
    [{"expr": "seconds < 0.4"}, {"python": "checks:is_quick"}],
    ids=["the clock", "a function"],
)
def test_a_fault_that_leaves_the_reply_as_it_was_is_caught(project, claim):
    agent = "import time\ndef reply(text):\n    time.sleep(0)\n    return 'good'\n"
    project.setup(json.dumps({"id": "a", "input": "hi", **claim}), agent)
    project.write("checks.py", "def is_quick(turn):\n    return turn['seconds'] < 0.4\n")
    edit = {"file": "agent.py", "find": "sleep(0)", "replace": "sleep(0.45)"}
    project.write("probes/a.json", json.dumps({"id": "slow", "edits": [edit], "breaks": ["a"]}))
    assert project.cli("probe", "slow", "--json").json["probes"][0]["outcome"] == "caught"


def test_a_function_sees_the_files_that_the_faulty_agent_wrote(project):
    agent = "def reply(text):\n    open('ledger', 'w').write('paid')\n    return 'good'\n"
    project.setup("{id: a, input: hi, python: 'checks:is_paid'}", agent).write("ledger", "paid")
    project.write("checks.py", "def is_paid(turn):\n    return open('ledger').read() == 'paid'\n")
    edit = {"file": "agent.py", "find": "paid", "replace": "lost"}
    project.write("probes/a.json", json.dumps({"id": "lost", "edits": [edit], "breaks": ["a"]}))
    assert project.cli("probe", "lost", "--json").json["probes"][0]["outcome"] == "caught"


def test_a_case_that_mostly_fails_is_left_out_unless_min_pass_allows_that(project):
    lenient = {"id": "lenient", "input": "c0", "require_text": "done", "k": 5, "min_pass": 1}
    shop = NoisyShop(project, 1, 0.35, seed=1)
    project.write("cases/dev/more.json", json.dumps(lenient))
    result = shop.probe([("c0", {"c0": 0})])
    assert [each["case"] for each in result.json["left_out"]] == ["c0"]
    assert result.json["probes"][0]["outcome"] == "control_red"
