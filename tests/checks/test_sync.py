"""The `sync` check."""

import pytest

from tests.checks.custom_support import checked, places, said


def sync(project, paths='"a", "b"'):
    return checked(project, "sync", f"paths = [{paths}]")


def test_true_copies_pass(project):
    for folder in "abc":
        project.write(f"{folder}/deep/x.md", "one\n")
    project.write("a/__pycache__/x.pyc", b"\0")
    assert sync(project, '"a", "b/", "c"').verdict == "pass"
    assert sync(project, '"*/deep/x.md"').verdict == "pass"


def test_changed_missing_and_extra_files_fail_in_any_copy(project):
    for folder in "ab":
        project.write(f"{folder}/changed.md", "same\nold\n")
        project.write(f"{folder}/missing.md", "x")
    project.write("c/changed.md", "same\nnew\n")
    project.write("c/.extra", "")
    result = sync(project, '"a", "b", "c"')
    assert result.verdict == "fail"
    assert places(result) == [("c/.extra", None), ("c/changed.md", 2), ("c/missing.md", None)]
    assert r'expected "old\n", saw "new\n"' in said(result)
    assert not any(finding.debt for finding in result.findings)


@pytest.mark.parametrize(
    ("one", "other", "words"),
    [
        (b"x\n", b"x\r\n", r'saw "x\r\n"'),
        (b"x\n", b"\xef\xbb\xbfx\n", "byte order mark"),
        (b"x\n", b"x\ny\n", "expected the end of the file"),
        (b"\0\1", b"\0\2", "differs from a;"),
        (b"x" * 900 + b"old", b"x" * 900 + b"new", 'xnew"'),
    ],
)
def test_a_difference_that_is_hard_to_see_is_shown(project, one, other, words):
    project.write("a", one)
    project.write("b", other)
    result = sync(project)
    assert result.verdict == "fail"
    assert words in said(result)


def test_a_file_is_no_copy_of_a_folder(project):
    project.write("a/x", "x")
    project.write("b", "x")
    assert sync(project).verdict == "fail"


@pytest.mark.parametrize("paths", ['"a", "gone"', '"a*"', '"a", "link"', '"empty", "void"'])
def test_nothing_to_compare_is_an_error(project, paths):
    project.write("a/x", "x")
    (project.root / "link").symlink_to("a")
    (project.root / "empty").mkdir()
    (project.root / "void").mkdir()
    result = sync(project, paths)
    assert (result.verdict, places(result)) == ("error", [("evalkit.toml", 4)])


def test_holdout_is_not_quoted(project):
    project.write("cases/holdout/x.yaml", "zebra")
    project.write("b/x.yaml", "zebras")
    result = sync(project, '"cases/holdout", "b"')
    assert result.verdict == "fail"
    assert "zebra" not in repr(result)


def test_a_path_may_start_in_the_home_folder(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home/skill").mkdir(parents=True)
    (tmp_path / "home/skill/a.md").write_text("one")
    for text, verdict in (("one", "pass"), ("two", "fail")):
        project.write("skill/a.md", text)
        assert checked(project, "sync", 'paths = ["skill", "~/sk*"]').verdict == verdict
