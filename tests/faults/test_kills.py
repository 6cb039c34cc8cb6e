"""SIGKILL and Ctrl-C at seeded random moments.

A moment is a number of the agent's calls and a share of the time to the next one, so the moments
cover the whole work however fast the machine is.
"""

import json
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.faults.kiosk import TRIALS, WORDS, Kiosk, ended, essence, press_ctrl_c
from tests.support import wait_until

AT_ONCE = 2
CONTROL_CALLS, CALLS_PER_MUTANT, CALLS_TO_CONFIRM = 4, 2, 4


def moments(steps, number, seed):
    """One from each equal part of the work, measured half by time and half by calls."""
    chance = random.Random(seed)
    shares = [(step / sum(steps) + 1 / len(steps)) / 2 for step in steps]
    for part in range(number):
        point, calls = (part + chance.random()) / number, 0
        while point > shares[calls]:
            point, calls = point - shares[calls], calls + 1
        yield calls, steps[calls] * point / shares[calls]


def stopped(kiosk, command, moment, stop):
    (calls, seconds), before = moment, kiosk.calls
    with kiosk.running(*WORDS[command], "--json", env={"PAUSE": "0.005"}) as process:
        kiosk.await_calls(before + calls, process)
        time.sleep(seconds)
        stop(process)
        result = ended(process)
    kiosk.assert_nothing_is_left_or_torn()
    return result


def kill(process):
    process.kill()


def ctrl_c_twice(process):
    # Until Python has started and evalkit catches SIGTERM too, Ctrl-C is not evalkit's to handle.
    wait_until(lambda: process.poll() is not None or catches_sigterm(process.pid))
    press_ctrl_c(process)
    time.sleep(0.003)
    press_ctrl_c(process)


def catches_sigterm(pid):
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(caught, 16) >> (signal.SIGTERM - 1) & 1


def assert_ended_by(stop, result):
    """A moment may fall after the answer was printed; then the command had done its work."""
    is_done = result.out.endswith("\n") and result.json["ok"]
    assert is_done or result.code == (-signal.SIGKILL if stop is kill else 130), result
    return not is_done


def stops(kills, interrupts):
    cases = [(kill, kills), (ctrl_c_twice, interrupts)]
    return pytest.mark.parametrize(("stop", "number"), cases, ids=["kill", "ctrl-c"])


@pytest.mark.slow
@stops(28, 6)
def test_a_run_keeps_every_finished_trial_and_resumes(tmp_path, undisturbed, stop, number):
    whole, kept = undisturbed("run"), set()
    for place, moment in enumerate(moments(whole.steps, number, seed=1)):
        kiosk = Kiosk(tmp_path / str(place))
        assert_ended_by(stop, stopped(kiosk, "run", moment, stop))
        paid, stored = kiosk.calls, len(kiosk.records("runs/*/trials.jsonl"))
        assert paid - AT_ONCE <= stored <= paid, moment
        has_begun = any(kiosk.reports.glob("runs/*"))
        again = kiosk.cli(*(("run", "--resume") if has_begun else WORDS["run"]), "--json")
        assert (essence(again), kiosk.calls - paid) == (whole.essence, TRIALS - stored), moment
        kept.add(stored)
    assert len(kept) >= 3


@pytest.mark.slow
@stops(12, 6)
def test_mutate_keeps_every_finished_mutant_and_goes_on(tmp_path, undisturbed, stop, number):
    whole, kept = undisturbed("mutate"), set()
    outcomes = [mutant["outcome"] for mutant in whole.essence[2]["mutants"]]
    costs = [CALLS_PER_MUTANT + CALLS_TO_CONFIRM * (each == "caught") for each in outcomes]
    for place, moment in enumerate(moments(whole.steps, number, seed=2)):
        kiosk = Kiosk(tmp_path / str(place))
        assert_ended_by(stop, stopped(kiosk, "mutate", moment, stop))
        paid, stored = kiosk.calls, len(kiosk.records("mutating/*.jsonl"))
        reported = []
        with suppress(FileNotFoundError):
            reported = json.loads((kiosk.reports / "mutation.json").read_bytes())["rows"]
        assert paid <= CONTROL_CALLS + sum(costs[: max(stored, len(reported)) + 1]), moment
        again = kiosk.cli("mutate", "--json")
        assert (essence(again), again.json["resumed"]) == (whole.essence, stored), moment
        assert not any(kiosk.reports.glob("mutating/*"))
        kept.add(stored)
    assert len(kept) >= 2


@pytest.mark.slow
@stops(10, 3)
def test_a_gate_leaves_no_green_and_the_next_is_unharmed(kiosk, undisturbed, stop, number):
    whole, receipt, cut_short = undisturbed("gate"), kiosk.reports / "gate.json", 0
    for moment in moments(whole.steps, number, seed=3):
        cut_short += assert_ended_by(stop, stopped(kiosk, "gate", moment, stop))
        if receipt.exists():  # the moment fell after the last check
            checks = json.loads(receipt.read_bytes())["checks"]
            assert [(c["name"], c["verdict"], c["summary"]) for c in checks] == whole.essence[1]
            receipt.unlink()
        for journal in kiosk.reports.glob("mutating/*"):  # or later moments would come too late
            journal.unlink()
    assert cut_short >= number / 2
    assert kiosk.cli("gate", "--verify").code == 1
    assert essence(kiosk.cli("gate", "--json")) == whole.essence
    assert kiosk.cli("gate", "--verify").code == 0


def test_ctrl_c_during_the_imports_is_quiet(kiosk):
    kiosk.write("slow/msgspec.py", "import time\nopen('importing', 'w')\ntime.sleep(60)")
    with kiosk.running("run", env={"PYTHONPATH": "slow"}) as process:
        wait_until((kiosk.root / "importing").exists)
        press_ctrl_c(process)
        assert ended(process).code == 130


@pytest.mark.slow
def test_a_later_ctrl_c_ends_what_the_first_could_not(kiosk):
    stubborn = """
        import time

        def reply(text):
            while "postage" in text:
                try:
                    open("stuck", "w").close()
                    time.sleep(60)
                except KeyboardInterrupt:
                    pass
            return "30 days"
    """
    kiosk.write("agent.py", stubborn)
    with kiosk.running("run", "--in-process") as process:
        wait_until((kiosk.root / "stuck").exists)
        wait_until(lambda: press_ctrl_c(process) or process.poll() is not None)
        assert ended(process).code == 130
    assert [trial["case"] for trial in kiosk.records("runs/*/trials.jsonl")] == ["refund"]


@pytest.mark.parametrize("draft", ["reports/.*.part", "reports/runs/.*.part"])
def test_a_kill_while_a_draft_is_written_leaves_none(kiosk, draft):
    dying = f"""
        import glob, os, sys

        def die(event, details):
            if event == "os.rename" and glob.glob({draft!r}):
                os.kill(os.getpid(), 9)

        sys.addaudithook(die)
    """
    kiosk.write("dying/sitecustomize.py", dying)
    assert kiosk.cli("run", env={"PYTHONPATH": "dying"}).code == -signal.SIGKILL
    kiosk.assert_nothing_is_left_or_torn()
    assert kiosk.cli("run").code == 0
    assert "!baseline.json" in (kiosk.reports / ".gitignore").read_text()


def test_ctrl_c_inside_generated_code_gives_130_too(kiosk):
    code = "import os, time; os.kill(os.getpid(), 2); time.sleep(60)"
    kiosk.write("agent.py", f"def reply(text):\n    exec({code!r})\n")
    assert kiosk.cli("run", "--in-process").code == 130
