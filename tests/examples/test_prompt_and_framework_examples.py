"""The agent team and the Pydantic AI agent pass their cases, and their probes are caught."""

import shutil

import pytest

from tests.frameworks.desk_server import DeskServer
from tests.frameworks.table import environment, require_packages
from tests.real_model import real_model
from tests.support import REPO


def copy_example(project, name, *left_out):
    ignore = shutil.ignore_patterns("reports", *left_out)
    shutil.copytree(REPO / "examples" / name, project.root, ignore=ignore, dirs_exist_ok=True)


def green_proof(project, name):
    copy_example(project, name)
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
def test_the_pydantic_ai_agents_gate_is_green_with_no_key(project):
    require_packages("pydantic-ai-slim")
    shutil.copytree(REPO / "examples/pydantic_ai_agent", project.root, dirs_exist_ok=True)
    with DeskServer() as unused:
        result = project.cli("gate", env=environment(unused.address, key=""), timeout=600)
    assert result.code == 0 and "2 probes caught" in result.out, result
    assert not unused.asked


@pytest.mark.slow
def test_the_real_model_is_recorded_and_then_replayed_while_it_is_stopped(project, tmp_path):
    require_packages("pydantic-ai-slim")
    copy_example(project, "pydantic_ai_agent", "tapes")
    settings = (project.root / "evalkit.toml").read_text()
    project.write("evalkit.toml", f"concurrency = 1\n{settings}")  # the model has one slot
    with real_model(tmp_path / "log") as address:
        recorded = project.run("--tape", "record", env=environment(address), timeout=300)
    replayed = project.run(env=environment(address, key=""))
    for result in (recorded, replayed):
        assert (result.code, [*result.verdicts.values()]) == (0, ["pass"] * 3), result
    assert recorded.json["usage"]["calls"] == replayed.json["usage"]["replayed"] == 4
    assert recorded.json["usage"]["tokens"] > 0 and replayed.json["usage"]["calls"] == 0
