"""Faults that the dev cases miss are found, shrunk and kept. benchmarks/ tries ten seeds."""

import pytest

from tests.proof.fuzz_faults import FAULTS


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_missed_fault_becomes_a_case_that_is_red_until_it_is_mended(project, name):
    fault = FAULTS[name]
    fault.build(project)
    missed = project.run()
    assert missed.code == 0, missed

    fault.focus(project)
    result = project.cli("fuzz", "--json", "--seed", 1, "--save", "cases/dev/found.yaml")
    (finding,) = result.json["findings"]
    assert (result.code, finding["invariant"], finding["shortest"]) == (1, fault.invariant, True)
    assert len(finding["case"]["turns"]) == fault.fewest_turns

    red = project.run("--tag", "fuzz")
    assert (red.code, red.verdicts) == (1, {finding["case"]["id"]: "fail"})
    fault.mend(project)
    green = project.run("--tag", "fuzz")
    assert green.code == 0, green
