"""The `command` check."""

import json
import sys

import pytest

from tests.checks.custom_support import checked, said


def run(project, code, settings="", env=None):
    command = json.dumps([sys.executable, "-c", code])
    return checked(project, "command", f"run = {command}\n{settings}", env)


def test_it_runs_at_the_root_with_the_extra_environment(project):
    project.write("here.txt", "found")
    code = "import os; print('first'); print(open('here.txt').read(), os.environ['EXTRA'])"
    result = run(project, code, "output = '^found it$'", {"EXTRA": "it"})
    assert (result.verdict, result.output, result.findings) == ("pass", "first\nfound it\n", [])


def test_a_bad_status_fails_whatever_was_printed(project):
    result = run(project, "import sys; print(3, 'passed'); sys.exit('a' * 3)", "output = 'passed'")
    assert (result.verdict, result.summary) == ("fail", "exited with status 1")
    assert "3 passed" in result.output
    assert "aaa" in said(result)


def test_success_without_the_output_fails(project):
    result = run(project, "print('0 passed')", r"output = '[1-9]\d* passed'")
    assert (result.verdict, result.findings[0].line) == ("fail", 5)


def test_a_time_out_is_an_error(project):
    result = run(project, "import time; time.sleep(60)", "timeout = 0.2")
    assert result.verdict == "error"
    assert "raise `timeout`" in said(result)


@pytest.mark.parametrize("program", ["./no-such-program", "./evalkit.toml"])
def test_a_program_that_cannot_start_is_an_error(project, program):
    result = checked(project, "command", f'run = ["{program}"]')
    assert result.verdict == "error"
    assert program in said(result)
