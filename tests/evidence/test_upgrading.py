"""`--upgrade` gives a line the anchor that it had when it was cited."""

import pytest

from evalkit.evidence.report import upgrade_documents
from evalkit.evidence.tree import FileTree
from tests.evidence.samples import configured, report_on
from tests.evidence.test_staleness import DOC, KEEP, REFUND, SETTLE, VOID, shallow_clone

SHIFT = "def added_on_top():\n    return 1\n\n\n" * 3
ANCHORED = "src/pay.py · def settle_invoice"


def upgrade(project):
    return upgrade_documents(configured(project), FileTree(project.root), [project.root / DOC])


def written_and_shifted(project, text):
    project.write("src/pay.py", SETTLE + REFUND + VOID + KEEP)
    project.write(DOC, text.encode())
    project.commit()
    project.write("src/pay.py", SHIFT + SETTLE + REFUND + KEEP)
    project.commit()


def test_each_form_is_rewritten_and_no_other_byte(project):
    forms = {
        "`src/pay.py:1`": f"`{ANCHORED}`",
        "see src/pay.py:1-3.": f"see `{ANCHORED}`.",
        "`pay.py:2`": "`pay.py · total = sum(invoice.lines)`",
        "`src/pay.py` (lines 1-3)": f"`{ANCHORED}`",
        "`src/pay.py:1,6`": f"`{ANCHORED}`, `src/pay.py · def refund_invoice`",
        "| a |\r\n|---|\r\n| `src/pay.py:1` |": f"| a |\r\n|---|\r\n| `{ANCHORED}` |",
        "<p><code>src/pay.py:1</code></p>": f"<p><code>{ANCHORED}</code></p>",
        "[src/pay.py:1](../src/pay.py#L1-L3)": f"[`{ANCHORED}`](../src/pay.py#L13-L15)",
        "[`src/pay.py:1`](../src/pay.py)": f"[`{ANCHORED}`](../src/pay.py)",
        "[here](../src/pay.py#L1)": "[here (`pay.py · def settle_invoice`)](../src/pay.py#L13)",
        "[pay.py][ref]\r\n\r\n[ref]: ../src/pay.py#L1": (
            "[`pay.py · def settle_invoice`][ref]\r\n\r\n[ref]: ../src/pay.py#L13"
        ),
        "```\r\n`src/pay.py:1`\r\n```": "```\r\n`src/pay.py:1`\r\n```",
    }
    written_and_shifted(project, "\ufeff" + " \r\n\r\n".join(forms))
    expected = ("\ufeff" + " \r\n\r\n".join(forms.values())).encode()
    for rewritten in (len(forms) - 1, 0):
        done = upgrade(project)
        assert (project.root / DOC).read_bytes() == expected
        assert (done.rewritten, done.left) == (rewritten, [])
    assert {c.status for c in report_on(project, DOC).citations} == {"verified", "exempt"}


def test_rewording_a_line_does_not_change_what_it_cites(project):
    written_and_shifted(project, "Setling is in `src/pay.py:1`.\n")
    project.write(DOC, "Settling is done\nin `src/pay.py:1`.\n")
    project.commit()
    upgrade(project)
    assert (project.root / DOC).read_text() == f"Settling is done\nin `{ANCHORED}`.\n"


def test_the_anchor_is_what_the_sentence_names_and_has_no_comment(project):
    project.write("src/disk.yaml", "class: gp3  # the cheap one\n")
    written_and_shifted(project, "`refund_invoice()` is in `src/pay.py:1-7`\n\n`src/disk.yaml:1`\n")
    upgrade(project)
    anchors = [c.anchor for c in report_on(project, DOC).citations]
    assert anchors == ["def refund_invoice", "class: gp3"]


def test_what_is_left_is_listed_with_its_cause(project):
    for name in ("a/util.py", "b/util.py", "src/old.py", "cases/holdout/cases.yaml"):
        project.write(name, f"def only_in_{name[0]}():\n    pass\n")
    left = {
        "src/pay.py:10": "gone",
        "src/pay.py:4": "nothing_distinct",
        "src/pay.py:18": "never_held",
        "util.py:1": "ambiguous",
        "src/old.py:1": "other_path",
        "cases/holdout/cases.yaml:1": "holdout",
    }
    text = "".join(f"- `{cited}`\n" for cited in left)
    written_and_shifted(project, text)
    project.git("mv", "src/old.py", "src/new.py")
    project.write(DOC, text := f"{text}- `src/pay.py:1`\n")
    done = upgrade(project)
    assert [each.code for each in done.left] == [*left.values(), "uncommitted"]
    assert "`src/new.py · def only_in_s`" in done.left[4].message
    assert (done.rewritten, (project.root / DOC).read_text()) == (0, text)


def test_a_namesake_that_came_later_is_told_apart_by_the_anchor(project):
    written_and_shifted(project, "`pay.py:1`\n")
    project.write("web/pay.py", KEEP)
    upgrade(project)
    assert (project.root / DOC).read_text() == "`pay.py · def settle_invoice`\n"


@pytest.mark.slow
def test_the_command_rewrites_nothing_in_a_shallow_clone(project):
    written_and_shifted(project, "`src/pay.py:1`\n")
    clone = shallow_clone(project, 1)
    result = clone.cli("evidence", "--upgrade")
    assert (result.code, clone.git("status", "--porcelain")) == (1, "")
    assert "git fetch --unshallow" in result.out
    result = project.cli("evidence", "--upgrade", "--json")
    assert (result.code, result.json["upgraded"], result.json["left"]) == (0, 1, [])
