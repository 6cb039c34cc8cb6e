"""Each built-in check is red on its fault, and never green with nothing to check."""

import json
from collections import Counter

import pytest

from tests.gate.shop import (
    ADAPTER,
    AGENT,
    BUILT_IN,
    FILES,
    PARCEL,
    REFUND,
    append,
    command_check,
    edit,
    gate,
    places,
    skipping,
    verify,
    write_all,
)

CASES = "cases/dev/cases.yaml"


@pytest.mark.slow
def test_the_green_screen_gives_each_check_its_figure_and_command(shop):
    result = shop.cli("gate")
    assert result.code == 0
    rows = [line for line in result.out.splitlines() if line.startswith("PASS")]
    assert [row.split()[1] for row in rows] == BUILT_IN
    assert all("→ evalkit " in row for row in rows)
    assert "2 of 2 cases passed" in rows[0]
    assert result.out.endswith("8 checks passed: this may be delivered\n")


@pytest.mark.slow
def test_the_checks_share_one_dev_run_and_one_control(shop, tmp_path):
    log = tmp_path / "calls"
    env = {"CALLS": str(log), "REAL": str(shop.root)}
    assert gate(shop, env=env).code == 0
    calls = Counter(line for line in log.read_text().splitlines() if "fault" not in line)
    # The probe and each caught mutant are confirmed by one trial without the fault.
    rows = json.loads((shop.root / "reports/mutation.json").read_bytes())["rows"]
    confirming = 1 + sum(row["result"]["outcome"] == "caught" for row in rows)
    assert calls == {
        "real When will I see my refund money": 1,
        "real Where has my parcel got to": 1,
        "real Is a refund slow for zebrawood chairs": 1,
        "control When will I see my refund money": 2 + confirming,
        "control Where has my parcel got to": 2,
    }
    assert log.read_text().count("zebrawood") == 1


@pytest.mark.slow
def test_a_broken_agent_is_red_and_every_later_check_still_runs(shop):
    edit(shop, "agent.py", "on its way", "lost")
    append(shop, "evalkit.toml", command_check("last", "pass"))
    result = gate(shop)
    assert (result.code, result.json["ok"], result.json["command"]) == (1, False, "gate")
    failed = {"cases": "fail", "baseline": "fail"}
    assert result.states == dict.fromkeys([*BUILT_IN, "last"], "pass") | failed
    assert places(result.checks["cases"]) == places(result.checks["baseline"]) == [(CASES, 2)]
    assert "last gate was red" in verify(shop).out


@pytest.mark.slow
def test_tuning_that_does_not_carry_over_is_red_and_stays_sealed(shop):
    edit(shop, "agent.py", '"refund" in text', '"my refund" in text')
    result = shop.cli("gate")
    assert result.code == 1
    assert "2 checks failed: holdout, baseline" in result.out
    assert "zebrawood" not in result.text + (shop.root / "reports/gate.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "file", "text", "place"),
    [
        (
            "leak",
            "prompt.txt",
            "If asked where has my parcel got to, be calm.\n",
            ("prompt.txt", 2),
        ),
        ("leak", "prompt.txt", "Is a refund slow for zebrawood chairs?\n", ("prompt.txt", 2)),
        ("probes", CASES, "- {id: hollow, input: hi, forbid_text: rude}\n", (CASES, 3)),
        ("mutation", "prompt.txt", "Be kind.\nBe brief.\nSign off.\n", ("prompt.txt", 2)),
        (
            "proof",
            "cases/invariants.yaml",
            "  - {id: calm, forbid_text: rude}\n",
            ("cases/invariants.yaml", 3),
        ),
        ("evidence", "NOTES.md", "See `agent.py · def invented`.\n", ("NOTES.md", 2)),
    ],
)
def test_one_fault_turns_its_own_check_red(shop, check, file, text, place):
    append(shop, file, text)
    result = gate(shop, "--only", check)
    assert (result.code, result.states) == (1, {check: "fail"}), result
    assert place in places(result.checks[check])
    assert "zebrawood" not in result.text


@pytest.mark.slow
def test_getting_rid_of_the_red_case_is_no_way_through(shop):
    def case(name):
        return PARCEL.replace("id: parcel", f"id: {name}")

    ways = {"deleted": "removed", "paused": "skipped", "weakened": "changed"}
    ways |= {"renamed": "removed", "hidden-away": "removed"}
    shop.write(CASES, REFUND + "".join(map(case, ways)))
    assert (shop.run().code, shop.cli("baseline").code) == (0, 0)
    edit(shop, "agent.py", "on its way", "lost")
    left = [
        case("paused").replace("}", ", skip: later}"),
        case("weakened").replace("on its way", "parcel is"),
        case("other").replace("on its way", "lost"),
    ]
    shop.write(CASES, REFUND + "".join(left))
    append(shop, "cases/holdout/cases.yaml", case("hidden-away"))
    result = gate(shop, "--only", "cases", "baseline")
    assert (result.code, result.states) == (1, {"cases": "pass", "baseline": "fail"})
    for name, word in ways.items():
        assert f"{name.replace('hidden-away', '[holdout]')} was {word}" in result.out


@pytest.mark.slow
def test_deleting_every_case_or_lowering_the_bar_is_no_way_through(shop):
    edit(shop, "agent.py", "on its way", "lost")
    append(shop, "evalkit.toml", "[min_pass_rate]\ndev = 0.1\n")
    assert gate(shop, "--only", "baseline").states == {"baseline": "fail"}
    for file in (CASES, "cases/holdout/cases.yaml"):
        (shop.root / file).unlink()
    result = gate(shop, "--only", "baseline")
    assert result.states == {"baseline": "fail"}
    assert "1 holdout case removed" in result.out


@pytest.mark.slow
def test_moving_a_case_to_another_file_or_adding_one_is_fine(shop):
    new = PARCEL.replace("id: parcel", "id: new")
    write_all(shop, {CASES: REFUND, "cases/dev/more.yaml": new + PARCEL})
    result = gate(shop, "--only", "baseline")
    assert result.code == 0
    assert "1 newer case not in it" in result.checks["baseline"]["summary"]


@pytest.mark.slow
def test_with_nothing_to_check_no_check_is_green(project):
    project.write("evalkit.toml", "")
    result = gate(project)
    assert (result.code, result.states) == (3, dict.fromkeys(BUILT_IN, "error"))
    assert all("[gate.skip]" in check["summary"] for check in result.checks.values())
    project.write("evalkit.toml", skipping(*BUILT_IN))
    assert gate(project).code == 3
    assert verify(project).code == 1


@pytest.mark.slow
def test_with_only_dev_cases_each_idle_check_says_how_to_set_it_up(project):
    files = {"evalkit.toml": ADAPTER, "agent.py": AGENT, "prompt.txt": "30 days", CASES: REFUND}
    result = gate(write_all(project, files))
    assert result.code == 3
    hints = {"holdout": "cases/holdout", "baseline": "evalkit baseline"}
    hints |= {"mutation": "sources", "proof": "invariants.yaml", "evidence": "cite code"}
    assert {name for name, state in result.states.items() if state == "error"} == set(hints)
    assert all(hint in result.checks[name]["summary"] for name, hint in hints.items())
    assert result.states["leak"] == "pass"
    assert "2 more that the agent loads" in result.checks["leak"]["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", ["    raise OSError('down')\n", "    (\n"], ids=["turn", "import"]
)
def test_an_agent_that_crashes_passes_nothing_and_is_not_told_to_skip(shop, fault):
    shop.write("agent.py", f"def reply(text):\n{fault}def answer(): ...\n")
    result = gate(shop)
    assert result.code == 3, result
    assert [name for name in BUILT_IN if result.states[name] != "error"] == ["leak", "evidence"]
    assert "gate.skip" not in result.out


@pytest.mark.slow
@pytest.mark.parametrize("limit", [0, 5, 11])
def test_max_calls_bounds_the_whole_gate(shop, tmp_path, limit):
    log = tmp_path / "calls"
    log.touch()
    result = gate(shop, "--max-calls", limit, env={"CALLS": str(log), "REAL": str(shop.root)})
    assert result.code == 3, result
    assert len(log.read_text().splitlines()) == limit
    assert "gate.skip" not in result.out


@pytest.mark.slow
def test_a_mutant_can_witness_an_invariant_and_tampered_lowers_the_bar(shop):
    (shop.root / "probes/faults.yaml").unlink()
    assert gate(shop, "--only", "proof").code == 0
    append(shop, "evalkit.toml", skipping("mutation"))
    assert gate(shop, "--only", "proof").code == 1
    append(shop, "evalkit.toml", '[gate]\nproof = "tampered"\n')
    assert gate(shop, "--only", "proof").code == 0
    append(shop, "cases/invariants.yaml", "  - {id: idle, when: 'false', forbid_text: x}\n")
    result = gate(shop, "--only", "proof")
    assert result.code == 1
    assert "idle is unproven" in result.out


def test_probes_still_witness_when_their_own_check_is_skipped(shop):
    append(shop, "evalkit.toml", skipping("probes", "mutation"))
    assert gate(shop, "--only", "proof").code == 0


@pytest.mark.slow
def test_the_red_screen_says_where_and_what_to_do(shop):
    append(shop, "NOTES.md", "".join(f"`agent.py · def invented{n}`\n" for n in range(7)))
    shop.write("prompt.txt", FILES["prompt.txt"] + "Where has my parcel got to?\n")
    out = shop.cli("gate").out
    assert "FAIL leak\n  prompt.txt:2: " in out
    assert "allow_leak" in out
    assert "and 2 more" in out
    assert out.splitlines()[-1].startswith("RED")
