"""Builds and checks run in the sandbox under a fault, and every output says when it is off."""

import json
import socket
import sys

import pytest

from evalkit.gate.base.settings import _widens
from tests.support import PYTHON_ADAPTER, Project

CASE = "{id: limit, input: hi, require_text: limit 50}"
AGENT = "import rules\ndef reply(text):\n    return f'limit {rules.LIMIT}'\n"
RULES = "LIMIT = 50\n"
OFF = "sandbox = false"


def with_check(project, code, more="", config=""):
    """Gives the project a check that runs `code`, and a probe that should turn it red."""
    run = json.dumps([sys.executable, "check.py"])
    check = f'[[gate.check]]\nname = "tests"\ntype = "command"\nrun = {run}\n{more}\n'
    project.write("evalkit.toml", f"{config}\n{check}")
    project.write("check.py", f"import os, socket, subprocess, rules\n{code}\n")
    project.write("rules.py", RULES)
    edit = {"file": "rules.py", "find": "50", "replace": "51"}
    probe = {"id": "a", "breaks": "gate:tests", "edits": edit, "output": "AssertionError"}
    project.write("probes/a.json", json.dumps(probe))
    return project


def probed(project):
    [probe] = project.cli("probe", "--json").json["probes"]
    return probe["outcome"], probe["message"]


@pytest.mark.slow
@pytest.mark.parametrize("told", ["", 'failure = "AssertionError"'])
def test_a_refused_write_is_no_catch_until_its_path_is_allowed(project, tmp_path, told):
    kept = Project(tmp_path / "outside").write("kept", "old")
    code = f"""if rules.LIMIT != 50:
    try:
        open({str(kept)!r}, "w").write("new")
    except OSError:
        pass
assert rules.LIMIT == 50"""
    outcome, message = probed(with_check(project, code, told))
    assert (outcome, kept.read_text()) == ("crashed", "old")
    assert str(kept) in message and "paths" in message
    with_check(project, code, f'{told}\nsandbox = {{paths = ["../outside"]}}')
    assert (probed(project)[0], kept.read_text()) == ("caught", "new")


@pytest.mark.slow
def test_a_mutants_tests_reach_no_listener(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        code = f"assert rules.LIMIT == 50 or socket.socket().connect({listener.getsockname()})"
        config = 'sources = ["rules.py"]\n[mutation]\nagainst = ["gate:tests"]'
        with_check(project, code, 'failure = "Error"', config)
        mutants = project.cli("mutate", "--json").json["mutants"]
        assert {mutant["outcome"] for mutant in mutants} == {"crashed"}
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.slow
def test_a_build_cannot_write_outside_the_copy(project, tmp_path):
    build = json.dumps(["sh", "-c", f"touch {tmp_path / 'built'}"])
    result = with_check(project, "", config=f"build = {build}").cli("probe")
    assert result.code == 2 and "[gate.check.sandbox]" in result.text
    assert not (tmp_path / "built").exists()


@pytest.mark.slow
def test_fuzzing_never_credits_the_agent_with_a_refusal(project, tmp_path):
    agent = f"""
        import contextlib
        def reply(text):
            with contextlib.suppress(OSError):
                text == "pay" and open({str(tmp_path / "paid")!r}, "w")
            return "fine"
    """
    cases = [{"id": text, "input": text, "require_text": "fine"} for text in ("hi", "pay")]
    suite = {"cases": cases, "invariants": [{"id": "polite", "forbid_text": "rude"}]}
    project.setup(json.dumps(suite), agent, "max_error_rate = 1.0")
    result = project.cli("fuzz", "--examples", 10, "--seed", 1)
    assert result.code == 3 and "the sandbox refused a write" in result.out
    assert not (tmp_path / "paid").exists()


def test_fuzzing_a_hosted_agent_asks_for_the_setting(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        project.setup(CASE, adapter=f'[adapters.far]\ntype = "http"\nurl = "{url}"')
        project.write("cases/invariants.yaml", "invariants: [{id: polite, forbid_text: rude}]")
        result = project.cli("fuzz", timeout=20)
    assert result.code == 2 and OFF in result.text


@pytest.mark.slow
def test_git_reaches_neither_a_remote_nor_the_checkout(project, tmp_path):
    remote = Project(tmp_path / "remote.git")
    remote.git("init", "-q", "--bare")
    code = f"""assert not subprocess.getoutput("git remote")
if rules.LIMIT != 50:
    os.system("git push origin HEAD:refs/heads/a; git push {remote.root} HEAD:refs/heads/b")
    os.system("git reset --hard; git -C {project.root} reset --hard")"""
    with_check(project, code).write("notes", "committed")
    project.commit()
    project.git("remote", "add", "origin", str(remote.root))
    notes = project.write("notes", "edited")
    assert probed(project)[0] in ("missed", "crashed")
    assert (remote.git("for-each-ref"), notes.read_text()) == ("", "edited")


@pytest.mark.slow
def test_every_output_says_that_it_is_off(project):
    invariants = "invariants: [{id: polite, forbid_text: rude}]"
    project.setup(CASE, AGENT, 'sources = ["rules.py"]', f"{PYTHON_ADAPTER}{OFF}")
    project.write("rules.py", RULES)
    project.write("cases/invariants.yaml", invariants)
    for words in ("run", "probe", "mutate", "fuzz --examples 3", "gate --only cases"):
        assert OFF in project.cli(*words.split()).out, words
        assert OFF in project.cli(*words.split(), "--json").json["sandbox"], words
    assert OFF in (project.root / "reports/gate.json").read_text()
    for form in ("html", "md", "junit", "csv"):
        project.cli("report", "--format", form, "-o", "out")
        assert OFF in (project.root / "out").read_text(), form


@pytest.mark.parametrize(
    ("old", "new", "is_wider"),
    [
        (None, False, True),
        (False, {"hosts": ["a.test"]}, False),
        (None, {"drop": ["a.test"]}, True),
        ({"drop": ["a.test"]}, {"hosts": ["a.test"]}, True),
        ({"hosts": ["a.test", "b.test"]}, {"hosts": ["b.test"]}, False),
        ({"hosts": ["*.a.test"]}, {"hosts": ["b.a.test"]}, False),
        ({"hosts": ["b.a.test"]}, {"hosts": ["*.a.test"]}, True),
        ({"paths": ["../cache"]}, {"paths": ["../cache/a"]}, False),
        ({"paths": [".."]}, {"paths": ["../.."]}, True),
        ({"paths": ["../cache"]}, True, False),
    ],
)
def test_what_counts_as_wider(old, new, is_wider):
    assert _widens(old, new) == is_wider


@pytest.mark.slow
def test_only_widening_is_a_loosening(project):
    def loosenings(setting):
        with_check(project, "", setting, f"{PYTHON_ADAPTER}{setting}")
        return project.cli("gate", "--only", "base", "--base", base).out.count("wider sandbox")

    both = 'sandbox = {hosts = ["a.test", "b.test"]}'
    with_check(project.setup(CASE, AGENT), "", both, f"{PYTHON_ADAPTER}{both}")
    base = project.commit()
    assert loosenings('sandbox = {hosts = ["a.test"]}') == 0
    assert loosenings(OFF) == 2
