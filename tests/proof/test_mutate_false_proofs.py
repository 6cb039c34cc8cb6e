"""Red for the wrong reason is never `caught`, and a mutant that did not run never `survived`."""

import json
import signal
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import LOGGING_ADAPTER, alive, wait_until

SOURCES = 'sources = ["rules.py"]\n'
CASE = "{id: limit, input: hi, require_text: limit 50}"
LIMIT_AGENT = "import rules\ndef reply(text):\n    return f'limit {rules.LIMIT}'\n"


def mutate(project, code, **options):
    result = project.cli("mutate", "--json", **options)
    assert result.code == code, result
    return result.json, [mutant["outcome"] for mutant in result.json["mutants"]]


def rules_and(project, agent, config="", cases=CASE, rules="LIMIT = 50\n", **options):
    project.setup(cases, agent, SOURCES + config, **options).write("rules.py", rules)
    return project


@pytest.mark.slow
def test_a_syntax_error_and_a_dead_process_are_crashes(project):
    agent = """
        import os, rules
        exec("pass" if rules.LIMIT else "def (")
        def reply(text):
            return "limit 50" if rules.LIMIT == 50 else os._exit(0)
    """
    report, outcomes = mutate(rules_and(project, agent), 3)
    assert (outcomes, report["score"]) == (["crashed", "crashed"], None)
    assert "SyntaxError" in str(report["mutants"])


@pytest.mark.slow
def test_endless_loops_time_out_and_are_not_green(project):
    agent = """
        import rules
        def reply(text):
            while rules.LIMIT != 50:
                pass
            return "limit 50"
    """
    report, outcomes = mutate(rules_and(project, agent, "timeout = 1"), 3)
    assert (outcomes, report["score"], report["ok"]) == (["timeout", "timeout"], None, False)


@pytest.mark.slow
def test_a_cache_filled_by_another_run_hides_no_mutant(project, tmp_path):
    """With enough mutants that dependencies are preloaded and the work is shared out."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/memo.py").write_text("CACHE = {}\n")
    agent = """
        import rules
        AT_IMPORT = rules.limits()
        def reply(text):
            return str(rules.memo.CACHE.setdefault(text, AT_IMPORT))
    """
    limits = str(list(range(16)))
    case = json.dumps({"input": "hi", "require_text": limits})
    rules_and(
        project, agent, cases=case, rules=f"import memo\ndef limits():\n    return {limits}\n"
    )
    _, outcomes = mutate(project, 0, env={"PYTHONPATH": str(tmp_path / "site")})
    assert outcomes == ["caught"] * 17


@pytest.mark.slow
@pytest.mark.parametrize("how", ["path file", "finder"])
def test_mutants_reach_a_project_installed_in_editable_mode(project, tmp_path, how):
    venv.create(tmp_path / "env", symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    source = str(project.root / "src")
    (site / "shop_finder.py").write_text(
        "import importlib.machinery as machinery, sys\n"
        "class Finder:\n"
        "    def find_spec(name, path, target=None):\n"
        f"        return machinery.PathFinder.find_spec(name, [{source!r}])\n"
        "sys.meta_path.append(Finder)\n"
    )
    (site / "shop.pth").write_text(source if how == "path file" else "import shop_finder")
    run = json.dumps([str(tmp_path / "env/bin/python"), "agent.py"])
    adapter = f'[adapters.cli]\ntype = "command"\nmode = "text"\nrun = {run}\n'
    project.setup(CASE, "import shop\nprint('limit', shop.LIMIT)", 'sources = ["src"]', adapter)
    project.write("src/shop/__init__.py", "LIMIT = 50\n")
    assert mutate(project, 0)[1] == ["caught", "caught"]


@pytest.mark.slow
def test_an_agent_that_insists_on_the_original_has_no_survivors(project):
    agent = f"import sys\nsys.path.insert(0, {str(project.root)!r})\n{LIMIT_AGENT}"
    result = rules_and(project, agent).cli("mutate")
    assert result.code == 3 and "0 caught, 0 survived, 2 inert" in result.out
    assert "no mutant changed anything" in result.out


@pytest.mark.slow
@pytest.mark.parametrize("stamp", ["call", "0"], ids=["seen in control", "quiet in control"])
def test_a_failure_by_chance_is_not_a_catch(project, tmp_path, stamp):
    """The fourth call, which is the first mutant's, fails. That mutant is harmless."""
    agent = f"""
        import rules
        def reply(text):
            with open({str(tmp_path / "calls")!r}, "a") as log:
                log.write(".")
                call = log.tell()
            text = "sorry" if call == 4 else f"limit {{rules.LIMIT}}"
            return {{"text": text, "state": {{"request": {stamp}}}}}
    """
    _, outcomes = mutate(
        rules_and(project, agent, rules="UNUSED = 1\nLIMIT = 50\n", adapter=LOGGING_ADAPTER), 0
    )
    assert outcomes == ["inert", "inert", "caught", "caught"]


def snapshot(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return {p: p.read_bytes() for p in files if not p.is_relative_to(project.root / "reports")}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [None, signal.SIGINT, signal.SIGKILL], ids=["end", "int", "kill"])
def test_files_are_untouched_and_nothing_is_left(project, tmp_path, stop):
    pids, hold, temporary = tmp_path / "pids", tmp_path / "hold", tmp_path / "temporary"
    temporary.mkdir()
    agent = f"""
        import os, time, rules
        def reply(text):
            open("notes.txt", "w").write("written by the agent")
            with open({str(pids)!r}, "a") as log:
                print(os.getpid(), os.getppid(), file=log)
            if {bool(stop)} and rules.LIMITS and rules.LIMITS[-1] != 15:
                if not os.path.exists({str(hold)!r}):
                    open({str(hold)!r}, "w")
                    time.sleep(60)
            return f"limit 50 {{rules.LIMITS}}"
    """
    limits = str(list(range(16)))
    case = json.dumps({"input": "hi", "require_text": limits})
    rules_and(
        project,
        agent,
        cases=case,
        rules=f"\ufeffLIMITS = {limits}\r\n".encode(),
        adapter=LOGGING_ADAPTER,
    )
    before = snapshot(project)
    # A shell's background job ignores Ctrl-C, and would pass that on.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = project.start("mutate", env={"TMPDIR": str(temporary)})
    signal.signal(signal.SIGINT, inherited)
    if stop:
        wait_until(hold.exists)
        process.send_signal(stop)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == {None: 0, signal.SIGINT: 130, signal.SIGKILL: -9}[stop], errors
    assert "Traceback" not in errors
    started = set(pids.read_text().split())
    wait_until(lambda: not any(map(alive, started)) and not any(temporary.iterdir()), 15)
    assert snapshot(project) == before
    if stop:
        report, outcomes = mutate(project, 0)
        assert report["resumed"] > 0 and outcomes == ["caught"] * 17
