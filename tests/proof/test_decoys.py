"""Decoys find the cases that a dead agent would pass."""

from tests.tau_bench import TauBench

DEAD = "raise SystemExit('decoys must not start the agent')"


def decoys(project):
    return project.cli("probe", "--only", "decoys", "--json", "--max-calls", 0)


def hollow(result):
    assert "hollow" in result.json, result
    return {each["case"]: each["decoy"] for each in result.json["hollow"]}


def test_hollow_cases_are_named_with_their_place_and_advice(project):
    cases = """
    invariants:
      - {id: says-something, require_text: Goodbye}
    cases:
      - {id: only-forbids, input: Refund it, forbid_action: refund}
      - {id: repeats, input: Where is A-17, require_text: A-17}
      - {id: no-actions, input: Hello, action: []}
      - {id: sound, input: Refund it, forbid_action: refund, require_text: cannot}
      - {id: has-state, input: Hello, state: {step: 1}}
      - {id: excused, input: Hello, forbid_text: secret, allow_decoys: silence is right}
      - {id: for-invariants, input: Hello, invariants_only: true}
      - {id: skipped, input: Hello, forbid_text: x, skip: later}
      - id: sound-in-turn-two
        turns:
          - {input: Hello, forbid_text: x}
          - {input: Go on, require_action: refund}
    """
    result = decoys(project.setup(cases, DEAD))
    assert result.code == 1
    assert hollow(result) == {"only-forbids": "silent", "repeats": "echo", "no-actions": "silent"}
    shown = project.cli("probe", "--only", "decoys").out
    for words in ("HOLLOW only-forbids", "cases.yaml:4", "require_action", "silence is right"):
        assert words in shown
    assert max(map(len, shown.splitlines())) <= 100


def test_python_assertions_judge_decoys_too(project):
    project.write("checks.py", "def calm(turn):\n    return True\n")
    project.setup("- {id: lax, input: Hello, python: 'checks:calm'}", DEAD)
    assert hollow(decoys(project)) == {"lax": "silent"}


def test_an_assertion_that_cannot_be_loaded_does_not_make_a_case_sound(project):
    project.setup("- {id: lax, input: Hello, python: 'absent:calm'}", DEAD)
    result = decoys(project)
    assert (result.code, [each["case"] for each in result.json["undecided"]]) == (3, ["lax"])


def test_a_suite_with_every_case_excused_is_inconclusive(project):
    project.setup("- {input: Hello, forbid_text: x, allow_decoys: on purpose}", DEAD)
    assert decoys(project).code == 3


def test_an_excuse_needs_a_reason(project):
    project.setup("- {input: Hello, forbid_text: x, allow_decoys: ''}", DEAD)
    assert decoys(project).code == 2


def test_the_hollow_tasks_of_tau_bench(project, real_data):
    result = decoys(TauBench(real_data).action_project(project))
    tasks = [12, 13, 15, 17, 18, 21, 24, 29, *range(35, 43), 47, 48, 49]
    assert len(tasks) == 19
    assert hollow(result) == {f"task-{number}": "silent" for number in tasks}
