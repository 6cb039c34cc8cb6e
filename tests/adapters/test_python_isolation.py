"""Whatever a Python agent does, it costs its own trial and no more."""

import pytest

from tests.adapters.scenarios import assert_all_ended, assert_errors, cases_for, noted_pids

UNRULY = """
import ctypes, os, resource, sys, time
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def reply(text):
    with open("pids", "a") as pids:
        pids.write(f"{os.getpid()}\\n")
    if text == "hang":
        time.sleep(600)
    while text == "spin":
        pass
    while text == "endless-print":
        print("noise" * 100)
    if text == "flood":
        print("noise" * 400_000)
        os.write(2, b"\\xff" * 60_000)
    if text == "raise":
        raise ValueError("no such order")
    if text == "interrupt":
        raise KeyboardInterrupt
    if text == "prompt":
        input()
    if text == "exit":
        sys.exit(0)
    if text == "hard-exit":
        os._exit(7)
    if text == "segfault":
        ctypes.string_at(0)
    return "fine"
"""
CAUSES = {
    "hang": "timed out",
    "spin": "timed out",
    "endless-print": "timed out",
    "raise": "no such order",
    "interrupt": "KeyboardInterrupt",
    "prompt": "EOFError",
    "exit": "SystemExit",
    "hard-exit": "status 7",
    "segfault": "signal 11",
}


@pytest.mark.slow
def test_an_unruly_agent_costs_only_its_own_trial(project):
    inputs = [text for name in [*CAUSES, "flood"] for text in (name, f"after-{name}")]
    result = project.setup(cases_for(inputs), UNRULY, "timeout = 2").run("-j", 3)
    assert_errors(result, CAUSES, set(inputs) - set(CAUSES))
    assert len(noted_pids(project)) == len(inputs), "each turn is sent once"
    assert "noise" not in result.err
    assert_all_ended(project)


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        ("import not_installed_anywhere\n", "not_installed_anywhere"),
        ("\ndef reply(:\n", "agent.py:1"),
        ("def replay(text): ...\n", "reply"),
        ("reply = 3\n", "not a function"),
        ("import sys\nsys.exit('set the key')\n", "set the key"),
        ("import os\nos._exit(5)\n", "status 5"),
    ],
)
def test_an_import_that_fails_is_refused_once(project, agent, cause):
    result = project.setup(cases_for("abc"), agent).run()
    assert (result.code, len(result.json["problems"])) == (2, 1), result
    assert cause in result.messages


def test_a_thread_that_the_import_started_runs_in_every_worker(project):
    agent = """
        import os
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()
        def reply(text):
            if text == "hard-exit":
                os._exit(7)
            return pool.submit(str, "fine").result(5)
    """
    result = project.setup(cases_for(["hard-exit", *"abcd"]), agent).run("-j", 2)
    assert_errors(result, {"hard-exit": "status 7"}, "abcd")


def test_workers_are_spawned_where_fork_is_missing(project):
    site = project.write("site/sitecustomize.py", "import os\ndel os.fork\n").parent
    agent = UNRULY + "assert not hasattr(os, 'fork')\n"
    project.setup(cases_for(["hard-exit", *"abc"]), agent)
    result = project.run("-j", 2, env={"PYTHONPATH": str(site)})
    assert_errors(result, {"hard-exit": "status 7"}, "abc")
    assert_all_ended(project)


def test_workers_share_one_import_but_not_its_random_numbers(project):
    agent = """
        import os, random, time
        def note(name, value):
            with open(name, "a") as notes:
                notes.write(f"{value}\\n")
        note("imports", os.getpid())
        def reply(text):
            note("draws", random.random())
            while len(open("draws").readlines()) < 4:
                time.sleep(0.01)
            return "fine"
    """
    assert project.setup(cases_for("abcd"), agent, "timeout = 10").run("-j", 4).code == 0
    assert len((project.root / "imports").read_text().split()) == 1
    assert len(set((project.root / "draws").read_text().split())) == 4
