"""Each citation's status and code, and the facts that its message gives.

results.txt has a section for each behaviour. In it, `+ name` starts a file, whose lines follow
after `|`. Any other line is a citation, an arrow, and its result. A section with no file of its
own cites the samples.
"""

import re
from pathlib import Path

import pytest

from tests.evidence.samples import check, write_samples

TABLE = Path(__file__).with_name("results.txt").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^# ([^\n]+)\n(.*?)(?=^# |\Z)", TABLE))
# Offers, quoted text, files with their lines, numbers, and the owner of a missing member.
FACT = re.compile(
    r"""`[^`]+`|"[^"]+"|[\w./-]*[\w/]\.\w[\w./:-]*(?<!:)|\d[\d-]*|\w+(?= in \S+ has no)"""
)


@pytest.mark.parametrize("behaviour", SECTIONS)
def test_codes_and_facts(project, behaviour):
    files = re.findall(r"(?m)^\+ (.+)\n((?:\|.*\n)*)", SECTIONS[behaviour])
    for name, lines in files:
        project.write(name, re.sub(r"(?m)^\| ?", "", lines).encode())
    rows = re.findall(r"(?m)^[^+|\s].*", SECTIONS[behaviour])
    expected = dict(row.split("  ->  ") for row in rows)
    assert expected
    found = check(project if files else write_samples(project), list(expected))
    assert {
        text: f"{each.status} {each.code}: {' '.join(FACT.findall(each.message))}"
        for text, each in found.items()
    } == expected
