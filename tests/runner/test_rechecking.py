"""The baseline rule "confirmed"."""

import json

import pytest

from tests.noisy_shop import NoisyShop

pytestmark = pytest.mark.slow
CONFIRMED = 'min_pass_rate = {dev = 0, holdout = 0}\n[baseline]\nrule = "confirmed"'


@pytest.fixture
def shop(project):
    shop = NoisyShop(project, 20, 1, config=CONFIRMED)
    shop.take_baseline()
    return shop


def test_flips_by_chance_are_green_and_only_they_run_again(shop):
    before = shop.calls
    result = shop.cli("run", "--json", **dict.fromkeys(shop.names, 0.8))
    rechecks = result.json["baseline"]["rechecks"]
    flipped = [name for name, verdict in result.verdicts.items() if verdict == "fail"]
    assert (result.code, result.json["baseline"]["regressed"]) == (0, [])
    assert flipped and [each["case"] for each in rechecks] == flipped
    spent = 20 + sum(each["trials"] for each in rechecks)
    assert shop.calls - before == result.json["usage"]["calls"] == spent


def test_a_broken_case_is_red_in_the_run_the_gate_and_a_comparison(shop):
    first = next((shop.project.root / "reports/runs").iterdir())
    result = shop.cli("run", "--json", c3=0)
    assert (result.code, result.json["baseline"]["regressed"]) == (1, ["c3"])
    assert shop.project.cli("compare", first, "latest", "--json").json["reason_codes"] == [
        "confirmed_drop"
    ]
    gate = shop.cli("gate", "--only", "baseline", c3=0)
    assert gate.code == 1 and "c3 failed 11 of 11 fresh trials" in gate.out


def test_a_flip_that_could_not_be_tried_again_is_inconclusive_until_resumed(shop):
    stopped = shop.cli("run", "--json", "--max-calls", 22, c3=0)
    assert (stopped.code, stopped.json["reason_codes"]) == (3, ["drop_unconfirmed"])
    assert shop.cli("run", "--resume", c3=0).code == 1


def test_a_holdout_case_is_confirmed_under_seal(shop):
    case = {"id": "hush", "input": "hush", "require_text": "done"}
    shop.project.write("cases/holdout/a.json", json.dumps(case))
    shop.cli("run", "--split", "all")
    shop.project.cli("baseline")
    result = shop.cli("run", "--split", "all", "--json", hush=0)
    assert (result.code, result.json["reason_codes"]) == (1, ["confirmed_drop"])
    stored = [path.read_text() for path in (shop.project.root / "reports").rglob("*.json*")]
    assert "hush" not in result.text + "".join(stored)


def test_a_case_that_failed_by_chance_is_no_known_failure(project):
    shop = NoisyShop(project, 3, 1, config=CONFIRMED)
    shop.env["CHANCE_c1"] = "0"
    assert "recorded as passing: c0" in shop.take_baseline(c0=0).out
    assert shop.cli("run", "--json", c0=0).json["baseline"]["regressed"] == ["c0"]
