"""What a user is told, word for word.

messages.txt has a section for each behaviour. In it, `+ name` starts a file, whose lines follow
after `|`. Any other line is a citation, and the indented line below it is what is said of it.
A section with no file of its own cites the samples.
"""

import re
from pathlib import Path

import pytest

from tests.evidence.samples import said, write_samples

TABLE = Path(__file__).with_name("messages.txt").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"(?ms)^# ([^\n]+)\n(.*?)(?=^# |\Z)", TABLE))


@pytest.mark.parametrize("behaviour", SECTIONS)
def test_what_is_said(project, behaviour):
    files = re.findall(r"(?m)^\+ (.+)\n((?:\|.*\n)*)", SECTIONS[behaviour])
    for name, lines in files:
        project.write(name, re.sub(r"(?m)^\| ?", "", lines).encode())
    expected = dict(re.findall(r"(?m)^([^+|\s].*)\n(?:    (.+))?", SECTIONS[behaviour]))
    assert expected
    assert said(project if files else write_samples(project), expected) == expected
