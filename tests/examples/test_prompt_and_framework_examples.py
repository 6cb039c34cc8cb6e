"""The agent team and the Pydantic AI agent pass their cases, and their probes are caught."""

import shutil

import pytest

from tests.support import REPO


def green_proof(project, name):
    ignore = shutil.ignore_patterns("reports")
    shutil.copytree(REPO / "examples" / name, project.root, ignore=ignore, dirs_exist_ok=True)
    proof = project.cli("probe", "--json")
    # A case that does not pass on the unchanged example is left out.
    assert (proof.code, proof.json["left_out"]) == (0, []), proof
    return proof.json


@pytest.mark.slow
def test_each_invariant_of_the_team_is_witnessed_by_a_probe(project):
    proof = green_proof(project, "agent_team")
    assert [each["proof"] for each in proof["invariants"]] == ["witnessed"] * 5
    claimed = [name for probe in proof["probes"] for name in probe["breaks"]]
    assert claimed == [each["id"] for each in proof["invariants"]]


@pytest.mark.slow
def test_a_fault_in_the_pydantic_ai_tool_is_caught(project):
    proof = green_proof(project, "pydantic_ai_agent")
    assert [probe["outcome"] for probe in proof["probes"]] == ["caught"]
