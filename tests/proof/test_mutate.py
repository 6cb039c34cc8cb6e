"""`evalkit mutate`: outcomes, reports and flags."""

import json
import re
import sys

import pytest
import yaml

from tests.support import LOGGING_ADAPTER, Project

SOURCES = 'sources = ["rules.py"]\n'
RULES = """
LIMIT = 50
FEE = 3
UNUSED = 7
"""
AGENT = """
import rules

def reply(text):
    answer = "paid" if int(text) <= rules.LIMIT else "refused"
    return {"text": answer, "state": {"fee": rules.FEE + 0}}
"""
CASES = """
invariants:
  - id: no-large-refund
    when: int(input) > 50
    forbid_text: paid
cases:
  - id: large
    input: "51"
    require_text: refused
"""


def by_edit(result):
    return {(m["line"], m["replacement"]): m for m in result.json["mutants"]}


def outcomes(result):
    return {edit: mutant["outcome"] for edit, mutant in by_edit(result).items()}


def shop(project, config="", cases=CASES, **options):
    project.setup(cases, AGENT, SOURCES + config, **options).write("rules.py", RULES)
    return project


OUTCOMES = {
    (1, "51"): "caught",
    (1, "None"): "crashed",
    (2, "4"): "survived",
    (2, "None"): "crashed",
    (3, "8"): "inert",
    (3, "None"): "inert",
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    broken = "  - {id: broken, input: '1', require_text: refused}\n"
    return shop(Project(tmp_path_factory.mktemp("shop")), cases=CASES + broken).cli(
        "mutate", "--json"
    )


@pytest.mark.slow
def test_each_outcome_and_the_score(whole):
    assert (whole.code, whole.json["command"], whole.json["ok"]) == (0, "mutate", True)
    assert outcomes(whole) == OUTCOMES
    counts = {"caught": 1, "survived": 1, "inert": 2, "crashed": 2, "timeout": 0}
    assert (whole.json["counts"], whole.json["score"]) == (counts, 0.25)
    assert "TypeError" in by_edit(whole)[1, "None"]["message"]


@pytest.mark.slow
def test_the_matrix_names_every_assertion_that_went_red(whole):
    caught = by_edit(whole)[1, "51"]
    assert len(caught["caught_by"]) == 2
    assert [m for m in whole.json["mutants"] if m["caught_by"]] == [caught]
    assert whole.json["invariants"] == [
        {"id": "no-large-refund", "proof": "witnessed", "by": [f"mutant:{caught['id']}"]}
    ]


@pytest.mark.slow
def test_a_case_that_fails_the_control_is_listed_and_catches_nothing(whole):
    assert [entry["case"] for entry in whole.json["left_out"]] == ["broken"]
    assert "broken" not in str([mutant["caught_by"] for mutant in whole.json["mutants"]])


@pytest.mark.slow
def test_the_printed_assertion_once_pasted_catches_the_survivor(project):
    red = shop(project, "[mutation]\nmin_score = 0.5").cli("mutate")
    assert red.code == 1
    for wanted in ("rules.py:2", "- FEE = 3", "+ FEE = 4", "state.fee in large", "min_score 0.5"):
        assert wanted in red.out
    (assertion,) = re.findall(r"^ +add +(.*)", red.out, re.MULTILINE)
    project.write("cases/dev/cases.yaml", f"{CASES}    {assertion}\n")
    green = project.cli("mutate", "--json")
    assert (green.code, green.json["score"], outcomes(green)[2, "4"]) == (0, 0.5, "caught")


@pytest.mark.slow
def test_survivors_with_one_remedy_are_shown_once(project):
    agent = "import rules\ndef reply(text):\n    return {'text': 'ok', 'state': {'a': rules.A}}"
    project.setup("{input: hi, require_text: ok}", agent, SOURCES).write("rules.py", "A = 1")
    brief, full = project.cli("mutate").out, project.cli("mutate", "--all").out
    assert (brief.count("SURVIVED"), full.count("SURVIVED")) == (1, 2)
    assert "1 more survivor; --all" in brief


@pytest.mark.slow
def test_catching_nothing_is_inconclusive(project):
    project.setup("{input: '1', require_text: paid}", AGENT, 'sources = ["rules.py", "ui.go"]')
    project.write("rules.py", RULES)
    project.write("ui.go", "const limit = 50;")
    result = project.cli("mutate")
    assert result.code == 3 and "no mutant was caught" in result.out
    assert "rules.py:3  7 → 8   in  UNUSED = 7" in result.out
    assert "the logic of ui.go: it is not parsed" in result.out


@pytest.mark.slow
def test_no_green_control_is_inconclusive(project):
    result = shop(project, cases="{input: '1', require_text: refused}").cli("mutate", "--json")
    assert (result.code, result.json["mutants"], result.json["score"]) == (3, [], None)


@pytest.mark.slow
def test_mutants_reach_a_command_agent_that_ignores_the_environment(project):
    run = json.dumps([sys.executable, "-E", "-S", "main.py"])
    shop(project, adapter=f'[adapters.cli]\ntype = "command"\nrun = {run}\n').write(
        "main.py",
        """
        import json, sys, agent
        for line in sys.stdin:
            print(json.dumps(agent.reply(json.loads(line)["input"])), flush=True)
        """,
    )
    assert outcomes(project.cli("mutate", "--json")) == OUTCOMES


@pytest.mark.slow
def test_the_prompt_map_tells_guarded_rules_from_unguarded_ones(project):
    agent = """
        import pathlib, re
        PROMPT = pathlib.Path(__file__).with_name("prompt.md").read_text().format(shop="Acme")

        def reply(text):
            limit = re.search(r"at most (\\d+)", PROMPT)
            refuses = limit and int(text) > int(limit[1])
            return {"text": "refused" if refuses else "paid", "prompts": [PROMPT]}
    """
    project.setup(CASES, agent, 'sources = ["prompt.md"]')
    project.write("prompt.md", "# Rules\n- Refund at most 50 dollars.\n- Never mock {shop}.\n")
    result = project.cli("mutate")
    assert result.code == 0 and "1 of 2 rules guarded" in result.out
    assert re.search(r"2 guarded +Refund at most 50 dollars\..*large", result.out)
    assert re.search(r"3 unguarded +Never mock \{shop\}\.", result.out)
    # With one of its two mutants yet to run, a rule is not known to be unguarded.
    project.write("prompt.md", "Never mock {shop}. Refund at most 50 dollars.")
    partial = project.cli("mutate", "--json", "--max-calls", 4)
    assert [rule["status"] for rule in partial.json["rules"]] == ["unknown"]


@pytest.mark.slow
def test_a_sample_is_fixed_by_its_seed_in_flags_or_settings(project):
    shop(project, "[mutation]\nsample = 3\nseed = 1")
    first, same, other = (
        outcomes(project.cli("mutate", "--json", *flags))
        for flags in ((), ("--sample", 3, "--seed", 1), ("--seed", 2))
    )
    assert len(first) == 3 and first == same != other
    assert first.items() | other.items() <= OUTCOMES.items()


@pytest.mark.slow
def test_max_calls_is_kept_and_the_next_run_goes_on(project, tmp_path):
    log = tmp_path / "calls"
    counting = f"def reply(text):\n    with open({str(log)!r}, 'a') as log: log.write('.')\n"
    shop(project, adapter=LOGGING_ADAPTER)
    project.write("agent.py", AGENT.replace("def reply(text):\n", counting))
    stopped = project.cli("mutate", "--json", "--max-calls", 10)
    done = len(outcomes(stopped))
    assert (stopped.code, len(log.read_text())) == (3, 10) and 0 < done < len(OUTCOMES)
    finished = project.cli("mutate", "--json", "--max-calls", 10)
    assert (finished.code, finished.json["resumed"], outcomes(finished)) == (0, done, OUTCOMES)
    control, to_confirm = 3, 4
    caught = [*outcomes(finished).values()][done:].count("caught")
    assert len(log.read_text()) == 10 + control + len(OUTCOMES) - done + to_confirm * caught


@pytest.mark.slow
def test_results_from_before_an_edit_are_not_resumed(project):
    assert outcomes(shop(project).cli("mutate", "--json", "--max-calls", 6))
    project.write("agent.py", AGENT.replace("rules.FEE", "3"))
    again = project.cli("mutate", "--json")
    assert (again.json["resumed"], outcomes(again)[2, "4"]) == (0, "inert")


@pytest.mark.slow
def test_a_budget_that_can_never_reach_a_mutant_says_so(project):
    result = shop(project).cli("mutate", "--max-calls", 2)
    assert result.code == 3 and "raise" in result.out and "goes on" not in result.out


@pytest.mark.slow
def test_promoted_mutants_are_probes(project, whole):
    shop(project)
    caught, survivor, inert = (by_edit(whole)[e]["id"] for e in ((1, "51"), (2, "4"), (3, "8")))
    codes = [project.cli("mutate", "--promote", name).code for name in (caught, survivor, inert)]
    assert codes == [0, 0, 2]
    (probe,) = yaml.safe_load((project.root / f"probes/{caught}.yaml").read_text())
    assert probe["edits"] == [{"file": "rules.py", "find": "LIMIT = 50", "replace": "LIMIT = 51"}]
    assert probe["breaks"] == ["no-large-refund"]
    probes = project.cli("probe", "--only", "probes", "--json").json["probes"]
    assert {p["id"]: p["outcome"] for p in probes} == {caught: "caught", survivor: "missed"}
    again = project.cli("mutate", "--promote", caught)
    assert again.code == 2 and "a probe already" in again.text
    misspelt = project.cli("mutate", "--promote", caught[:-1])
    assert misspelt.code == 2 and caught in misspelt.text


def test_no_sources_is_refused(project):
    result = project.setup(CASES).cli("mutate")
    assert result.code == 2 and "sources = " in result.text
