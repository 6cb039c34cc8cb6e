import pytest

from tests.support import PYTHON_ADAPTER

CASE = "{id: a, input: hi, require_text: hi}"
TWO_ADAPTERS = PYTHON_ADAPTER + '[adapters.mute]\ntype = "python"\ntarget = "agent:mute"\n'
TWO_AGENTS = "reply = lambda text: text\nmute = lambda text: ''\n"


def test_every_bad_setting_is_refused_at_its_line(project):
    settings = {
        "concurency = 2": '"concurrency"',
        "k = 0": "k is 0",
        'timeout = "soon"': "timeout",
        "min_pass_rate = { dev = 90 }": "min_pass_rate.dev",
        "max_error_rate = -1": "max_error_rate",
        'sources = "agent.py"': "a list",
    }
    result = project.setup(CASE, config="\n".join(settings)).run()
    assert result.code == 2, result
    found = {(p["file"], p["line"]): p["message"] for p in result.json["problems"]}
    assert len(found) == len(settings)
    for line, words in enumerate(settings.values(), 1):
        assert words in found["evalkit.toml", line]


@pytest.mark.parametrize(
    ("config", "line", "words"),
    [
        (b"k = 1\nk = 2\n", 2, "duplicate key"),
        (b"k = 1\ntimeout = \n", 2, "TOML"),
        (b"# caf\xe9\n", 1, "UTF-8"),
        (b"k = 1\n", 1, "no adapter"),
        (b'[adapters.a]\ntype = "pyton"\n', 2, '"python"'),
        (b'sources = ["gone"]\n' + PYTHON_ADAPTER.encode(), 1, "matches no file"),
        (b'adapter = "locl"\n' + PYTHON_ADAPTER.encode(), 1, '"local"'),
        (TWO_ADAPTERS.encode(), 1, "--adapter"),
    ],
)
def test_an_unusable_configuration_is_refused(project, config, line, words):
    project.setup(CASE).write("evalkit.toml", config)
    result = project.run()
    [problem] = result.json["problems"]
    assert (result.code, problem["file"], problem["line"]) == (2, "evalkit.toml", line)
    assert words in problem["message"]


def test_the_root_is_found_upward_past_an_unrelated_pyproject(project):
    project.setup(CASE).write("lib/pyproject.toml", '[project]\nname = "lib"\n')
    assert project.run(cwd=project.root / "lib").verdicts == {"a": "pass"}


def test_configured_paths_start_at_the_root_and_flags_at_the_current_folder(project, tmp_path):
    project.setup(CASE, config='cases = "checks"\nreports = "out"')
    project.write("checks/b.yaml", "{id: b, input: hi, require_text: hi}")
    result = project.run("-C", "project", "project/checks", "--junit", "j.xml", cwd=tmp_path)
    assert result.verdicts == {"b": "pass"}
    assert result.json["run"].startswith("out/runs/")
    assert (tmp_path / "j.xml").is_file()


def test_pyproject_configures_a_project_but_not_beside_evalkit_toml(project):
    project.setup(CASE).write("pyproject.toml", PYTHON_ADAPTER.replace("[", "[tool.evalkit."))
    assert "one place" in project.run().messages
    (project.root / "evalkit.toml").unlink()
    assert project.run().verdicts == {"a": "pass"}


def test_no_project_is_refused_with_advice(project):
    result = project.run()
    assert result.code == 2 and "-C" in result.messages


def test_the_flag_overrides_the_configured_adapter(project):
    project.setup(CASE, TWO_AGENTS, 'adapter = "mute"', TWO_ADAPTERS)
    assert (project.run().code, project.run("--adapter", "local").code) == (1, 0)
