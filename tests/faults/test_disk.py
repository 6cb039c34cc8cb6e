"""A full disk, and a reports folder that cannot be written."""

import json
import os
import shutil
import subprocess

import pytest

from tests.faults.kiosk import TRIALS, WORDS, essence
from tests.support import needs

PAGE = 4096
# The disk is seen only by this command, so what it holds is copied in before and out afterwards.
ON_SMALL_DISK = """
    cp -a reports ../before && mount -t tmpfs -o size=4m tmpfs reports || exit 99
    cp -a ../before/. reports
    head -c "$0" /dev/zero > reports/.room
    cat /dev/zero > reports/.filler 2> /dev/null
    rm reports/.room
    "$@"
    code=$?
    rm reports/.filler
    cp -a reports ../after
    exit $code
"""
OWN_MOUNTS = ("unshare", "--user", "--map-root-user", "--mount")


def size_limit(size):
    """Python would store bytecode cut off at this size, and fail on it ever after."""
    return "env", "PYTHONDONTWRITEBYTECODE=1", "prlimit", f"--fsize={size}"


@pytest.fixture
def with_room(kiosk, tmp_path):
    """Runs a command with so many bytes free: on a real disk, if this user may mount one."""
    trial = [*OWN_MOUNTS, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    may_mount = (
        shutil.which("unshare") and not subprocess.run(trial, capture_output=True).returncode
    )

    def run(size, *args, env=None):
        if not may_mount:
            return kiosk.through(size_limit(size), *args, env=env)
        kiosk.reports.mkdir(exist_ok=True)
        result = kiosk.through((*OWN_MOUNTS, "sh", "-c", ON_SMALL_DISK, str(size)), *args, env=env)
        shutil.rmtree(kiosk.reports)
        shutil.rmtree(tmp_path / "before")
        (tmp_path / "after").rename(kiosk.reports)
        return result

    return run


@pytest.fixture
def as_a_user():
    """Root may write anywhere, until it gives that right up."""
    if os.geteuid():
        return ()
    wrapper = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override")
    if not shutil.which("setpriv") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("setpriv cannot take away root's right to write anywhere")
    return wrapper


def assert_says(result, file, advice):
    assert result.code == 3 and not result.json["ok"], result
    [problem] = result.json["problems"]
    assert file in problem["file"] and ".part" not in problem["file"], result
    assert advice in problem["message"]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


pytestmark = needs("prlimit")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "mutate", "probe", "gate"])
def test_with_no_room_or_no_right_to_write_no_agent_is_paid(kiosk, with_room, as_a_user, command):
    kiosk.cli("run")
    paid, before = kiosk.calls, contents(kiosk.reports)
    assert_says(with_room(0, command, "--json"), "reports/", "free some space")
    folders = [kiosk.reports, kiosk.reports / "runs"]
    for folder in folders:
        folder.chmod(0o555)
    result = kiosk.through(as_a_user, command, "--json")
    for folder in folders:
        folder.chmod(0o755)
    assert_says(result, "reports/", "make it writable")
    assert (kiosk.calls, contents(kiosk.reports)) == (paid, before)
    kiosk.assert_nothing_is_left_or_torn()


@pytest.mark.slow
def test_a_run_that_fills_the_disk_stops_paying_and_resumes(kiosk, with_room, undisturbed):
    result = with_room(9 * PAGE, *WORDS["run"], "--json", env={"PADDING": str(2 * PAGE)})
    assert_says(result, "trials.jsonl", "free some space")
    kiosk.assert_nothing_is_left_or_torn()
    paid, stored = kiosk.calls, len(kiosk.records("runs/*/trials.jsonl"))
    assert 0 < stored < paid <= stored + 2
    assert essence(kiosk.run("--resume")) == undisturbed("run").essence
    assert kiosk.calls == paid + TRIALS - stored


@pytest.mark.slow
def test_a_gate_that_fills_the_disk_stops_paying_and_is_not_green(kiosk, with_room):
    result = with_room(9 * PAGE, "gate", "--json", env={"PADDING": str(20 * PAGE)})
    assert_says(result, "trials.jsonl", "free some space")
    assert kiosk.calls <= 2 and kiosk.cli("gate", "--verify").code == 1
    kiosk.assert_nothing_is_left_or_torn()


@pytest.mark.slow
@pytest.mark.parametrize("words", [["mutate"], ["gate", "--only", "mutation"]], ids=" ".join)
def test_mutants_are_kept_if_their_report_cannot_be_stored(kiosk, words):
    (obstacle := kiosk.reports / "mutation.json").mkdir(parents=True)
    assert_says(kiosk.cli(*words, "--json"), "mutation.json", "make it writable")
    obstacle.rmdir()
    kiosk.cli(*words)
    again = json.loads(obstacle.read_text())
    assert again["resumed"] == len(again["rows"]) == 4


@pytest.mark.slow
def test_a_baseline_that_does_not_fit_leaves_the_old_one(kiosk, with_room):
    assert [kiosk.cli(command).code for command in ("run", "baseline")] == [0, 0]
    before = contents(kiosk.reports)
    assert_says(with_room(0, "baseline", "--json"), "baseline.json", "free some space")
    assert contents(kiosk.reports) == before


@pytest.mark.slow
def test_the_holdout_log_is_never_torn_nor_passed_over(kiosk, as_a_user):
    words, log = ("run", "--split", "holdout", "--json"), kiosk.reports / "holdout-log.jsonl"
    kiosk.cli(*words)
    log.write_bytes(before := log.read_bytes() * 100)
    assert_says(kiosk.through(size_limit(len(before) + 20), *words), log.name, "free some space")
    paid = kiosk.calls
    log.chmod(0o444)
    assert_says(kiosk.through(as_a_user, *words), log.name, "make it writable")
    assert (log.read_bytes(), kiosk.calls) == (before, paid)


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_cannot_be_written_is_not_green(kiosk, unbuffered):
    to_full_disk = ("sh", "-c", '"$@" > /dev/full', "sh")
    result = kiosk.through(to_full_disk, "lint", env={"PYTHONUNBUFFERED": unbuffered})
    assert result.code == 3 and "the output: cannot be written" in result.err
