"""Probes that name a check of the gate, as `gate:<name>`."""

import json

import pytest

from tests.gate.shop import append, command_check, documents, gate, skipping, write_all

LIMIT = """\
import limits, os
assert limits.MOST == 3, 'too high'
assert not os.environ.get('BAD'), 'bad env'
"""
CHECKS = (
    command_check("tests", LIMIT)
    + command_check("red", "exit(1)")
    + '[[gate.check]]\nname = "copies"\ntype = "sync"\npaths = ["limits.py", "deploy.py"]\n'
)
LIMITS = "MOST = 3  # rounds\n"


def probe(name, breaks, file=None, find="", replace="", **more):
    edits = {"edits": [{"file": file, "find": find, "replace": replace}]} if file else {}
    return {"id": name, "breaks": breaks.split(), **edits, **more}


def outcomes(project, probes):
    project.write("probes/faults.yaml", json.dumps(probes, indent=1))
    result = project.cli("probe", "--only", "probes", "--json")
    assert result.code == 1, result
    found = {each["id"]: each["outcome"] for each in result.json["probes"]}
    assert found == {each["id"]: each["id"].split("-")[0] for each in probes}, result
    return result


def test_every_outcome_with_no_agent(project):
    write_all(documents(project, CHECKS), {"limits.py": LIMITS, "deploy.py": LIMITS})
    high = {"output": "^AssertionError: too high$"}
    outcomes(
        project,
        [
            probe("caught", "gate:tests", "limits.py", "3", "4", **high),
            probe("caught-both", "gate:tests gate:copies", "limits.py", "3", "4", **high),
            probe("caught-env", "gate:tests", env={"BAD": "1"}, output="Error: bad env"),
            probe("caught-citation", "gate:evidence", "agent.py", "def answer", "def respond"),
            probe("missed", "gate:tests", "limits.py", "rounds", "turns", **high),
            probe("missed-one", "gate:copies gate:evidence", "limits.py", "3", "4"),
            probe("inert", "gate:copies", "limits.py", "3", "3"),
            probe("crashed", "gate:tests", "limits.py", "3", "(", **high),
            probe("crashed-command-line", "gate:tests", "limits.py", "3", "(", output=" -c "),
            probe("crashed-finding", "gate:copies", "limits.py", "3", "4", output="elsewhere"),
            probe("crashed-settings", "gate:copies", "evalkit.toml", "paths", "roads"),
            probe("stale", "gate:copies", "limits.py", "7", "4"),
            probe("control_red", "gate:red", "limits.py", "3", "4", output="x"),
            probe("control_red-skipped", "gate:leak", "limits.py", "3", "4"),
        ],
    )
    assert (project.root / "limits.py").read_text() == LIMITS


@pytest.mark.slow
def test_every_outcome_with_an_agent(shop):
    def stored():
        return sorted((shop.root / "reports/runs").iterdir()), (
            shop.root / "reports/holdout-log.jsonl"
        ).read_text()

    before = stored()
    result = outcomes(
        shop,
        [
            probe("caught", "gate:cases gate:baseline parcel", "agent.py", "on its way", "lost"),
            probe("caught-case", "gate:baseline", "cases/dev/cases.yaml", "on its way", "way"),
            probe("caught-leak", "gate:leak", "prompt.txt", "Always", "Where has my parcel got to"),
            probe("missed", "gate:cases", env={"SUFFIX": " Bye."}),
            probe("inert", "gate:cases", "agent.py", "import os", "import os  # note"),
            probe("crashed", "gate:cases", "agent.py", '"refund" in text', "1 / 0"),
            probe("crashed-import", "gate:cases", "agent.py", "import os", "import ("),
            probe(
                "stale",
                "gate:leak",
                "cases/holdout/cases.yaml",
                "- {id: hidden, input: Is a refund slow for old chairs, require_text: 30 days}",
                "x",
            ),
        ],
    )
    assert "Bye." in result.out
    assert "zebrawood" not in result.text
    assert stored() == before


@pytest.mark.slow
def test_a_project_of_documents_can_gate_its_probes(project):
    documents(project)
    project.write(
        "evalkit.toml", skipping("cases", "holdout", "baseline", "leak", "mutation", "proof")
    )
    faults = [probe("renamed", "gate:evidence", "agent.py", "def answer", "def respond")]
    project.write("probes/faults.yaml", json.dumps(faults))
    assert gate(project).code == 0
    project.write("NOTES.md", "`agent.py · def reply`\n")
    result = gate(project)
    assert (result.code, result.states["probes"]) == (1, "fail")


def test_real_effects_stop_only_the_probes_that_call_the_agent(shop):
    settings = (shop.root / "evalkit.toml").read_text()
    shop.write("evalkit.toml", settings.replace("[mutation]", "real_effects = true\n[mutation]"))
    faults = [
        probe("agent", "gate:cases", "agent.py", "on its way", "lost"),
        probe("notes", "gate:evidence", "NOTES.md", "def answer", "def respond"),
    ]
    shop.write("probes/faults.yaml", json.dumps(faults))
    assert "real_effects" in shop.cli("probe", "agent", "--json").messages
    assert shop.cli("probe", "notes").code == 0


def test_probes_that_could_prove_nothing_are_refused_with_their_lines(shop):
    append(shop, "evalkit.toml", command_check("tests", "pass"))
    bad = {
        f"breaks: ['gate:{name}']": "cannot aim"
        for name in ("probes", "mutation", "proof", "holdout")
    }
    bad |= {
        "breaks: ['gate:test'], output: x": '"tests"',
        "breaks: ['gate:']": "unknown check",
        "breaks: ['gate:tests']": "`output` pattern",
        "breaks: ['gate:tests'], output: ''": "output",
        "breaks: ['gate:tests'], output: '('": "output",
        "breaks: ['gate:tests'], output: 'failed|'": "matches any text",
        "breaks: [parcel], output: x": "no gate:",
    }
    shop.write(
        "probes/faults.yaml",
        "".join(f"- {{id: p{n}, env: {{A: b}}, {text}}}\n" for n, text in enumerate(bad)),
    )
    result = gate(shop)
    assert result.code == 2
    for line, (text, words) in enumerate(bad.items(), 1):
        assert any(words in p["message"] for p in result.json["problems"] if p["line"] == line), (
            text
        )
