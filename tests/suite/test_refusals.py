import pytest

GOOD = "- {id: good, input: hi, require_text: hi}\n"
BAD_CASES = {
    "input: a, requre_text: a": '"require_text"',
    "input: a": "no assertion",
    "input: a, require_text: []": "empty",
    "input: a, require_text: ''": "empty",
    "input: a, forbid_text: {regex: ''}": "empty",
    "input: a, forbid_text: {regex: '('}": "forbid_text",
    "input: a, state: {}": "empty",
    "input: a, state: {a..b: 1}": "dotted",
    "input: a, require_text: a, k: 0": "k must be",
    "input: a, require_text: a, k: 10001": "10,000",
    "input: a, require_text: a, k: true": "k must be",
    "input: a, require_text: a, min_pass: 0": "min_pass must be",
    "input: a, require_text: a, k: 2, min_pass: 3": "raise k",
    "input: a, require_text: Hi, forbid_text: hi": "can do both",
    "input: a, action: [PAY], forbid_action: PAY": "can do both",
    "turns: [{input: a, require_text: x}], forbid_text: x": "can do both",
    "input: a, forbid_action: PAYY": '"PAY"',
    "input: a, turns: [{input: b}], require_text: a": "not both",
    "turns: [], require_text: a": "empty",
    "turns: [hello], require_text: a": "a turn must be",
    "turns: [{require_text: a}]": "no input",
    "input: [a], require_text: a": "text or a mapping",
    "input: a, require_text: a, split: holdot": '"holdout"',
    "input: a, require_text: a, skip: true": "reason",
    "input: a, expr: txet == 'a'": "txet",
    "input: a, expr: \"'PAY' in actions\"": "action_names",
    "input: a, python: check": "module:function",
    "input: a, schema: gone.json": "gone.json",
    "input: a, require_text: a, tools: {PAY: {reslt: 1}}": '"result"',
    "input: a, require_text: a, tools: {PAY: {status: fine}}": "status",
    "id: good, input: a, require_text: a": "duplicate id",
}
BAD_INVARIANTS = {
    "forbid_text: a": "no id",
    "id: i1": "no assertion",
    "id: i2, forbid_text: a, wen: 'true'": '"when"',
    "id: i3, forbid_text: a, when: stat.x": "stat",
    "id: i4, forbid_text: a, at: start": "start",
    "id: i5, forbid_text: a, max_violation_rate: 5": "0 to 1",
    "id: i6, expr: item.text == 'a'": "item",
}


@pytest.mark.parametrize(
    ("first_lines", "faults"), [(GOOD, BAD_CASES), ("invariants:\n", BAD_INVARIANTS)]
)
def test_every_fault_is_named_at_its_line_and_nothing_runs(project, first_lines, faults):
    text = first_lines + "".join(f"- {{{fault}}}\n" for fault in faults)
    project.setup(text, "open('imported', 'w')", 'actions = ["PAY"]')
    result = project.run()
    assert result.code == 2, result
    problems = result.json["problems"]
    assert {problem["file"] for problem in problems} == {"cases/dev/cases.yaml"}
    for line, (fault, words) in enumerate(faults.items(), 2):
        assert any(p["line"] == line and words in p["message"] for p in problems), (fault, problems)
    assert not (project.root / "imported").exists()
    assert not (project.root / "reports").exists()


def test_faults_of_whole_files_are_listed_together(project):
    files = {
        "twice.yaml": ("input: a\nrequire_text: a\nrequire_text: b\n", "duplicate"),
        "twice.json": ('{"input": "a", "input": "b", "require_text": "a"}', "duplicate"),
        "latin.yaml": (b"input: caf\xe9\nrequire_text: a\n", "UTF-8"),
        "deep.yaml": ("given: " + "[" * 200 + "]" * 200, "100"),
        "cycle.yaml": ("given: &a [*a]\n", "alias"),
        "misspelt.yaml": ("casess: []\n", '"cases"'),
        "defaults.yaml": ("defaults: {k: 2}\n", "has none"),
        "old.xls": (b"x", "XLSX"),
    }
    project.setup(GOOD)
    for name, (content, _) in files.items():
        project.write(f"cases/{name}", content)
    result = project.run()
    assert result.code == 2
    found = {problem["file"]: problem["message"] for problem in result.json["problems"]}
    for name, (_, words) in files.items():
        assert words in found[f"cases/{name}"]


@pytest.mark.parametrize(
    ("cases", "words"),
    [
        ("[]", "no cases"),
        ("{input: a, invariants_only: true}", "no invariant"),
        ("{id: a, require_text: a}", "no input"),
    ],
)
def test_a_suite_that_could_check_nothing_is_refused(project, cases, words):
    result = project.setup(cases).run()
    assert result.code == 2 and words in result.messages, result
