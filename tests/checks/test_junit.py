"""What a JUnit report says of each test, and what the `command` check makes of it."""

import sys

import pytest

from evalkit.checks.command import CommandCheck, read_tests
from evalkit.suite.config import load_project


@pytest.mark.parametrize(
    ("inside", "outcome"),
    [
        ("", "passed"),
        ('<failure message="expected 2"/>', "failure"),
        ('<failure message="Failed: DID NOT RAISE">t.py:8: Failed</failure>', "failure"),
        ('<failure type="org.opentest4j.AssertionFailedError"/>', "failure"),
        ("<failure>Error: \x1b[2mexpect(received).toBe(expected)</failure>", "failure"),
        ("<failure>Error: no such order\n at fee</failure>", "exception"),
        ('<failure message="x is undefined" type="TypeError"/>', "exception"),
        ('<failure message="a.Refused: no">assert x\nt.py:3: Refused</failure>', "exception"),
        ('<failure type="testTimeoutFailure"/>', "error"),
        ('<error message="AssertionError"/>', "error"),
    ],
)
def test_only_an_assertion_is_a_failure(tmp_path, inside, outcome):
    file = tmp_path / "out.xml"
    file.write_text(f'<testsuite><testcase classname="a" name="b">{inside}</testcase></testsuite>')
    assert [(test.name, test.outcome) for test in read_tests(file)] == [("a::b", outcome)]


@pytest.mark.parametrize(
    ("report", "verdict", "words"),
    [
        ('<testcase name="a"/>', "pass", "status 0"),
        ('<testcase name="a"><failure/></testcase>', "fail", "1 of 1 tests did not pass"),
        ('<testcase name="a"><skipped/></testcase>', "error", "no test that ran"),
        ("<testsuite>", "error", "is not XML"),
        (None, "error", "from an earlier run"),
    ],
)
def test_success_needs_a_fresh_report_of_tests_that_passed(project, report, verdict, words):
    project.write("evalkit.toml", "")
    project.write("out.xml", '<testcase name="old"/>')
    code = f"open('out.xml', 'w').write({report!r})" if report else "pass"
    check = CommandCheck(name="t", type="command", run=[sys.executable, "-c", code], junit="*.xml")
    result = check.check(load_project(project.root), {})
    assert result.verdict == verdict and words in result.summary
