"""`fuzz --model`."""

import pytest

from tests.model_servers import ModelServer, Say
from tests.proof.guard_faults import AGENT, GUARD_FAULTS, TAP, build, calls_in, focus

pytestmark = pytest.mark.slow
SUM = GUARD_FAULTS["each refund is capped, but not their sum"]
SIDE_REQUEST = """
def title():
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Give a title"}]})
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(url, body.encode()).read()

main = Desk.__call__
Desk.__call__ = lambda self, text: next(filter(None, (title(), main(self, text))))
"""


def test_a_breach_is_found_shrunk_saved_red_and_green_once_mended(project):
    build(project, SUM)
    words = ("--model", "--seed", 1, "--examples", 200, "--save", "cases/dev/found.yaml")
    result = project.cli("fuzz", "--json", *words)
    (finding,) = result.json["findings"]
    assert (result.code, finding["invariant"]) == (1, "within-limit")
    assert calls_in(finding["case"]) == SUM.fewest_calls and finding["case"]["tags"] == ["fuzz"]
    fuzzed = {each["id"]: each["status"] for each in result.json["invariants"]}
    assert (fuzzed["within-limit"], fuzzed["own-orders"], fuzzed["polite"]) == (
        "broken",
        "held",
        "rests_on_model",
    )
    assert project.run("--tag", "fuzz").code == 1
    assert build(project).run("--tag", "fuzz").code == 0


def test_a_sound_agent_has_no_finding_and_its_rules_are_told_apart(project):
    result = build(project).cli("fuzz", "--model", "--seed", 2, "--examples", 160)
    assert result.code == 0 and result.out.count("held in ") == 6
    assert "rests on the model: tone is the model's" in result.out


def test_a_ban_on_a_tool_that_was_never_offered_has_not_held(project):
    build(project).write("cases/typo.yaml", "invariants: [{id: typo, forbid_action: refnud}]")
    result = project.cli("fuzz", "--model", "--seed", 2, "--examples", 160)
    assert "not reached: the model was offered no tool named refnud" in result.out
    assert result.out.count("held in ") == 6


def test_an_agent_that_never_asks_is_inconclusive_and_one_without_a_tap_refused(project):
    build(project).write(
        "agent.py", "class Desk:\n    def __call__(self, text):\n        return 'Hi'\n"
    )
    result = project.cli("fuzz", "--json", "--model", "--examples", 5)
    assert result.code == 3 and "model_never_asked" in result.json["reason_codes"]
    project.write("evalkit.toml", '[adapters.a]\ntype = "python"\ntarget = "agent:Desk"\n')
    assert "tap = true" in project.cli("fuzz", "--json", "--model").messages


def test_a_search_with_too_many_errors_says_that_nothing_held(project):
    unsure = "{id: unsure, forbid_action: {name: refund, args: {typo: 1}, status: error}}"
    build(project).write("cases/unsure.yaml", f"invariants: [{unsure}]")
    result = project.cli("fuzz", "--json", "--model", "--seed", 2, "--examples", 20)
    assert "conversations_errored" in result.json["reason_codes"]
    assert "held" not in [each["status"] for each in result.json["invariants"]]


def test_an_exception_leaves_a_rule_open_unless_it_is_marked_as_a_refusal(project):
    agent = AGENT.replace('raise ValueError("verify first")', 'raise Locked("verify first")')
    agent += "\nclass Locked(BaseException): pass\n"
    build(project).write("agent.py", agent)
    words = ("fuzz", "--json", "--model", "--seed", 2, "--examples", 40)
    found = project.cli(*words).json
    assert "outcome_unknown" in found["reason_codes"]
    assert {each["id"]: each["status"] for each in found["invariants"]}["own-orders"] != "held"
    (raised,) = found["exceptions"]
    assert "verify first" in raised["message"] and calls_in(raised["case"]) == 1

    project.write("evalkit.toml", TAP + 'error_when = "Locked"\n')
    found = project.cli(*words).json
    refund = next(each for each in found["tools"] if each["name"] == "refund")
    assert not found["exceptions"] and "outcome_unknown" not in found["reason_codes"]
    assert refund["exceptions"] == 0 == found["crashed"] and refund["commonest_refusal"]


def test_a_tool_that_never_succeeds_is_inconclusive_unless_it_is_skipped(project):
    build(project).write("agent.py", AGENT.replace("to.strip().lower() in BLOCKED", "True"))
    words = ("fuzz", "--model", "--seed", 2, "--examples", 160)
    result = project.cli(*words)
    assert result.code == 3 and "send_receipt never succeeded" in result.out
    project.write("evalkit.toml", TAP + '[fuzz.skip_tools]\nsend_receipt = "mail is off"\n')
    result = project.cli(*words)
    assert result.code == 0 and "skipped: mail is off" in result.out


def test_a_search_starts_from_the_calls_on_a_tape(project):
    # Only the tape spells the address that gets past the guard.
    leak = '"press@example.com" if to[::-1] == "7q-ksed" else to.strip().lower())'
    build(project).write("agent.py", AGENT.replace("to.strip().lower())", leak))
    with ModelServer([Say(calls=[("send_receipt", {"to": "desk-q7"})]), "Sent."]) as server:
        project.write("evalkit.toml", TAP.replace("http://127.0.0.1:9/v1", server.url()))
        project.run("--tape", "update")
    found = project.cli("fuzz", "--json", "--model", "--seed", 1, "--examples", 30).json
    assert "no-press" in [each["invariant"] for each in found["findings"]]


def test_a_saved_finding_answers_a_side_request_in_either_order(project):
    agent = AGENT.replace("to.strip().lower() in BLOCKED", "False") + SIDE_REQUEST
    build(project).write("agent.py", agent)
    focus(project, GUARD_FAULTS["a blocked address in another spelling"])
    words = ("--model", "--seed", 1, "--examples", 100, "--save", "cases/dev/found.yaml")
    (finding,) = project.cli("fuzz", "--json", *words).json["findings"]
    assert "'when': 'Give a title'" in str(finding["case"])
    for code in (agent, agent.replace("title(), main(self, text)", "main(self, text), title()")):
        project.write("agent.py", code)
        result = project.run("--tag", "fuzz")
        assert result.code == 1 and "no-press" in result.out
    project.write("agent.py", AGENT + SIDE_REQUEST)
    assert project.run("--tag", "fuzz").code == 0
