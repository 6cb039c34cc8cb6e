"""Citations read from git, at their commit."""

import os
import shutil

import pytest

from evalkit.evidence.source import MAX_BYTES
from evalkit.system import git
from tests.evidence.samples import LEADS_OUT, report_on, said, statuses
from tests.support import Project, needs

OLD = "export function settleInvoice() {}\nexport function refundInvoice() {}\n"
SHALLOW = (
    "commit {} is not in this repository; this is a shallow clone, so run `git fetch --unshallow`"
)
PARTIAL = (
    "src/pay.ts at {} was not fetched; if this is a partial clone, clone it again with no --filter"
)
NEW = "export function refundInvoice() {}\nexport function addedLater() {}\n"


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
    where = repo[:-3] or "this repository"
    gone = f", at {old} (the anchor has since gone from the file)"
    nearest = "is not in src/pay.ts; the nearest real anchor is `refundInvoice`"
    no_anchor = (
        f"give an anchor, such as `{repo}src/pay.ts · export function settleInvoice · {old}`"
    )
    no_file = "correct the path, or pin a commit that has it"
    expected = {
        f"src/pay.ts L1–2 · refundInvoice · {old}": "verified: found at src/pay.ts:2",
        f"src/pay.ts · settleInvoice · {old}": f"verified: found at src/pay.ts:1{gone}",
        f"src/dropped.ts · refundInvoice · {old}": f"verified: found at src/dropped.ts:2{gone}",
        f"../src/link.ts · refundInvoice · {old[:7]}": "verified: found at src/link.ts:2",
        f"src/pay.ts · addedLater · {new}": "verified: found at src/pay.ts:2",
        f"src/pay.ts · settleInvoice · {new}": f'broken: "settleInvoice" {nearest}',
        f"src/dropped.ts · refundInvoice · {new}": (
            f"broken: there is no file src/dropped.ts at commit {new}; {no_file}"
        ),
        f"src/pay.ts L40 · settleInvoice · {old}": (
            f"broken: at {old}, src/pay.ts has 2 lines, so there is no line 40; "
            "the anchor is at line 1"
        ),
        f"src/pay.ts · {old}": f"weak: with no anchor, nothing shows what is cited; {no_anchor}",
        f"src/pay.ts L1–3 · {old}": (
            f"broken: src/pay.ts has 2 lines, so there is no line 3; {no_anchor}"
        ),
        f"src/out.ts · refundInvoice · {old}": f"broken: src/out.ts {LEADS_OUT}",
        f"../../pay.ts · refundInvoice · {old}": f"broken: ../../pay.ts {LEADS_OUT}",
        f"src/logo.png · refundInvoice · {old}": (
            "unverifiable: src/logo.png is binary, or UTF-16; cite a text file, saved as UTF-8"
        ),
        "src/pay.ts · refundInvoice · 0123456789ab": (
            f"unverifiable: commit 0123456789ab is not in {where}; fetch it, or correct the hash"
        ),
    }
    if repo:  # another repository's paths never start from the document's folder
        expected = {repo + text.replace("../src", "src"): told for text, told in expected.items()}
        expected[f"{repo}../src/pay.ts · {old}"] = f"broken: ../src/pay.ts {LEADS_OUT}"
    assert said(project, expected) == expected


@needs("git")
def test_a_repository_that_cannot_be_asked_is_inconclusive(project, billing, monkeypatch):
    def told(repo):
        [message] = said(project, [f"{repo} · src/pay.ts · settle · 4be1c09d7a2f"]).values()
        assert message.startswith("unverifiable: ")
        return message.removeprefix("unverifiable: ").replace(str(project.root.parent), "")

    add = 'is not configured; add {} = "<folder>" to repos under [evidence]'.format
    assert told("biling") == f'"biling" {add("biling")}, or write "billing"'
    assert told("shop") == f'"shop" {add("shop")}'
    so = ", so the commit cannot be looked up"
    assert told("lost") == f"/lost is missing{so}"
    assert told("billing") == f"/billing is not a git repository that can be read{so}"
    monkeypatch.setenv("PATH", str(project.root))
    assert told("billing") == f"/billing cannot be read: git is not installed{so}"


@pytest.mark.parametrize(
    ("flag", "advice"),
    [("--depth=1", SHALLOW), ("--filter=blob:none", PARTIAL)],
    ids=["shallow", "partial"],
)
def test_what_a_clone_left_out_is_unverifiable(project, billing, flag, advice):
    old, new = two_commits(billing)
    billing.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", flag, billing.root.as_uri(), "../clone")
    clone = Project(project.root.parent / "clone")
    clone.git("remote", "set-url", "origin", "../lost")
    citations = [f"src/pay.ts · refundInvoice · {commit}" for commit in (old, new)]
    absent, present = said(clone, citations).values()
    assert absent == f"unverifiable: {advice.format(old)}"
    assert present == "verified: found at src/pay.ts:1"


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


def test_one_git_process_reads_each_repository(project, billing, tmp_path, monkeypatch):
    citations = []
    for repo, each in (("", project), ("billing · ", billing)):
        for number in range(3):
            each.write(f"src/{number}.ts", OLD)
        commits = each.commit(), each.commit()
        citations += [
            f"{repo}src/{number}.ts · settleInvoice · {commit}."
            for number in range(3)
            for commit in commits
        ]
    project.write("notes.md", "\n\n".join(citations))
    log = tmp_path / "git.log"
    counter = project.write(
        "../bin/git", f'#!/bin/sh\necho "$1" >>"{log}"\nexec "{shutil.which("git")}" "$@"'
    )
    counter.chmod(0o755)
    path = f"{counter.parent}{os.pathsep}{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    assert report_on(project, "notes.md").counts["verified"] == 12
    assert sorted(log.read_text().split()) == ["cat-file", "cat-file", "ls-files"]


def test_a_short_anchor_that_moved_and_became_common_has_not_gone(project):
    project.write("a.py", "total = 1\n")
    project.write("b.py", b"\n\ntotal = 1\n")
    commit = project.commit()
    project.write("a.py", b"\ntotal = total\n")
    project.write("b.py", "total = total\n")
    found = said(project, [f"{name} · total · {commit}" for name in ("a.py", "b.py")])
    assert list(found.values()) == ["verified: found at a.py:1", "verified: found at b.py:3"]


def test_an_odd_file_at_a_commit_does_not_disturb_the_next(project):
    project.write("src/deep/lost.ts", NEW)
    project.write("src/huge.ts", OLD.encode().ljust(MAX_BYTES + 9))
    project.write("src/pay.ts", OLD.rstrip("() {}\n"))
    commit = project.commit()
    blob = project.git("rev-parse", "HEAD:src/deep/lost.ts")
    (project.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    no_file = (
        "broken: there is no file {} at commit {}; correct the path, or pin a commit that has it"
    )
    expected = {
        "src/deep/lost.ts": f"unverifiable: {PARTIAL.format(commit)}".replace("pay", "deep/lost"),
        "src/huge.ts": "unverifiable: src/huge.ts is over the limit of 10 MB; cite a smaller file",
        "src/a%0Ab.ts": no_file.format("src/a\nb.ts", commit),
        "src/a%00b.ts": no_file.format("src/a\0b.ts", commit),
        "src/a%20b.ts": no_file.format("src/a b.ts", commit),
        "src/deep": no_file.format("src/deep", commit),
        "src/pay.ts": "verified: found at src/pay.ts:2",
    }
    links = [f"[pay.ts · refundInvoice · {commit}](/{path})" for path in expected]
    assert list(said(project, links).values()) == list(expected.values())


def test_today_is_the_working_tree_or_a_bare_repositorys_head(project):
    old, _ = two_commits(project)
    project.git("clone", "-q", "--bare", ".", "../bare.git")
    project.write("evalkit.toml", '[evidence]\nrepos = { bare = "../bare.git" }')
    project.write("src/pay.ts", OLD)
    cited = [f"src/pay.ts · {name}Invoice · {old}" for name in ("settle", "refund")]
    found = said(project, [*cited, *(f"bare · {text}" for text in cited)])
    assert ["has since gone" in told for told in found.values()] == [False, False, True, False]


def test_a_git_that_hangs_is_ended(project, monkeypatch):
    stuck = project.write("../bin/git", f'#!/bin/sh\nexec "{shutil.which("sleep")}" 2')
    stuck.chmod(0o755)
    monkeypatch.setenv("PATH", str(stuck.parent))
    monkeypatch.setattr(git, "SECONDS", 0.02)
    [told] = said(project, ["src/pay.ts · settle · 4be1c09d7a2f"]).values()
    assert told.startswith(f"unverifiable: {project.root} is not a git repository that can be read")
