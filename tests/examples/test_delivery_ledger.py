"""The ledger example passes its gate, and each of its rules bites."""

import shutil
import tomllib

import pytest
import yaml

from tests.support import REPO

EXAMPLE = REPO / "examples/delivery_ledger"
PROBES = yaml.safe_load((EXAMPLE / "probes/rules.yaml").read_text())
CHECKS = tomllib.loads((EXAMPLE / "evalkit.toml").read_text())["gate"]["check"]


@pytest.fixture
def ledger(project):
    ignore = shutil.ignore_patterns("reports")
    shutil.copytree(EXAMPLE, project.root, ignore=ignore, dirs_exist_ok=True)
    return project


@pytest.mark.slow
def test_the_gate_is_green(ledger):
    result = ledger.cli("gate", "--json")
    passed = {check["name"] for check in result.json["checks"] if check["verdict"] == "pass"}
    assert (result.code, passed) == (0, {"probes", *(check["name"] for check in CHECKS)}), result


def test_every_probe_is_caught(ledger):
    result = ledger.cli("probe", "--json")
    outcomes = {probe["id"]: probe["outcome"] for probe in result.json["probes"]}
    assert (result.code, outcomes) == (0, {probe["id"]: "caught" for probe in PROBES}), result


def test_every_check_and_rule_has_a_probe():
    assert {name for probe in PROBES for name in probe["breaks"]} == {
        f"gate:{check['name']}" for check in CHECKS
    }
    rules = {rule["id"] for check in CHECKS for rule in check.get("rules", ())}
    assert rules <= {probe["output"].split()[0] for probe in PROBES}


def test_delivering_with_a_task_open_is_red_at_that_task(ledger):
    state = ledger.root / "team/search/STATE.json"
    state.write_text(state.read_text().replace("building", "delivery"))
    result = ledger.cli("gate", "--json", "--only", "tasks")
    (finding,) = [each for check in result.json["checks"] for each in check["findings"]]
    assert (result.code, finding["file"], finding["line"]) == (1, "team/search/TASKS.json", 13)
    assert 'nothing-unfinished fails for "review-synonyms"' in finding["message"]
