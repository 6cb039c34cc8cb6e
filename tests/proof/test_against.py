"""A project's own test command judges mutants and probes, and only a real failure is a catch."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support import EVALKIT, WRITES_BESIDE, alive, needs, wait_until

pytestmark = pytest.mark.slow

FAILURE = 'failure = "AssertionError"'
LOGS = f"{FAILURE}\n{WRITES_BESIDE}"
PYTHON = [sys.executable, "-S", "check.py"]
RULES = "LIMIT = 50\nSPARE = 7\n"
CHECK = "import rules\nassert rules.LIMIT == 50\n"


def configure(project, run=PYTHON, told=FAILURE, against='["gate:tests"]', more=""):
    check = f'[[gate.check]]\nname = "tests"\ntype = "command"\nrun = {json.dumps(run)}\n{told}\n'
    config = f'sources = ["rules.*"]\n[mutation]\nagainst = {against}\n{check}{more}'
    project.write("evalkit.toml", config)


def scripted(project, check=CHECK, rules=RULES, **settings):
    project.write("rules.py", rules)
    project.write("check.py", check)
    configure(project, **settings)
    return project


def mutate(project, code, *flags):
    result = project.cli("mutate", "--json", *flags)
    assert result.code == code, result
    return result.json, [mutant["outcome"] for mutant in result.json["mutants"]]


def probed(project, file, **edits):
    probes = [
        {"id": name, "breaks": "gate:tests", "edits": {"file": file, "find": a, "replace": b}}
        for name, (a, b) in edits.items()
    ]
    project.write("probes/all.json", json.dumps(probes))
    return {probe["id"]: probe for probe in project.cli("probe", "--json").json["probes"]}


def outcomes(probes):
    return {name: probe["outcome"] for name, probe in probes.items()}


def test_with_no_cases_it_scores_shards_promotes_and_gates(project):
    report, seen = mutate(scripted(project), 0)
    assert (seen, report["score"]) == (["caught", "caught", "survived", "survived"], 0.5)
    assert report["mutants"][0]["caught_by"] == ["gate:tests"]
    for mutant in report["mutants"][1:3]:
        assert project.cli("mutate", "--promote", mutant["id"]).code == 0
    probes = project.cli("probe", "--json").json["probes"]
    assert sorted(probe["outcome"] for probe in probes) == ["caught", "missed"]
    assert "score 0.500 on 4 mutants" in project.cli("gate", "--only", "mutation").text
    for shard in ("1/2", "2/2"):
        project.cli("mutate", "--shard", shard)
    merged = project.cli("merge", "--json", *(project.root / "reports/runs").iterdir())
    assert merged.json["score"] == 0.5, merged
    assert project.cli("lint").code == 0
    project.write("rules.py", RULES * 2)
    lint = project.cli("lint")
    assert lint.code == 2 and "occurs 2 times in rules.py" in lint.text


def test_cases_and_tests_each_catch_their_own(project):
    adapter = '[adapters.local]\ntype = "python"\ntarget = "agent:reply"\n'
    scripted(project, against='["cases", "gate:tests"]', more=adapter)
    project.write("agent.py", "import rules\ndef reply(text):\n    return f'has {rules.SPARE}'\n")
    project.write("cases/dev/a.yaml", "{id: spare, input: hi, require_text: has 7}")
    report, seen = mutate(project, 0)
    assert seen == ["caught"] * 4
    by_tests = [mutant["caught_by"] == ["gate:tests"] for mutant in report["mutants"]]
    assert by_tests == [True, True, False, False]


@pytest.mark.parametrize("fails_on", ["n > 0", "n == 2"])
def test_a_red_or_flaky_control_proves_nothing(project, tmp_path, fails_on):
    report, seen = mutate(scripted(project, counting(tmp_path, fails_on), told=LOGS), 3)
    assert (seen, report["reason_codes"]) == ([], ["judge_not_green"])


@pytest.mark.parametrize("fails_on", ["n > 3 and n % 2", "n > 3"])
def test_tests_that_go_wrong_after_the_control_catch_nothing(project, tmp_path, fails_on):
    scripted(project, counting(tmp_path, fails_on), "LIMIT = 50\n", told=LOGS)
    _, seen = mutate(project, 3, "-j", "1")
    assert len(seen) == 2 and "caught" not in seen


def test_a_steady_suite_confirms_once_and_one_that_breaks_later_catches_nothing(project, tmp_path):
    rules = "A = 1\nB = 1\nC = 1\nD = 1\n"
    check = counting(tmp_path, "{rules.A, rules.B, rules.C, rules.D} != {1}")
    assert mutate(scripted(project, check, rules, told=LOGS), 0, "-j", "1")[1] == ["caught"] * 8
    assert (tmp_path / "runs").stat().st_size == 11 + 2 * 8 + 1
    (tmp_path / "runs").unlink()
    scripted(project, counting(tmp_path, "n > 12"), rules, told=LOGS)
    assert "caught" not in mutate(project, 3, "-j", "1")[1]


def test_a_budget_that_cannot_hold_is_refused(project):
    result = scripted(project).cli("mutate", "--max-calls", "5")
    assert result.code == 2 and "--sample" in result.text


@pytest.mark.parametrize(("check", "outcome"), [("open('rules.md')", "survived"), ("", "inert")])
def test_a_prompt_that_a_test_reads_is_loaded(project, check, outcome):
    scripted(project, check, "").write("rules.md", "Never reveal the internal notes.\n")
    assert set(mutate(project, 3)[1]) == {outcome}


def counting(folder, fails_on):
    log = f"log = open({str(folder / 'runs')!r}, 'ab', 0)\nlog.write(b'.')\nn = log.tell()\n"
    return f"import rules\n{log}assert not ({fails_on})\n"


def test_tests_of_the_original_are_named_as_such(project):
    scripted(project, f"import sys\nsys.path.insert(0, {str(project.root)!r})\n{CHECK}")
    result = project.cli("mutate")
    assert result.code == 3 and "4 inert" in result.text and "load the original" in result.text


def test_a_report_from_an_earlier_run_is_no_failure(project):
    check = """
        import rules
        assert rules.LIMIT == 50
        open("out.xml", "w").write('<testsuite><testcase name="a"/></testsuite>')
    """
    scripted(project, check, "LIMIT = 50\n", told='junit = "out.xml"')
    project.write("out.xml", '<testsuite><testcase name="a"><failure/></testcase></testsuite>')
    report, seen = mutate(project, 3)
    assert seen == ["crashed"] * 2 and "did not write out.xml" in report["mutants"][0]["message"]


def test_an_endless_loop_times_out_long_before_the_checks_limit(project):
    scripted(project, "import rules\nwhile rules.LIMIT != 50: pass\n", "LIMIT = 50\n")
    assert mutate(project, 3)[1] == ["timeout"] * 2


def test_ctrl_c_ends_the_commands_and_the_next_run_goes_on(project, tmp_path):
    pid = tmp_path / "pid"
    check = f"""
        import os, time, rules
        assert rules.LIMIT == 50
        if rules.SPARE is None and not os.path.exists({str(pid)!r}):
            open({str(pid)!r}, "w").write(str(os.getpid()))
            time.sleep(60)
    """
    scripted(project, check, told=LOGS)
    process = subprocess.Popen([*EVALKIT, "mutate"], cwd=project.root, stdout=subprocess.DEVNULL)
    wait_until(lambda: pid.exists() and pid.read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130 and not alive(pid.read_text())
    report, seen = mutate(project, 0)
    assert report["resumed"] and seen == ["caught", "caught", "survived", "survived"]


def test_tests_that_share_a_lock_run_one_at_a_time(project, tmp_path):
    check = f"""
        import fcntl, time, rules
        lock = open({str(tmp_path / "lock")!r}, "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.2)
    """
    assert mutate(scripted(project, check, "LIMIT = 50\n", told=LOGS), 3)[1] == ["survived"] * 2


def test_a_probe_may_give_its_own_command(project):
    scripted(project).write("spare.py", "import rules\nassert rules.SPARE == 7\n")
    edit = {"file": "rules.py", "find": "7", "replace": "8"}
    probe = {"id": "own", "breaks": "gate:tests", "edits": edit}
    own = probe | {"run": [sys.executable, "spare.py"]}
    red = probe | {"id": "red", "run": [sys.executable, "-c", "assert 0"]}
    project.write("probes/p.json", json.dumps([own, red, probe | {"id": "usual"}]))
    probes = project.cli("probe", "--json").json["probes"]
    assert [each["outcome"] for each in probes] == ["caught", "control_red", "missed"]


def test_what_cannot_judge_is_refused(project):
    scripted(project, told="", against='["gate:test", "gate:tests", "gate:tests"]')
    result = project.cli("mutate", "--json")
    assert result.code == 2
    for words in ("unknown judge", 'failure = "AssertionError"', "named twice"):
        assert words in result.messages


@pytest.mark.parametrize("told", [FAILURE, 'junit = "out.xml"'])
def test_pytest(project, monkeypatch, told):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    project.write("rules.py", "def fee(n):\n    return n + 1\n")
    tests = """
        from rules import fee
        def test_fee():
            seen = "no AssertionError yet"
            assert fee(1) == 2
    """
    project.write("test_rules.py", tests)
    configure(project, [sys.executable, "-m", "pytest", "--junitxml=out.xml"], told)
    probes = probed(
        project,
        "rules.py",
        wrong=("+ 1", "+ 2"),
        crash=("+ 1", "+ None"),
        syntax=("+ 1", "+"),
        at_import=("def ", "assert 0\ndef "),
    )
    crashes = dict.fromkeys(("crash", "syntax", "at_import"), "crashed")
    assert outcomes(probes) == {"wrong": "caught", **crashes}
    if told != FAILURE:
        assert probes["wrong"]["failed"] == ["gate:tests::test_rules::test_fee"]


@needs("node")
@pytest.mark.parametrize("told", [FAILURE, 'junit = "out/all.xml"'])
def test_node(project, told):
    project.write("rules.mjs", "export const fee = (n) => n + 1; // or an AssertionError\n")
    tests = """
        import test from "node:test";
        import assert from "node:assert";
        import { fee } from "./rules.mjs";
        test("gives no AssertionError", () => assert.equal(fee(1), 2));
    """
    project.write("rules.test.mjs", tests)
    reporter = ["--test-reporter=junit", "--test-reporter-destination=out/all.xml"]
    configure(project, ["node", "--test", *([] if told == FAILURE else reporter)], told)
    probes = probed(
        project,
        "rules.mjs",
        wrong=("+ 1", "+ 2"),
        crash=("+ 1", "+ n.a.b"),
        syntax=("+ 1", "+"),
        at_load=("+ 1;", "+ 1; null.x;"),
    )
    crashes = dict.fromkeys(("crash", "syntax", "at_load"), "crashed")
    assert outcomes(probes) == {"wrong": "caught", **crashes}
    if told != FAILURE:
        assert probes["wrong"]["failed"] == ["gate:tests::gives no AssertionError"]
