"""Files that cannot be searched, paths that leave the root, and documents as targets."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from evalkit.evidence.report import check_documents
from evalkit.evidence.source import MAX_BYTES
from evalkit.evidence.tree import FileTree
from evalkit.suite.config import project_or_default
from tests.evidence.samples import LEADS_OUT, report_on, said, statuses
from tests.support import Project

CODE = "def settle_invoice():\n    pass\n"
NOBODY = 65534


def test_each_odd_target_gets_its_status_and_a_reason(project):
    outside = project.write("../outside/pay.py", CODE).resolve()
    project.write("src/pay.py", b"\xef\xbb\xbf" + CODE.replace("\n", "\r\n").encode())
    project.write("src/binary.py", CODE.encode() + b"\0\xff")
    project.write("src/latin.py", CODE.encode() + b"# caf\xe9")
    project.write("src/empty.py", "")
    project.write("src/invalid.py", CODE + "def (")
    project.write("src/folder.py/inner.txt", CODE)
    os.mkfifo(project.root / "src/pipe.py")
    links = {"in.py": "pay.py", "out.py": outside, "away": outside.parent, "loop.py": "loop.py"}
    for name, destination in links.items():
        (project.root / "src" / name).symlink_to(destination)
    odd = "broken: {} is not a regular file, nor a link to one"
    outward = [
        "src/out.py",
        "src/away/pay.py",
        "../../outside/pay.py",
        "../outside/pay.py",
        outside,
    ]
    reasons = {
        **dict.fromkeys(["src/pay.py", "src/in.py", "src/invalid.py"], "verified: found at {}:1"),
        "src/binary.py": "unverifiable: {} is binary, or UTF-16; cite a text file, saved as UTF-8",
        "src/latin.py": "unverifiable: {} is not UTF-8 text; save it as UTF-8",
        "src/empty.py": (
            'broken: "def settle_invoice" is not in {}, which has no "def", "settle_invoice"; '
            "cite code that is there"
        ),
        "src/folder.py": "broken: {} is a folder; cite a file in it",
        **dict.fromkeys(["src/pipe.py", "src/loop.py"], odd),
        **dict.fromkeys(outward, f"broken: {{}} {LEADS_OUT}"),
    }
    found = said(project, [f"{path} · def settle_invoice" for path in reasons], "notes.md")
    for (path, reason), told in zip(reasons.items(), found.values(), strict=True):
        homes = "; the anchor is in src/in.py, src/invalid.py, src/pay.py"
        assert told == reason.format(path) + homes * reason.startswith("broken")


def test_the_limit_on_a_files_size(project):
    project.write("full.txt", b"settle_invoice".ljust(MAX_BYTES))
    project.write("huge.txt", b"settle_invoice".ljust(MAX_BYTES + 1))
    assert list(said(project, ["full.txt · settle_invoice", "huge.txt · settle"]).values()) == [
        "verified: found at full.txt:1",
        "unverifiable: huge.txt is over the limit of 10 MB; cite a smaller file",
    ]


@contextmanager
def as_an_ordinary_user():
    """File permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_file_or_folder_that_may_not_be_read_is_unverifiable():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder).resolve())
        files = [project.write(name, CODE) for name in ("a.py", "closed/b.py", "c.py")]
        lines = (f"`{file.relative_to(project.root)} · def settle_invoice`\n" for file in files)
        documents = [project.write("notes.md", "".join(lines))]
        project.root.chmod(0o755)
        tree = FileTree(project.root)
        assert len(tree.files) == 4  # listed beforehand, as git's index would have them
        configured = project_or_default(project.root)
        assert (
            check_documents(configured, FileTree(project.root), documents).counts["verified"] == 3
        )
        files[0].chmod(0)
        files[1].parent.chmod(0)
        with as_an_ordinary_user():
            report = check_documents(configured, tree, documents)
    assert [c.status for c in report.citations] == ["unverifiable", "unverifiable", "verified"]
    assert [c.message for c in report.citations[:2]] == [
        "a.py cannot be read: Permission denied; check its permissions",
        "closed/b.py cannot be read: a folder above it may not be listed; check its permissions",
    ]
    assert report.verdict()[0] == "inconclusive"


def test_the_root_is_tried_before_the_documents_folder(project):
    project.write("pay.py", "def at_the_root(): ...\n")
    project.write("docs/pay.py", "def beside_the_notes(): ...\n")
    expected = {
        "pay.py · at_the_root": "verified",
        "pay.py · beside_the_notes": "broken",
        "[pay.py · beside_the_notes](pay.py)": "verified",
        "[pay.py · at_the_root](pay.py)": "broken",
    }
    assert statuses(project, expected) == expected


def test_a_document_cannot_vouch_for_itself_or_another(project):
    project.write(
        "a.md", "# Refund policy\n`a.md · Refund policy`\n`a.md · self_made`\n`b.md · ours_alone`"
    )
    project.write("b.md", "`a.md · ours_alone`\n")
    project.write("c.txt", "`c.txt · self_made`\n")
    found = report_on(project, "a.md", "b.md", "c.txt").citations
    assert [citation.status for citation in found] == ["verified", *["broken"] * 4]


def test_every_line_ending_counts_as_one(project):
    project.write("a.txt", b"one\r\ntwo\rthird_line\r\n")
    [found, past] = said(project, ["a.txt · two third_line", "a.txt:4"]).values()
    assert found == "verified: found at a.txt:2"
    assert past.startswith("broken: a.txt has 3 lines, so there is no line 4")


def test_a_link_may_start_at_the_root_and_a_file_has_nothing_below_it(project):
    project.write("src/pay.py", CODE)
    expected = {
        "[pay.py · settle_invoice](/src/pay.py)": "verified",
        "src/pay.py/inner.py · settle_invoice": "broken",
    }
    assert statuses(project, expected) == expected
