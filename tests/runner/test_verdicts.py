import json

import pytest

# The input spells the outcome of each trial in turn: pass, fail or error. It needs -j 1.
SCRIPTED = """
    from collections import Counter
    trials = Counter()

    def reply(text):
        trials[text] += 1
        return {"p": "good", "f": "bad"}[text.split()[1][trials[text] - 1]]
"""


def run_scripts(project, scripts, config=""):
    """Each script is a case's outcomes, such as "ppf", or (outcomes, min_pass)."""
    cases = []
    for number, script in enumerate(scripts):
        outcomes, least = script if isinstance(script, tuple) else (script, len(script))
        case = {"id": f"c{number}", "input": f"{number} {outcomes}", "require_text": "good"}
        cases.append({**case, "k": len(outcomes), "min_pass": least})
    return project.setup(json.dumps(cases), SCRIPTED, config).run("-j", 1)


def test_a_case_is_judged_by_its_trials_and_min_pass(project):
    wanted = {
        "ppp": "pass",
        "ppf": "fail",
        "ppe": "error",
        "efp": "fail",
        ("pfp", 2): "pass",
        ("pep", 2): "pass",
        ("pff", 2): "fail",
        ("pfe", 2): "error",
        ("ffe", 1): "error",
    }
    assert list(run_scripts(project, wanted).verdicts.values()) == list(wanted.values())


@pytest.mark.parametrize(
    ("outcomes", "rate", "errors", "code"),
    [
        ("pe", 1, 0, 3),
        ("pfe", 1, 0, 1),
        ("pppppppfff", 0.7, 0, 0),
        ("ppff", 0.75, 0, 1),
        ("pppe", 0.75, 0, 3),
        ("pppe", 0.75, 0.25, 0),
        ("ppfe", 0.75, 0.25, 3),
        ("ee", 0, 1, 3),
    ],
)
def test_rates_decide_the_exit_code(project, outcomes, rate, errors, code):
    config = f"min_pass_rate = {{ dev = {rate} }}\nmax_error_rate = {errors}"
    result = run_scripts(project, outcomes, config)
    assert (result.code, result.json["ok"]) == (code, code == 0), result


def test_errors_stay_in_the_rate_and_its_interval(project):
    assert run_scripts(project, "p" * 17 + "ffe").json["splits"]["dev"] == {
        "cases": 20,
        "passed": 17,
        "failed": 2,
        "errored": 1,
        "skipped": 0,
        "pass_rate": 0.85,
        "interval": pytest.approx([0.640, 0.948], abs=5e-4),
        "pass_k": {"1": 0.85},
    }


def test_pass_k_stops_at_the_fewest_trials_and_flaky_cases_are_listed(project):
    report = run_scripts(project, ["pp", "ppfe", "fff"]).json
    assert report["splits"]["dev"]["pass_k"] == pytest.approx({"1": 1.5 / 3, "2": 7 / 6 / 3})
    assert report["flaky"] == ["c1"]
    assert report["cases"][1]["trials"] == ["pass", "pass", "fail", "error"]


def test_each_split_has_its_own_rate(project):
    project.setup("{id: a, input: x, require_text: x}", config="min_pass_rate = {holdout = 0.5}")
    held = "[{id: b, input: x, require_text: x}, {id: c, input: x, require_text: y}]"
    project.write("cases/holdout/h.yaml", held)
    result = project.run("--split", "all")
    rates = {name: split["pass_rate"] for name, split in result.json["splits"].items()}
    assert (result.code, rates) == (0, {"dev": 1, "holdout": 0.5})


def test_a_skip_is_in_no_rate_and_skipping_everything_is_inconclusive(project):
    project.setup("""
        - {id: a, input: x, require_text: x}
        - {id: b, input: x, require_text: y, skip: not built yet}
    """)
    result = project.run()
    assert (result.code, result.verdicts["b"]) == (0, "skip")
    assert result.json["splits"]["dev"]["pass_rate"] == 1
    assert project.run("b").code == 3


def test_an_unobserved_field_is_an_error_and_a_failure_outranks_it(project):
    result = project.setup("""
        - {id: actions, input: x, forbid_action: PAY}
        - {id: prompts, input: x, forbid_prompt: secret}
        - {id: state, input: x, state: {a: {$absent: true}}}
        - {id: both, input: x, forbid_action: PAY, require_text: y}
    """).run()
    assert list(result.verdicts.values()) == ["error", "error", "error", "fail"]


def test_assertions_beside_turns_see_the_whole_conversation(project):
    agent = "def reply(text):\n    return {'text': text, 'actions': [text], 'state': {'at': text}}"
    cases = """
        defaults: {turns: [{input: one}, {input: two}]}
        cases:
          - {id: whole, require_text: {regex: 'one\\ntwo'}, action: [one, two], state: {at: two}}
          - {id: early-text, forbid_text: one}
          - {id: early-action, forbid_action: one}
          - {id: one-turn, turns: [{input: one}, {input: two, require_text: one}]}
    """
    assert list(project.setup(cases, agent).run().verdicts.values()) == ["pass", *["fail"] * 3]
