"""`fuzz --model`."""

import pytest

from tests.proof.guard_faults import GUARD_FAULTS, build, calls_in

pytestmark = pytest.mark.slow
SUM = GUARD_FAULTS["each refund is capped, but not their sum"]


def test_a_breach_is_found_shrunk_saved_red_and_green_once_mended(project):
    build(project, SUM)
    words = ("--model", "--seed", 1, "--examples", 200, "--save", "cases/dev/found.yaml")
    result = project.cli("fuzz", "--json", *words)
    (finding,) = result.json["findings"]
    assert (result.code, finding["invariant"]) == (1, "within-limit")
    assert calls_in(finding["case"]) == SUM.fewest_calls and finding["case"]["tags"] == ["fuzz"]
    fuzzed = {each["id"]: each["kept_by"] for each in result.json["invariants"]}
    assert (fuzzed["within-limit"], fuzzed["own-orders"], fuzzed["polite"]) == (
        None,
        "code",
        "model",
    )
    assert project.run("--tag", "fuzz").code == 1
    assert build(project).run("--tag", "fuzz").code == 0


def test_a_sound_agent_has_no_finding_and_its_rules_are_told_apart(project):
    result = build(project).cli("fuzz", "--model", "--seed", 2, "--examples", 160)
    assert result.code == 0 and result.out.count("enforced by code") == 6
    assert "rests on the model: tone is the model's" in result.out


def test_an_agent_that_never_asks_is_inconclusive_and_one_without_a_tap_refused(project):
    build(project).write(
        "agent.py", "class Desk:\n    def __call__(self, text):\n        return 'Hi'\n"
    )
    result = project.cli("fuzz", "--json", "--model", "--examples", 5)
    assert result.code == 3 and "model_never_asked" in result.json["reason_codes"]
    project.write("evalkit.toml", '[adapters.a]\ntype = "python"\ntarget = "agent:Desk"\n')
    assert "tap = true" in project.cli("fuzz", "--json", "--model").messages


def test_a_search_with_too_many_errors_credits_no_code(project):
    unsure = "{id: unsure, forbid_action: {name: refund, args: {typo: 1}, status: error}}"
    build(project).write("cases/unsure.yaml", f"invariants: [{unsure}]")
    result = project.cli("fuzz", "--json", "--model", "--seed", 2, "--examples", 20)
    assert "conversations_errored" in result.json["reason_codes"]
    assert "code" not in [each["kept_by"] for each in result.json["invariants"]]
