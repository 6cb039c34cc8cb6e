import re

import pytest

CASE = "{id: a, input: hi, require_text: hi}"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("rnu", '"run"'),
        ("run --bogus", "--bogus"),
        ("run -k 0", "from 1 to 10,000"),
        ("run -j 0", "1 or more"),
        ("run --split test", "holdout"),
        ("run --resume --failed", "not allowed"),
        ("run --resume a", "no selection"),
        ("run --junit cases", "folder"),
        ("run -C nowhere", "not a folder"),
    ],
)
def test_bad_usage_is_refused_as_json(project, words, advice):
    result = project.setup(CASE).cli(*words.split(), "--json")
    assert (result.code, result.json["format"], result.json["ok"]) == (2, 1, False)
    assert set(result.json["problems"][0]) == {"file", "line", "message"}
    assert advice in result.messages


def test_a_run_imports_only_what_it_uses(project):
    result = project.setup(CASE).run("-k", 2, "--split=dev", env={"PYTHONVERBOSE": "1"})
    loaded = set(re.findall(r"^import '([\w.]+)'", result.err, re.MULTILINE))
    assert result.code == 0 and {"typer", "evalkit.commands.run"} <= loaded
    assert not loaded & {"rich", "pydantic", "evalkit.cli.proofs", "evalkit.gate", "evalkit.proof"}


@pytest.mark.slow
def test_help_and_version_need_no_project(project):
    assert "lint" in project.cli("--help").out
    assert "--regrade" in project.cli("run", "--help").out
    assert project.cli("--version").out.startswith("evalkit ")


@pytest.mark.parametrize("flags", [[], ["--in-process"]])
def test_stdout_holds_only_json_whatever_the_agent_prints(project, flags):
    agent = """
        import os
        print("importing")

        def reply(text):
            print("thinking")
            os.write(1, b"raw")
            return text
    """
    assert project.setup(CASE, agent).run(*flags).verdicts == {"a": "pass"}


def test_k_on_the_command_line_overrides_every_case(project):
    project.setup("{id: a, k: 5, input: hi, require_text: hi}")
    assert project.run("-k", 2).json["cases"][0]["trials"] == ["pass", "pass"]
