"""Two commands in one project. Two runs are tested with the run store."""

import pytest

from tests.faults.kiosk import FILES, ended, essence
from tests.support import wait_until

# A build precedes each mutant. Given HOLD, it waits there once a mutant's result is stored.
HOLDING_BUILD = """
    while [ -n "$HOLD" ] && grep -qs outcome "$REPORTS"/mutating/* && ! [ -e "$HOLD.go" ]; do
        touch "$HOLD"
        sleep 0.02
    done
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mutate", "gate"])
def test_a_second_runs_whole_while_the_first_is_among_its_mutants(kiosk, undisturbed, command):
    kiosk.write("build.sh", HOLDING_BUILD)
    kiosk.write("evalkit.toml", f'build = ["sh", "build.sh"]\n{FILES["evalkit.toml"]}')
    whole, held = undisturbed(command), kiosk.home / "held"
    holding = {"HOLD": str(held), "REPORTS": str(kiosk.reports)}
    with kiosk.running(command, "--json", env=holding) as first:
        wait_until(held.exists)
        second = kiosk.cli(command, "--json")
        assert first.poll() is None
        held.with_suffix(".go").touch()
        assert essence(ended(first)) == essence(second) == whole.essence
    kiosk.assert_nothing_is_left_or_torn()
    assert kiosk.calls == 2 * whole.calls and not any(kiosk.reports.glob("mutating/*"))


@pytest.mark.slow
def test_two_gates_that_start_together_both_pass_and_are_both_logged(kiosk, undisturbed):
    with kiosk.running("gate", "--json") as one, kiosk.running("gate", "--json") as other:
        assert essence(ended(one)) == essence(ended(other)) == undisturbed("gate").essence
    kiosk.assert_nothing_is_left_or_torn()
    assert (kiosk.reports / "holdout-log.jsonl").read_text().count("\n") == 2
    assert kiosk.cli("gate", "--verify").code == 0
