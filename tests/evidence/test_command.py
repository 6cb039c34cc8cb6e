"""`evalkit evidence`: which documents, exit codes, output, and --fix."""

import pytest

from tests.evidence.samples import write_samples

TRUE, FALSE = "`src/gate.py · class Gate`\n", "`src/gate.py · class Fence`\n"
DRIFTED = "`src/gate.py · class Gate @ 40`\n"
UNVERIFIABLE = "`other · src/a.py · class Gate · 4be1c09d7a2f`\n"
EXEMPT = f"```\n{FALSE}```\n`src/<name>.py · def x`\n\n{FALSE[:-1]} <!-- evalkit: example -->\n"


@pytest.fixture
def project(project):
    return write_samples(project)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (TRUE + DRIFTED + EXEMPT, 0),
        (f"{TRUE}```\n{FALSE}", 1),
        (TRUE + UNVERIFIABLE, 3),
        ("Week 1 · 3 people, on `localhost:8080`", 3),
    ],
)
def test_exit_codes(project, text, code):
    project.write("notes.md", text)
    result = project.cli("evidence", "--json")
    assert (result.code, result.json["ok"]) == (code, code == 0)


def test_named_files_need_hold_no_citation(project):
    project.write("notes.md", "Prose.")
    assert project.cli("evidence", "notes.md").code == 0


def test_json_and_lines_that_an_editor_can_open(project):
    link = "[gate.py · class Gate](../src/gate.py)\n"
    project.write("docs/notes.md", link + FALSE + DRIFTED + EXEMPT)
    project.commit()
    data = project.cli("evidence", "--json").json
    assert (data["format"], data["command"], data["documents"]) == (1, "evidence", 1)
    counts = {"verified": 1, "drifted": 1, "weak": 0, "broken": 1, "unverifiable": 0, "exempt": 3}
    assert data["counts"] == counts
    first = {"doc": "docs/notes.md", "line": 1, "path": "src/gate.py", "anchor": "class Gate"}
    assert data["citations"][0].items() >= {**first, "status": "verified", "code": "found"}.items()
    lines = project.cli("evidence", cwd=project.root / "src").out.splitlines()
    assert lines[0] == "The anchor is not in the file (1)"
    assert lines[1].startswith('../docs/notes.md:2: broken: "class Fence" is not in src/gate.py')
    assert lines[4].startswith("../docs/notes.md:3: drifted: ")
    assert lines[-2] == "citations 1 verified, 1 drifted, 1 broken, 3 exempt, in 1 document"
    assert lines[-1].startswith("RED  1 citation broken. Next: correct ")


def documents(result):
    return sorted(citation["doc"] for citation in result.json["citations"])


@pytest.mark.slow
def test_which_documents_are_read(project):
    for name in ("README.md", "docs/deep/a.md", "build/b.md", "notes.txt"):
        project.write(name, TRUE)
    project.write("node_modules/pkg/README.md", FALSE)
    everything = ["README.md", "build/b.md", "docs/deep/a.md"]
    assert documents(project.cli("evidence", "--json")) == everything
    project.write(".gitignore", "build/\nnode_modules/\n")
    project.commit()
    project.write("new.md", TRUE)
    unignored = ["README.md", "docs/deep/a.md", "new.md"]
    assert documents(project.cli("-C", "docs", "evidence", "--json")) == unignored
    named = project.cli("evidence", "deep", "../build", "--json", cwd=project.root / "docs")
    assert documents(named) == ["build/b.md", "docs/deep/a.md"]
    project.write("evalkit.toml", '[evidence]\ndocs = ["docs/**/*.md"]')
    assert documents(project.cli("evidence", "--json")) == ["docs/deep/a.md"]


def test_bad_input_is_refused_with_every_problem(project):
    project.write("latin.md", b"caf\xe9")
    project.write("wide.md", TRUE.encode("utf-16"))
    project.write("evalkit.toml", '[evidence]\ndocs = ["*.md", "doc/*.md", "notes/*.md"]')
    for paths, reason in [
        ((), "matches no Markdown file"),
        (("latin.md", "wide.md"), "Save it as UTF-8"),
        (("absent.md", "src"), "this path"),
    ]:
        result = project.cli("evidence", *paths, "--json")
        assert (result.code, result.messages.count(reason)) == (2, 2), result


def test_fix_rewrites_the_document_and_says_so(project):
    path = project.write("notes.md", DRIFTED)
    result = project.cli("evidence", "--fix")
    assert (result.code, path.read_text()) == (0, DRIFTED.replace("40", "12"))
    assert "1 line number" in result.out


def test_a_pinned_anchor_that_has_gone_is_noted_and_green(project):
    project.write("notes.md", f"src/shared.py · def moved_away · {project.commit()}")
    project.write("src/shared.py", "")
    result = project.cli("evidence")
    assert (result.code, result.out.count("has since gone")) == (0, 1)


def test_what_is_passed_over_is_counted_and_listed_on_request(project):
    project.write("notes.md", f"{TRUE}\nSee line 4.\n")
    counted = project.cli("evidence", "--json")
    assert (counted.code, counted.json["passed_over"]) == (0, 1)
    assert "passed_over_list" not in counted.json
    assert project.cli("evidence", "--json", "--passed-over").json["passed_over_list"] == [
        {"doc": "notes.md", "line": 3, "text": "line 4", "code": "file_unclear"}
    ]
    assert "1 passed over (--passed-over lists them)" in project.cli("evidence").out
    assert "notes.md:3: passed over: line 4" in project.cli("evidence", "--passed-over").out
