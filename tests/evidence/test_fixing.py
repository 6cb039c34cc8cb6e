import stat

import pytest

from evalkit.evidence.documents import with_fixes
from evalkit.evidence.finder import find_citations
from evalkit.evidence.tree import FileTree
from tests.evidence.samples import report_on, write_samples


def fixed(root, text):
    found = find_citations("note.md", text, FileTree(root))
    return with_fixes(text, [(citation, (7, 1200)) for citation in reversed(found)])


@pytest.mark.parametrize(
    "layout",
    [
        "`s/v40.py · f40 @ {0}` and 40",
        "`s/a.py · f @ {0}-{1}`、`s/a.py L{0}–L{1} · g`",
        "> `s/a.py ·\r\n> f @\r\n> {0}`",
        "| a | b |\r\n|-|-|\r\n| `s/a.py · x \\| y @ {0}` | 40 |",
        "见 pay · s/a.ts L{0}–{1} · `f` · 4040404。",
        "[`a.py L{0}–{1} · f`](s/a%40.py#L{0}-L{1} '40')",
        "[a.py · f @ {0}](<s/a b.py#L{0}-L{1}>)",
        "[a.py · f @ {0}][40] [a.py · f][40]\r\n\r\n[40]: s/a.py#L{0}",
    ],
)
def test_only_the_stated_digits_change(tmp_path, layout):
    document = f"\ufeff# 标题 😀\r\n\n{layout}  \r\nend"
    once = fixed(tmp_path, document.format(40, 52))
    assert once == document.format(7, 1200)
    assert fixed(tmp_path, once) == once


def test_a_reference_that_different_anchors_share_is_left_alone(tmp_path):
    text = "[a.py · f][r] [a.py · g][r]\n\n[r]: s/a.py#L40"
    assert [c.lines for c in find_citations("note.md", text, FileTree(tmp_path))] == [(40, 40)] * 2
    assert fixed(tmp_path, text) == text


BEFORE_AND_AFTER = [
    ("`src/gate.py · def far_below @ 3`  ", "`src/gate.py · def far_below @ 46`  "),
    ("| 见`src/gate.py L100–103 · class Gate`。 |", "| 见`src/gate.py L12–15 · class Gate`。 |"),
    (
        "[gate.py · class Gate @ 99](src/gate.py#L99)",
        "[gate.py · class Gate @ 12](src/gate.py#L12)",
    ),
    ("`src/gate.py · def far_below @ 1-9`", "`src/gate.py · def far_below @ 46-47`"),
    ("`conf/app.yaml · logging.level @ 2`", "`conf/app.yaml · logging.level @ 31`"),
    *[
        (kept, kept)
        for kept in (
            "`src/gate.py · class Gate @ 14`\t",
            "`src/gate.py · class Gaet @ 40`",
            "`src/gate.py:40`",
            "`src/gate.py · may_submit/far_below @ 16`",
            "`src/gate.py · class Gate @ 40` <!-- evalkit: example -->",
        )
    ],
]


def test_fix_changes_drifted_numbers_and_no_other_byte(project):
    expected = {}
    for number, (mark, ending) in enumerate([("", "\n"), ("\ufeff", "\r\n"), ("", "\r")]):
        before, after = (mark + ending.join(side) for side in zip(*BEFORE_AND_AFTER, strict=True))
        path = project.write(f"{number}.md", before.encode())
        path.chmod(0o640)
        expected[path] = after.encode()
    names = ["0.md", "1.md", "2.md", "alias.md"]
    (project.root / "alias.md").symlink_to("0.md")
    assert report_on(write_samples(project), *names).counts["drifted"] == 24
    first = report_on(project, *names, fix=True)
    assert (first.verdict()[0], first.fixed, first.counts["drifted"]) == ("red", 15, 4)
    assert {path: path.read_bytes() for path in expected} == expected
    assert {stat.S_IMODE(path.stat().st_mode) for path in expected} == {0o640}
    assert (project.root / "alias.md").is_symlink()
    written = [path.stat().st_mtime_ns for path in expected]
    assert report_on(project, *names, fix=True).fixed == 0
    assert [path.stat().st_mtime_ns for path in expected] == written


def test_fix_does_not_claim_a_reference_that_two_links_share(project):
    text = "[gate.py · class Gate][g], [gate.py · def far_below][g]\n\n[g]: src/gate.py#L12\n"
    path = project.write("notes.md", text)
    report = report_on(write_samples(project), "notes.md", fix=True)
    assert (report.fixed, path.read_text()) == (0, text)
    assert report.citations[1].status == "drifted"
    assert report.citations[1].message == (
        "the anchor is at src/gate.py:46, not at line 12; "
        "other links share its reference, so give it its own"
    )


def test_an_example_that_shares_a_reference_does_not_hold_it_back(tmp_path):
    text = "[a.py · f][r]\n[a.py · g][r] <!-- evalkit: example -->\n\n[r]: s/a.py#L40"
    assert fixed(tmp_path, text) == text.replace("40", "7")


def test_a_nested_array_in_toml_is_no_table_header(project):
    filler = "".join(f"{name} = 1\n" for name in "abcde")
    project.write("app.toml", f'[server]\npairs = [\n  ["a", "b"]\n]\n{filler}port = 8080\n')
    note = project.write("doc.md", "`app.toml · server.port @ 10` `app.toml · server.port @ 1`\n")
    assert report_on(project, "doc.md", fix=True).fixed == 1
    assert note.read_text().count("server.port @ 10`") == 2
