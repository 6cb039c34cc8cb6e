"""Files that cannot be searched, paths that leave the root, and documents as targets."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from evalkit.evidence.checking import check_documents
from evalkit.evidence.source import MAX_BYTES
from evalkit.evidence.tree import Tree
from evalkit.suite.config import project_or_default
from tests.evidence.samples import check, statuses
from tests.support import Project

CODE = "def settle_invoice():\n    pass\n"
NOBODY = 65534


def test_each_odd_target_gets_its_status_and_a_reason(project):
    outside = project.write("../outside/pay.py", CODE)
    project.write("src/pay.py", b"\xef\xbb\xbf" + CODE.replace("\n", "\r\n").encode())
    project.write("src/binary.py", CODE.encode() + b"\0\1")
    project.write("src/latin.py", CODE.encode() + b"# caf\xe9")
    project.write("src/full.py", CODE.encode().ljust(MAX_BYTES))
    project.write("src/huge.py", CODE.encode().ljust(MAX_BYTES + 1))
    project.write("src/empty.py", "")
    project.write("src/invalid.py", CODE + "def (")
    project.write("src/folder.py/inner.txt", CODE)
    os.mkfifo(project.root / "src/pipe.py")
    links = {"in.py": "pay.py", "out.py": outside, "away": outside.parent, "loop.py": "loop.py"}
    for name, destination in links.items():
        (project.root / "src" / name).symlink_to(destination)
    expected = {
        "src/pay.py": ("verified", "src/pay.py:1"),
        "src/in.py": ("verified", "src/in.py:1"),
        "src/full.py": ("verified", "src/full.py:1"),
        "src/invalid.py": ("verified", "src/invalid.py:1"),
        "src/binary.py": ("unverifiable", "is binary"),
        "src/latin.py": ("unverifiable", "save it as UTF-8"),
        "src/huge.py": ("unverifiable", "over the limit of 10 MB"),
        "src/empty.py": ("broken", "is not in src/empty.py"),
        "src/folder.py": ("broken", "is a folder"),
        "src/pipe.py": ("broken", "not a regular file"),
        "src/loop.py": ("broken", "not a regular file"),
        "src/out.py": ("broken", "leads out of the project"),
        "src/away/pay.py": ("broken", "leads out of the project"),
        "../../outside/pay.py": ("broken", "leads out of the project"),
        "../outside/pay.py": ("broken", "leads out of the project"),
        str(outside): ("broken", "leads out of the project"),
    }
    found = check(project, [f"{path} · def settle_invoice" for path in expected], "notes.md")
    for (status, reason), citation in zip(expected.values(), found.values(), strict=True):
        assert citation["status"] == status and reason in citation["message"], citation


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
        tree = Tree(project.root)
        assert len(tree.files) == 4  # listed beforehand, as git's index would have them
        configured = project_or_default(project.root)
        assert check_documents(configured, Tree(project.root), documents).counts["verified"] == 3
        files[0].chmod(0)
        files[1].parent.chmod(0)
        with as_an_ordinary_user():
            report = check_documents(configured, tree, documents)
    assert [c.status for c in report.citations] == ["unverifiable", "unverifiable", "verified"]
    assert all("check its permissions" in c.message for c in report.citations[:2])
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
    found = project.cli("evidence", "a.md", "b.md", "c.txt", "--json").json["citations"]
    assert [citation["status"] for citation in found] == ["verified", *["broken"] * 4]
