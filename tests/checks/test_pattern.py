"""The `pattern` check."""

import pytest

from tests.checks.custom_support import checked, places, said


def search(project, regex, more="", files="src"):
    return checked(project, "pattern", f"files = ['{files}']\nregex = '{regex}'\n{more}")


def test_every_match_outside_allow_is_a_debt_known_by_its_content(project):
    project.write("src/a.py", "ok\n  write(1)\nwrite(2); write(3)\n")
    project.write("src/store.py", "write(4)\n")
    result = search(project, r"write\(", "allow = ['src/store.py']")
    assert (result.verdict, result.summary) == ("fail", "3 matches in 1 file")
    both = (3, "write(2); write(3)")
    assert [(each.line, each.debt) for each in result.findings] == [(2, "write(1)"), both, both]
    assert search(project, "erase").verdict == "pass"


@pytest.mark.parametrize(
    ("regex", "found"),
    [
        (r"^\s*import os$", [(3, "import os")]),
        (r"call\(\s*x", [(4, "call( x)")]),
        (r"^$", [(2, "(a blank line)")]),
        (r"(?i)^FIRST\n", [(1, "first")]),
    ],
)
def test_lines_are_those_that_an_editor_shows(project, regex, found):
    project.write("src/a.py", b"\xef\xbb\xbffirst\r\n\r\n  import os\r\ncall(\r\n  x)\r\n")
    assert [(each.line, each.debt) for each in search(project, regex).findings] == found


def test_require_wants_a_match_in_each_file(project):
    project.write("src/a.py", "# Licence\n")
    assert search(project, "Licence", "require = true").verdict == "pass"
    project.write("src/b.py", "")
    result = search(project, "Licence", "require = true")
    assert (result.verdict, places(result)) == ("fail", [("src/b.py", None)])
    assert result.summary == "a match in 1 of 2 files"


@pytest.mark.parametrize(
    ("files", "more", "line"),
    [
        ("src/*.js", "", 4),
        ("src', 'lib", "", 4),
        ("src", "allow = ['src/gone.py']", 6),
        ("src", "allow = ['src/*']", 6),
    ],
)
def test_nothing_to_search_is_an_error(project, files, more, line):
    project.write("src/a.py", "ok\n")
    result = search(project, "x", more, files)
    assert (result.verdict, places(result)) == ("error", [("evalkit.toml", line)])


def test_only_an_image_that_no_glob_asks_for_is_passed_over(project):
    project.write("src/logo.png", b"\x89PNG\0")
    assert search(project, "bad").verdict == "error"
    project.write("src/a.out1", "ok\n")
    assert search(project, "bad").verdict == "pass"
    project.write("src/b.out1", "bad".encode("utf-16"))
    assert search(project, "bad", files="src/*.out1").verdict == "error"
    project.write("src/c.py", "bad".encode("utf-16"))
    result = search(project, "bad")
    assert (result.verdict, places(result)) == ("error", [("src/c.py", 1)])


@pytest.mark.slow
def test_a_pattern_that_runs_away_is_an_error(project):
    project.write("src/a.txt", "a" * 60 + "!")
    result = search(project, "(a|aa)+$")
    assert result.verdict == "error"
    assert "time limit" in said(result)


def test_reports_are_searched_only_when_named(project):
    project.write("a.json", "{}")
    project.write("reports/ratchets.json", "bad")
    assert search(project, "bad", files="**/*.json").verdict == "pass"
    assert search(project, "bad", files="reports/*.json").verdict == "fail"


def test_holdout_is_not_quoted(project):
    project.write("cases/Holdout/x.yaml", "zebra TODO\nokapi TODO\n")
    result = search(project, "TODO", files="cases")
    assert len({finding.debt for finding in result.findings}) == 2
    assert "zebra" not in repr(result)
