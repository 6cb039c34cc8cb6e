import pytest


@pytest.fixture
def suite(project):
    project.setup("""
        - {id: a, tags: [red], input: x, require_text: x}
        - {id: b, tags: [blue], input: x, require_text: x}
    """)
    project.write("cases/dev/more.yaml", "{id: c, tags: red, input: x, require_text: x}")
    project.write("cases/holdout/h.yaml", "{id: h, input: x, require_text: x}")
    return project


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("", "abc"),
        ("--split holdout --reveal", "h"),
        ("--split all", "abc"),
        ("--split all --reveal", "abch"),
        ("cases/dev/more.yaml a", "ac"),
        ("--tag red --tag blue", "abc"),
        ("--tag red cases/dev/cases.yaml", "a"),
        ("a --tag red c", "ac"),
    ],
)
def test_a_selection_runs_its_cases_in_suite_order(suite, words, ids):
    result = suite.run(*words.split())
    assert result.code == 0, result
    assert list(result.verdicts) == list(ids)


@pytest.mark.parametrize(
    ("words", "advice"),
    [("a zzz", "zzz"), ("--tag redd", '"red"'), ("h", "--split"), ("b --tag red", "no case")],
)
def test_a_selection_that_misses_is_refused(suite, words, advice):
    result = suite.run(*words.split())
    assert result.code == 2 and advice in result.messages, result


@pytest.mark.slow
def test_a_sample_depends_on_its_seed_alone(project):
    project.setup("".join(f"- {{id: c{n:02}, input: x, require_text: x}}\n" for n in range(40)))
    first, again, other = (list(project.run("--sample", 5, "--seed", s).verdicts) for s in "112")
    assert len(first) == 5 and first == again == sorted(first)
    assert other != first
    assert len(project.run("--sample", 99).verdicts) == 40
