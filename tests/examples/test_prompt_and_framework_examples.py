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


def green_proof(project, name, env=None):
    copy_example(project, name)
    proof = project.cli("probe", "--json", env=env)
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
def test_a_fault_in_the_pydantic_ai_agent_is_caught_on_tape(project):
    require_packages("pydantic-ai-slim")
    with DeskServer() as unused:
        proof = green_proof(project, "pydantic_ai_agent", environment(unused.address, key=""))
    assert [probe["outcome"] for probe in proof["probes"]] == ["caught"]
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
        assert (result.code, [*result.verdicts.values()]) == (0, ["pass", "pass"]), result
    assert recorded.json["usage"]["calls"] == replayed.json["usage"]["replayed"] == 4
    assert recorded.json["usage"]["tokens"] > 0 and replayed.json["usage"]["calls"] == 0
