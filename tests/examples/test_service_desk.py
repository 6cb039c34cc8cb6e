"""What the example's own cases cannot show, and that those cases pass."""

import copy
import json
import shutil
import subprocess
import sys

import pytest

from examples.service_desk import ServiceDesk
from examples.service_desk.extract import extract
from examples.service_desk.reduce import reduce
from examples.service_desk.state import State
from tests.support import REPO

REQUEST = "I am Ana from Acme. Call me on 202-555-0100."


class Host:
    given = None

    def __init__(self, error=None):
        self.error, self.calls = error, []

    def call_tool(self, name, args):
        self.calls.append((name, args))
        if self.error:
            raise self.error
        return {"status": "ok", "result": {"receipt": "R-1"}}


@pytest.fixture
def example(project):
    for folder in ("examples/service_desk", "cases", "probes"):
        shutil.copytree(REPO / folder, project.root / folder)
    (project.root / "probes/own_code.yaml").unlink()
    shutil.copy(REPO / "pyproject.toml", project.root)
    return project


@pytest.mark.slow
def test_dev_cases_pass_and_trigger_every_invariant(example):
    result = example.run()
    assert result.code == 0, result
    assert result.json["splits"]["dev"]["passed"] >= 60
    assert result.json["invariants"]
    assert [rule["id"] for rule in result.json["invariants"] if not rule["checked"]] == []


@pytest.mark.slow
def test_every_invariant_is_witnessed_by_a_probe_aimed_at_it(example):
    result = example.cli("probe", "--json")
    assert result.code == 0, result
    report = result.json
    assert (report["hollow"], report["unproven"]) == ([], [])
    assert {probe["outcome"] for probe in report["probes"]} == {"caught"}
    assert {rule["proof"] for rule in report["invariants"]} == {"witnessed"}
    aimed_at = {name for probe in report["probes"] for name in probe["breaks"]}
    assert {rule["id"] for rule in report["invariants"]} <= aimed_at


def test_a_gate_that_ignores_permission_turns_the_suite_red(example):
    gates = example.root / "examples/service_desk/gates.py"
    source = gates.read_text()
    gates.write_text(source.replace("permission is Permission.GRANTED and ", ""))
    result = example.run()
    violated = [rule["id"] for rule in result.json["invariants"] if rule["violated"]]
    assert result.code == 1, result
    assert "submit-needs-granted-channel" in violated


def test_the_agent_needs_only_the_standard_library():
    # -S leaves out site-packages, and -E leaves out PYTHONPATH.
    script = "from service_desk import ServiceDesk; print(ServiceDesk.__name__)"
    command = [sys.executable, "-S", "-E", "-c", script]
    done = subprocess.run(command, cwd=REPO / "examples", capture_output=True, timeout=60)
    assert done.stdout.strip() == b"ServiceDesk", done.stderr


def test_a_call_that_raises_is_not_sent_again():
    host = Host(TimeoutError())
    desk = ServiceDesk(host)
    with pytest.raises(TimeoutError):
        desk(REQUEST)
    assert desk("Try again.")["actions"] == ["REPORT_UNCONFIRMED_AND_SUMMARY"]
    assert len(host.calls) == 1


def test_reducing_leaves_the_old_state_alone():
    before = State(followup_intent=False)
    untouched = copy.deepcopy(before)
    after = reduce(before, extract(REQUEST, None, None))
    assert after.facts() == {"unit": "Acme", "contact": "Ana", "phone": "2025550100"}
    assert before == untouched


def test_the_same_conversation_gives_the_same_output():
    first, second = (json.dumps(ServiceDesk(Host())(REQUEST)) for _ in range(2))
    assert "R-1" in first
    assert first == second
