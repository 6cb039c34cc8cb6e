"""No process outlives the command, however that ends."""

import signal

import pytest

from tests.adapters.scenarios import assert_all_ended, cases_for, command_adapter, noted_pids
from tests.support import PYTHON_ADAPTER, wait_until

PARENT = """
    import os, subprocess, time
    def reply(text):
        children = [subprocess.Popen(["sleep", "90"], start_new_session=own) for own in (0, 1)]
        with open("pids", "a") as pids:
            pids.write(f"{os.getpid()} {children[0].pid} {children[1].pid}\\n")
        time.sleep(90 if "hang" in text else 0)
        return "fine"
    if __name__ == "__main__":
        print(f'"{reply(input())}"', flush=True)
"""
ADAPTERS = {
    "python": PYTHON_ADAPTER,
    "json": command_adapter(),
    "text": command_adapter('mode = "text"'),
}


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_finished_run_leaves_no_process(project, adapter):
    project.setup(cases_for(["a"]), PARENT, "timeout = 20", ADAPTERS[adapter])
    assert project.run().verdicts == {"a": "pass"}
    assert_all_ended(project)


@pytest.mark.parametrize("adapter", ADAPTERS)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_a_stopped_run_leaves_no_process(project, adapter, ending):
    project.setup(cases_for(["hang-1", "hang-2"]), PARENT, adapter=ADAPTERS[adapter])
    process = project.start("run")
    try:
        wait_until(lambda: len(noted_pids(project)) == 6)
        process.send_signal(ending)
        _, err = process.communicate(timeout=20)
    finally:
        process.kill()
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    assert "Traceback" not in err
    assert_all_ended(project)
