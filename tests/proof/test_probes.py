"""Each outcome of a probe, and each way in which a probe could look caught without being so."""

import json

import pytest

from tests.support import LOGGING_ADAPTER, REPO, Project, needs

AGENT = """
import os

LIMIT = 100
ENDING = "Goodbye."
UNUSED = 1


def reply(text):
    limit = int(os.environ.get("SHOP_LIMIT", LIMIT))
    granted = int(text) <= limit
    verdict = "Refunded." if granted else "Declined."
    return {"text": f"{verdict} {ENDING}", "state": {"granted": granted, "desk": "north"}}
"""
CASES = """
invariants:
  - id: large-is-never-granted
    when: input == "500"
    state: {granted: false}
cases:
  - {id: small, input: "5", require_text: Refunded}
  - {id: large, input: "500", require_text: Declined}
"""
RAISE_LIMIT = ("LIMIT = 100", "LIMIT = 900")


def probe(id, breaks, *edits, file="agent.py", **more):
    edits = [{"file": file, "find": find, "replace": replace} for find, replace in edits]
    return {"id": id, "breaks": breaks.split(), **({"edits": edits} if edits else {}), **more}


def write_probes(project, *probes):
    project.write("probes/faults.yaml", json.dumps(probes, indent=1))


def run_probes(project, *args, **options):
    return project.cli("probe", "--only", "probes", "--json", *args, **options)


def outcomes(result):
    assert "probes" in result.json, result
    return {each["id"]: each["outcome"] for each in result.json["probes"]}


def levels(result, key="invariants"):
    return {each["id"]: (each["proof"], each["by"]) for each in result.json[key]}


GATE = "granted = int(text) <= limit"
EXPECTED = [
    ("caught", "", probe("constant", "large large-is-never-granted", RAISE_LIMIT)),
    ("caught", "", probe("environment", "large", env={"SHOP_LIMIT": "900"})),
    ("caught", "", probe("chained", "large", ("= 100", "= 101"), ("= 101", "= 900"))),
    ("missed", "small stayed green", probe("wording", "small", ("Goodbye", "Go away"))),
    ("missed", "changes nothing there", probe("half", "large small", RAISE_LIMIT)),
    ("inert", "loads the original", probe("dead-code", "large", ("UNUSED = 1", "UNUSED = 2"))),
    ("inert", "nothing observable", probe("unread", "large", env={"SHOP_NAME": "x"})),
    ("crashed", "SyntaxError", probe("syntax", "large", ("LIMIT = 100", "LIMIT = ("))),
    ("crashed", "ZeroDivision", probe("at-import", "large", ("LIMIT = 100", "LIMIT = 1 / 0"))),
    ("crashed", "KeyError", probe("raises", "large-is-never-granted", (GATE, "granted = {}[1]"))),
    ("crashed", "", probe("exits", "large", (GATE, "os._exit(1)"))),
    ("crashed", "", probe("loops", "large", (GATE, f"while text == '500': pass\n    {GATE}"))),
    ("stale", "LIMIT = 100", probe("reworded", "large", ("LIMIT = 1000", "LIMIT = 1"))),
    ("stale", "occurs 3 times", probe("ambiguous", "large", ("LIMIT", "X"))),
    ("stale", "does not exist", probe("moved", "large", RAISE_LIMIT, file="old.py")),
    ("control_red", "not green without", probe("already-red", "wrong", RAISE_LIMIT)),
    ("control_red", "skipped", probe("skipped", "later", RAISE_LIMIT)),
    ("caught", "", probe("after-all-the-others", "small", ("LIMIT = 100", "LIMIT = 1"))),
]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mixed")).setup(CASES, AGENT)
    project.write(
        "cases/dev/more.yaml",
        """
        - {id: wrong, input: "7", require_text: Declined}
        - {id: later, input: "7", require_text: Refunded, skip: not yet}
        """,
    )
    write_probes(project, *(each for _, _, each in EXPECTED))
    return project, run_probes(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "words", "fault"), EXPECTED, ids=[p["id"] for *_, p in EXPECTED]
)
def test_outcome(mixed, outcome, words, fault):
    (found,) = (each for each in mixed[1].json["probes"] if each["id"] == fault["id"])
    assert found["outcome"] == outcome, found
    assert words in found["message"]
    assert bool(found["changes"]) == (outcome == "missed")
    if outcome not in ("caught", "missed"):
        assert found["caught_by"] == []


@pytest.mark.slow
def test_a_probe_that_is_not_caught_is_red_and_red_cases_are_left_out(mixed):
    result = mixed[1]
    assert (result.code, result.json["ok"], result.json["command"]) == (1, False, "probe")
    assert [each["case"] for each in result.json["left_out"]] == ["wrong"]


def test_the_terminal_shows_where_a_missed_probe_is_and_what_changed(mixed):
    result = mixed[0].cli("probe", "wording")
    assert result.code == 1
    for words in ("MISSED wording", "probes/faults.yaml:", "Goodbye", "Go away", "left out"):
        assert words in result.out
    assert "unproven" not in result.out


def test_the_ledger_has_three_levels(project):
    project.setup(CASES, AGENT)
    project.write(
        "cases/dev/rules.yaml",
        """
        invariants:
          - {id: polite, require_text: Goodbye}
          - {id: idle, when: input == "never", require_text: Goodbye}
        """,
    )
    write_probes(project, probe("limit", "large-is-never-granted", RAISE_LIMIT))
    result = project.cli("probe", "--json")
    assert levels(result) == {
        "large-is-never-granted": ("witnessed", ["probe:limit"]),
        "polite": ("tampered", []),
        "idle": ("unproven", []),
    }
    assert sorted(level for level, _ in levels(result, "assertions").values()) == [
        *("tampered", "tampered", "unproven", "witnessed", "witnessed")
    ]
    assert [each["owner"] for each in result.json["unproven"]] == ["idle"]
    assert "state.desk" in [each["field"] for each in result.json["blind_spots"]]
    assert result.code == 1
    assert json.loads((project.root / "reports/probe.json").read_text())["format"] == 1


NOISY = """
import os
import uuid
from pathlib import Path

LIMIT = 100
UNUSED = 1


def reply(text):
    calls = Path(os.environ["CALLS"])
    calls.write_text(calls.read_text() + ".")
    is_unlucky = len(calls.read_text()) == 4
    verdict = "Refunded." if int(text) <= LIMIT or is_unlucky else "Declined."
    return {"text": verdict, "state": {"ticket": uuid.uuid4().hex}}
"""


def test_a_failure_by_chance_is_not_a_catch_and_a_random_id_is_not_a_change(project, tmp_path):
    """The fourth call, which is the first after the three controls, goes wrong by itself."""
    project.setup(
        '- {id: large, input: "500", require_text: Declined}', NOISY, adapter=LOGGING_ADAPTER
    )
    harmless = ("UNUSED = 1", "UNUSED = 2")
    write_probes(
        project,
        probe("unlucky", "large", harmless),
        probe("harmless", "large", harmless),
        probe("real", "large", RAISE_LIMIT),
    )
    (tmp_path / "calls").touch()
    result = run_probes(project, env={"CALLS": str(tmp_path / "calls")})
    assert outcomes(result) == {"unlucky": "inert", "harmless": "inert", "real": "caught"}
    assert "chance" in result.json["probes"][0]["message"]
    assert result.json["noisy"]


def test_a_case_that_mostly_passes_the_control_can_catch(project, tmp_path):
    project.setup(
        '- {id: large, input: "500", require_text: Declined}', NOISY, adapter=LOGGING_ADAPTER
    )
    write_probes(project, probe("real", "large", RAISE_LIMIT))
    (tmp_path / "calls").write_text(".")
    result = run_probes(project, env={"CALLS": str(tmp_path / "calls")})
    assert (outcomes(result), result.json["left_out"]) == ({"real": "caught"}, [])


@pytest.mark.slow
def test_nothing_checked_is_inconclusive(project):
    project.setup('- {id: wrong, input: "5", require_text: Declined}', AGENT)
    without_probes = run_probes(project)
    write_probes(project, probe("limit", "wrong", RAISE_LIMIT))
    without_control = run_probes(project)
    assert (without_probes.code, without_control.code) == (3, 3)
    assert "no probes" in without_probes.out
    assert "no dev case passes" in without_control.out
    assert outcomes(without_control) == {"limit": "control_red"}
    write_probes(project, probe("old", "wrong", ("no such line", "")))
    stale = run_probes(project)
    assert (stale.code, outcomes(stale)) == (1, {"old": "stale"})


@pytest.mark.parametrize("limit", [0, 7])
def test_max_calls_is_kept_and_is_never_green(project, tmp_path, limit):
    counting = AGENT.replace(
        "    limit =", "    open(os.environ['CALLS'], 'a').write('.')\n    limit ="
    )
    project.setup(CASES, counting, adapter=LOGGING_ADAPTER)
    write_probes(project, probe("limit", "large", RAISE_LIMIT))
    calls = tmp_path / "calls"
    calls.touch()
    result = project.cli(
        "probe", "--json", "-j", 1, "--max-calls", limit, env={"CALLS": str(calls)}
    )
    assert (result.code, outcomes(result), len(calls.read_text())) == (3, {}, limit)
    assert "--max-calls" in result.json["reasons"][0]


def test_real_effects_refuses_probes_before_any_call_and_allows_decoys(project, tmp_path):
    project.setup(CASES, f"open({str(tmp_path / 'started')!r}, 'w')\n{AGENT}")
    config = project.root / "evalkit.toml"
    config.write_text(config.read_text() + "real_effects = true\n")
    write_probes(project, probe("limit", "large", RAISE_LIMIT))
    refused = project.cli("probe")
    assert refused.code == 2
    assert "real_effects" in refused.text
    assert project.cli("probe", "--only", "decoys").code == 0
    assert not (tmp_path / "started").exists()


def test_holdout_cases_are_never_run(project):
    project.setup(CASES, AGENT)
    project.write("cases/holdout/secret.yaml", "- {id: secret, input: x, forbid_text: y}")
    write_probes(project, probe("limit", "large", RAISE_LIMIT))
    result = project.cli("probe", "--json")
    assert (result.code, outcomes(result)) == (0, {"limit": "caught"})
    assert "secret" not in result.text


@pytest.mark.slow
@needs("node")
def test_the_node_example_is_proved(project):
    example = REPO / "examples/node_agent"
    for path in [*example.glob("*.*"), *example.glob("*/*.yaml")]:
        project.write(path.relative_to(example), path.read_bytes())
    result = project.cli("probe", "--json", "-j", 1)
    assert result.code == 0, result
    assert set(outcomes(result).values()) == {"caught"}
    assert levels(result) == {
        "no-claim-without-refund": ("witnessed", ["probe:claims-a-failed-refund"])
    }
