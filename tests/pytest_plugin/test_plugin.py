import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.support import Result, alive

AGENT = """
import os
from pathlib import Path

with open("imports", "a") as log:
    print(os.getpid(), file=log)

def reply(text):
    with open("heard", "a") as log:
        print(os.getpid(), text, file=log)
    if text == "crash":
        raise ValueError("broken on purpose")
    if text.startswith("once"):
        try:
            Path(text).touch(exist_ok=False)
        except FileExistsError:
            return "fine"
        return "rude" if "rude" in text else "wrong"
    return text
"""
CASES = """
invariants: [{id: polite, says: Never be rude., forbid_text: rude}]
cases:
  - {id: passes, input: hello, require_text: hello, tags: [smoke]}
  - id: fails
    turns: [{input: good morning}, {input: 远山, require_text: near hills}]
  - {id: crashes, input: crash, require_text: a}
  - {id: unobserved, input: a, forbid_action: PAY}
  - {id: skipped, input: a, require_text: a, skip: waits for billing}
  - {id: flaky, input: once-a, require_text: fine, k: 3}
  - {id: forgiven, input: once-b, require_text: fine, k: 3, min_pass: 2}
  - {id: violates, input: once-rude, require_text: fine, k: 3, min_pass: 2}
  - {id: quokka, split: holdout, input: quokka, require_text: quokka}
"""
PASSING = "- {id: a, input: a, require_text: a}"


def session(project, *args, env=None):
    """The result, with each test's outcome as `outcomes`."""
    xml = project.root.parent / "outcomes.xml"
    inherited = {k: v for k, v in project.environment(env).items() if not k.startswith("PYTEST_")}
    plugins = ["-p", "evalkit.pytest_plugin", *["-p", "xdist.plugin"] * ("-n" in args)]
    command = [sys.executable, "-m", "pytest", *plugins, "-rs", f"--junitxml={xml}", *args]
    inherited["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = {"capture_output": True, "text": True, "timeout": 120}
    result = Result(subprocess.run(command, cwd=project.root, env=inherited, **options))
    tests = ElementTree.parse(xml).iter("testcase") if xml.exists() else ()
    result.outcomes = {t.get("name"): t[0].tag if len(t) else "pass" for t in tests}
    return result


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_dev_cases_get_the_verdicts_of_run_beside_ordinary_tests(project, workers):
    project.setup(CASES, AGENT)
    project.write("pytest.ini", "[pytest]\ntestpaths = tests")
    project.write("tests/test_own.py", "def test_own(): assert True")
    project.write("cases/dev/build/deep.yaml", "{id: deep, input: a, require_text: a}")
    project.write("cases/holdout/a.yaml", "{id: quokka2, input: quokka, require_text: quokka}")
    result = session(project, "--evalkit", *workers)
    assert result.code == 1 and result.outcomes == {
        **dict.fromkeys(["test_own", "passes", "forgiven", "deep"], "pass"),
        **dict.fromkeys(["fails", "crashes", "unobserved", "flaky", "violates"], "failure"),
        "skipped": "skipped",
    }, result
    for words in (
        *("1 user    good morning", "2 agent   远山", "near hills", "cases/dev/cases.yaml:5"),
        *("ERROR cases/dev/cases.yaml:6", "broken on purpose", "Never be rude."),
        *("2 of 3 trials passed", "waits for billing", "4 of 8 passed, 2 failed, 2 errored"),
    ):
        assert words in result.out, (words, result)
    heard, imports = ((project.root / name).read_text() for name in ("heard", "imports"))
    assert "quokka" not in result.text + heard and not (project.root / "reports").exists()
    assert 1 <= len(imports.split()) <= (2 if workers else 1)
    assert not any(alive(pid) for pid in {row.split()[0] for row in (heard + imports).splitlines()})


@pytest.mark.slow
def test_cases_are_picked_by_keyword_tag_and_node_id(project):
    project.setup(CASES, AGENT)
    picked = session(project, "--evalkit", "-k", "smoke or forgiven")
    assert (picked.code, set(picked.outcomes)) == (0, {"passes", "forgiven"})
    named = session(project, "--evalkit", "cases/dev/cases.yaml::passes")
    assert (named.code, named.outcomes) == (0, {"passes": "pass"})
    assert session(project, "--evalkit", "cases/dev/cases.yaml::quokka").code == 4
    assert session(project, "--evalkit", "-k", "skipped").code == 1  # nothing was checked


@pytest.mark.slow
def test_collecting_starts_no_agent_and_odd_ids_can_be_run(project):
    cases = r"""
        - {id: "a::b[1] ##[error]\e[2J", input: "x\n::error::obeyed", require_text: missing}
    """
    project.setup(cases, AGENT)
    github = {"GITHUB_ACTIONS": "true"}
    node = session(project, "--evalkit", "--co", "-q", env=github).out.split("\n")[0]
    assert not (project.root / "imports").exists()
    result = session(project, "--evalkit", node, env=github)
    assert result.code == 1 and "obeyed" in result.out, result
    assert not any(bad in result.text for bad in ("\x1b", "##[", "::error"))


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "workers", "code"), [(0.5, [], 0), (0.2, ["-n", "2"], 1)])
def test_a_violation_rate_is_judged_over_the_session(project, rate, workers, code):
    project.setup(f"""
        invariants: [{{id: polite, forbid_text: rude, max_violation_rate: {rate}}}]
        cases: [{{id: a, input: rude, require_text: r}}, {{id: b, input: r, require_text: r, k: 3}}]
    """)
    result = session(project, "--evalkit", *workers)
    assert result.outcomes == {"a": "pass", "b": "pass"} and "violated in 1 of 4" in result.out
    assert result.code == project.run().code == code


def test_bad_cases_are_a_usage_error_with_every_line(project):
    project.setup("- {input: a, requier_text: a}\n- {input: b, require_text: b, k: 0}")
    result = session(project, "--evalkit")
    assert result.code == 4 and "Traceback" not in result.text
    assert all(f"cases/dev/cases.yaml:{line}:" in result.err for line in (1, 2)), result


@pytest.mark.slow
@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_an_agent_that_cannot_start_is_a_usage_error(project, workers):
    result = session(project.setup(PASSING, "import absent"), "--evalkit", *workers)
    assert result.code == 4 and "evalkit.toml:1: adapter local cannot start" in result.out, result


def test_another_adapter_can_be_chosen(project):
    project.setup(
        PASSING, config='adapter = "local"\n[adapters.old]\ntype="replay"\npath="r.jsonl"'
    )
    project.write("r.jsonl", '{"case": "a", "input": "a", "text": "other"}')
    assert session(project, "--evalkit", "--evalkit-adapter", "old").outcomes == {"a": "failure"}


@pytest.mark.slow
def test_the_installed_plugin_costs_nothing_without_the_flag(project):
    project.setup("not: [valid")
    source = """
        import sys
        def test_modules():
            loaded = {name for name in sys.modules if name.startswith(("evalkit", "msgspec"))}
            assert loaded == {"evalkit", "evalkit.pytest_plugin"}
    """
    project.write("test_own.py", source)
    env = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest"]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, timeout=120)
    assert done.returncode == 0 and b"1 passed" in done.stdout, done.stdout


@pytest.mark.slow
def test_a_program_that_cannot_start_is_a_usage_error(project):
    project.setup(PASSING, adapter='[adapters.a]\ntype = "command"\nrun = ["./missing"]')
    result = session(project, "--evalkit")
    assert (result.code, "adapter a cannot start" in result.text) == (4, True), result
