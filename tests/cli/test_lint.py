CASE = "{id: a, input: hi, require_text: [h, i]}"


def test_lint_counts_the_suite_and_runs_nothing(project):
    result = project.setup(CASE, "open('imported', 'w')").cli("lint", "--json")
    assert (result.code, result.json["command"], result.json["ok"]) == (0, "lint", True)
    assert (result.json["cases"], result.json["assertions"]) == (1, 2)
    assert {path.name for path in project.root.iterdir()} == {"agent.py", "cases", "evalkit.toml"}


def test_lint_lists_problems_of_the_adapter_and_of_every_split(project):
    project.setup(CASE, adapter='[adapters.a]\ntype = "pyton"\n')
    project.write("cases/holdout/h.yaml", "input: a\nforbid_txt: b\n")
    result = project.cli("lint")
    assert (result.code, result.out) == (2, "")
    assert "evalkit.toml:2: " in result.err
    assert 'h.yaml:2: unknown key "forbid_txt"; did you mean "forbid_text"?' in result.err


def test_a_reveal_that_shows_nothing_of_holdout_is_not_logged(project):
    project.setup("{input: a, requier_text: a}")
    project.write("cases/holdout/h.yaml", "{input: b, require_text: b}")
    assert project.cli("lint", "--reveal").code == 2
    assert not (project.root / "reports/holdout-log.jsonl").exists()
