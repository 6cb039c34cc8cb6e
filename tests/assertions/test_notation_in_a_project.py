import json

import pytest

from tests.support import ECHO

pytestmark = pytest.mark.slow

COMMA = 'decimal_mark = ","'
CASES = """
    - {id: weight, input: "1.250,5 kg", require_text: {any: [{number: 1250.5}]}}
    - {id: part, input: "1.250,5 kg", forbid_text: {number: 5}}
"""


def test_the_decimal_mark_reaches_regrading_probes_and_the_report(project):
    assert set(project.setup(CASES).run().verdicts.values()) == {"fail"}
    project.setup(CASES, ECHO, COMMA)
    assert set(project.run("--regrade").verdicts.values()) == {"pass"}
    assert project.cli("report", "-o", "page.html").code == 0
    assert '["wanted","1.250,5"]' in (project.root / "page.html").read_text()
    edit = {"file": "agent.py", "find": "return text", "replace": "return '1250,6 kg'"}
    project.write("probes/a.json", json.dumps([{"id": "p", "edits": [edit], "breaks": ["weight"]}]))
    assert project.cli("probe", "p", "--json").json["probes"][0]["outcome"] == "caught"


def test_an_operand_with_a_decimal_comma_needs_the_setting(project):
    cases = '- {id: a, input: "12,5", require_text: {number: "12,50"}}'
    assert COMMA in project.setup(cases).run().messages
    assert project.setup(cases, ECHO, COMMA).run().verdicts == {"a": "pass"}
