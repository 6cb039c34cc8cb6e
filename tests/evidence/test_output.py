"""What a first run prints."""

import io

import pytest
from msgspec.structs import replace

from evalkit.evidence.citation import STATUS_OF, Checked
from evalkit.evidence.report import EvidenceReport
from evalkit.reporting.evidence import print_evidence
from evalkit.reporting.screen import Screen


def printed(root, codes, **fields):
    found = [Checked("a.md", 1, "a.py", "", STATUS_OF[code], code, code=code) for code in codes]
    stream = io.StringIO()
    report = replace(EvidenceReport(documents=1, citations=found), **fields)
    print_evidence(Screen(stream), report, root)
    return stream.getvalue()


def test_every_finding_stands_under_one_cause(tmp_path):
    text = printed(tmp_path, STATUS_OF)
    for code, status in STATUS_OF.items():
        is_finding = code != "found" and status != "exempt"
        assert text.count(f": {status}: {code}\n") == is_finding, code


def test_weak_citations_do_not_bury_broken_ones(tmp_path):
    codes = ["no_anchor", "no_file"] * 25
    text = printed(tmp_path, codes)
    assert (text.count(": broken: "), text.count(": weak: ")) == (25, 10)
    assert text.rindex(": broken: ") < text.index(": weak: ") < text.index("and 15 more")
    assert printed(tmp_path, codes, named=True).count(": weak: ") == 25


@pytest.mark.parametrize(
    ("code", "step"),
    [
        ("no_file", "correct"),
        ("no_anchor", "--upgrade"),
        ("too_short", "ratchet --adopt"),
        ("lfs_pointer", "readable"),
        ("wrong_line", "--fix"),
    ],
)
def test_the_last_line_says_what_to_do(tmp_path, code, step):
    assert step in printed(tmp_path, ["found", code]).splitlines()[-1].partition("Next: ")[2]
