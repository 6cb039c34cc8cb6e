"""Citations read from git, at their commit."""

import os
import shutil

import pytest

from tests.evidence.samples import check, statuses
from tests.support import Project

OLD = "export function settleInvoice() {}\nexport function refundInvoice() {}\n"
NEW = "export function refundInvoice() {}\nexport function addedLater() {}\n"
GONE = "has since gone"


def two_commits(project, folder="src"):
    project.write(f"{folder}/pay.ts", OLD)
    project.write(f"{folder}/dropped.ts", OLD)
    project.write(f"{folder}/logo.png", b"\x89PNG\0")
    (project.root / folder / "link.ts").symlink_to("pay.ts")
    (project.root / folder / "out.ts").symlink_to("../../../elsewhere.ts")
    old = project.commit()
    project.write(f"{folder}/pay.ts", NEW)
    (project.root / folder / "dropped.ts").unlink()
    return old[:12], project.commit()[:12]


@pytest.fixture
def billing(project):
    project.write(
        "evalkit.toml", '[evidence]\nrepos = { billing = "../billing", lost = "../lost" }'
    )
    return Project(project.root.parent / "billing")


@pytest.mark.parametrize("repo", ["", "billing · "])
def test_a_pinned_citation_is_read_at_its_commit(project, billing, repo):
    old, new = two_commits(billing if repo else project)
    expected = {
        f"src/pay.ts L1–2 · refundInvoice · {old}": ("verified", "src/pay.ts:2"),
        f"src/pay.ts · settleInvoice · {old}": ("verified", GONE),
        f"src/dropped.ts · refundInvoice · {old}": ("verified", GONE),
        f"src/link.ts · refundInvoice · {old[:7]}": ("verified", "src/link.ts:2"),
        f"src/pay.ts · addedLater · {new}": ("verified", "src/pay.ts:2"),
        f"src/pay.ts · addedLater · {old}": ("broken", "is not in src/pay.ts"),
        f"src/pay.ts · settleInvoice · {new}": ("broken", "is not in src/pay.ts"),
        f"src/dropped.ts · refundInvoice · {new}": ("broken", f"at commit {new}"),
        f"src/pay.ts L40 · refundInvoice · {old}": ("drifted", "not at line 40"),
        f"src/pay.ts · {old}": ("weak", "no anchor"),
        f"src/pay.ts L1–2 · {old}": ("weak", "no anchor"),
        f"src/pay.ts L1–3 · {old}": ("broken", "no line 3"),
        f"src/out.ts · refundInvoice · {old}": ("broken", "leads out"),
        f"../../pay.ts · refundInvoice · {old}": ("broken", "leads out"),
        f"src/logo.png · refundInvoice · {old}": ("unverifiable", "binary"),
        "src/pay.ts · refundInvoice · 0123456789ab": ("unverifiable", "fetch it"),
    }
    found = check(project, [repo + text for text in expected])
    for (status, reason), citation in zip(expected.values(), found.values(), strict=True):
        assert citation["status"] == status and reason in citation["message"], citation
        assert (GONE in citation["message"]) == (reason == GONE), citation
    assert project.cli("evidence").out.count(GONE) == 2


def test_a_repository_that_cannot_be_asked_is_inconclusive(project, billing):
    reasons = {"biling": 'write "billing"', "lost": "is missing", "billing": "not a git repository"}
    found = check(project, [f"{repo} · src/pay.ts · settle · 4be1c09d7a2f" for repo in reasons])
    for reason, citation in zip(reasons.values(), found.values(), strict=True):
        assert citation["status"] == "unverifiable" and reason in citation["message"], citation
    assert project.cli("evidence").code == 3


@pytest.mark.parametrize(
    ("flag", "advice"), [("--depth=1", "git fetch --unshallow"), ("--filter=blob:none", "partial")]
)
def test_what_a_clone_left_out_is_unverifiable(project, billing, flag, advice):
    old, new = two_commits(billing)
    billing.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", flag, billing.root.as_uri(), "../clone")
    clone = Project(project.root.parent / "clone")
    clone.git("remote", "set-url", "origin", "../lost")
    citations = [f"src/pay.ts · refundInvoice · {commit}" for commit in (old, new)]
    absent, present = check(clone, citations).values()
    assert (absent["status"], present["status"]) == ("unverifiable", "verified")
    assert advice in absent["message"]


def test_a_project_in_a_subfolder_and_a_bare_repository(project):
    old, _ = two_commits(project, "app/src")
    project.git("clone", "-q", "--bare", ".", "../bare.git")
    app = Project(project.root / "app")
    app.write("evalkit.toml", '[evidence]\nrepos = { bare = "../../bare.git" }')
    expected = {
        f"src/pay.ts · settleInvoice · {old}": "verified",
        f"app/src/pay.ts · settleInvoice · {old}": "broken",
        f"bare · app/src/pay.ts · settleInvoice · {old}": "verified",
    }
    assert statuses(app, expected) == expected


def test_one_git_process_reads_each_repository(project, billing, tmp_path):
    citations = []
    for repo, each in (("", project), ("billing · ", billing)):
        for number in range(20):
            each.write(f"src/{number}.ts", OLD)
        commits = each.commit(), each.commit()
        citations += [
            f"{repo}src/{number}.ts · settleInvoice · {commit}."
            for number in range(20)
            for commit in commits
        ]
    project.write("notes.md", "\n\n".join(citations))
    log = tmp_path / "git.log"
    counter = project.write(
        "../bin/git", f'#!/bin/sh\necho "$1" >>"{log}"\nexec "{shutil.which("git")}" "$@"'
    )
    counter.chmod(0o755)
    path = f"{counter.parent}{os.pathsep}{os.environ['PATH']}"
    assert project.cli("evidence", "--json", env={"PATH": path}).json["counts"]["verified"] == 80
    assert sorted(log.read_text().split()) == ["cat-file", "cat-file", "ls-files"]
