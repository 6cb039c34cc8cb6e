"""Which documents are read, the verdict on them, and what a stored report rests on."""

import pytest

from evalkit.core.errors import Refused
from evalkit.evidence.citation import Checked
from evalkit.evidence.documents import configured_documents, named_documents
from evalkit.evidence.report import EvidenceReport, digest_of_files, for_storing
from evalkit.evidence.tree import FileTree
from tests.evidence.samples import configured, report_on

CODE = "def settle_invoice(): ...\n"
NOTHING = "no citation was checked; cite code as `path/to/file.py · def name`"


@pytest.mark.parametrize(
    ("statuses", "named", "verdict"),
    [
        ("verified drifted exempt", False, ("green", "2 citations checked")),
        ("broken weak broken unverifiable", False, ("red", "2 citations broken; 1 citation weak")),
        ("verified unverifiable", True, ("inconclusive", "1 citation unverifiable")),
        ("exempt", False, ("inconclusive", NOTHING)),
        ("exempt", True, ("green", "no citations")),
    ],
)
def test_the_verdict(statuses, named, verdict):
    citations = [Checked("a.md", 1, "a.py", "f", status, "") for status in statuses.split()]
    report = EvidenceReport(documents=1, citations=citations, named=named)
    assert (report.verdict(), report.has_citations) == (verdict, statuses != "exempt")


def test_a_report_says_what_was_cited_and_where(project):
    project.write("src/pay.py", CODE)
    lines = [
        "[pay.py · settle_invoice](../src/pay.py#L1-L2)",
        "`../src/pay.py::settle_invoice`",
        "`src/<name>.py · f` `shop · a/b.py · f · 4be1c09` <!-- evalkit: example -->",
        "`src/<name>.py · f`",
        "```\n`a.py · f`\n```",
    ]
    project.write("docs/a.md", "\n".join(lines))
    project.write("b.md", "")
    report = report_on(project, "docs/a.md", "b.md")
    assert (report.documents, report.fixed) == (2, 0)
    assert {(c.doc, bool(c.message)) for c in report.citations} == {("docs/a.md", True)}
    assert [(c.line, c.path, c.anchor, c.status, c.code) for c in report.citations] == [
        (1, "src/pay.py", "settle_invoice", "verified", "found"),
        (2, "../src/pay.py", "settle_invoice", "verified", "found"),
        (3, "src/<name>.py", "f", "exempt", "example"),
        (3, "a/b.py", "f", "exempt", "example"),
        (4, "src/<name>.py", "f", "exempt", "placeholder"),
        (6, "a.py", "f", "exempt", "fenced"),
    ]
    assert [c.lines for c in report.citations] == [(1, 2), *[None] * 5]
    plain, pinned = ("", ""), ("shop", "4be1c09")
    assert [(c.repo, c.commit) for c in report.citations] == [*[plain] * 3, pinned, plain, plain]


def test_a_stored_report_goes_stale_with_the_files_that_it_rests_on(project):
    for name in ("pay.py", "other.py"):
        project.write(name, CODE)
    example = "`other.py · f` <!-- evalkit: example -->"
    project.write("docs/a.md", f"`pay.py · settle_invoice` `../../out.py · f`\n{example}")
    settings = configured(project)
    stored = for_storing(settings, report_on(project, "docs/a.md"))
    assert stored.files == ["docs/a.md", "docs/pay.py", "pay.py"]
    project.write("other.py", "")
    digests = [digest_of_files(settings, stored.files)]
    assert digests == [stored.digest]
    for name in stored.files:
        project.write(name, "changed")
        digests.append(digest_of_files(settings, stored.files))
    assert len(set(digests)) == 4


def problems_of(action, *arguments):
    with pytest.raises(Refused) as refusal:
        action(*arguments)
    return str(refusal.value).splitlines()


def test_configured_documents_are_markdown_and_each_is_read_once(project):
    def chosen():
        settings = configured(project)
        return list(map(settings.name_of, configured_documents(settings, FileTree(project.root))))

    for name in ("a.md", "docs/b.MD", "docs/c.mdx", "docs/d.txt", "e.md/f.txt"):
        project.write(name, "")
    assert sorted(chosen()) == ["a.md", "docs/b.MD", "docs/c.mdx"]
    project.write("evalkit.toml", '[evidence]\ndocs = ["docs/*.mdx", "docs"]')
    assert chosen() == ["docs/c.mdx", "docs/b.MD"]
    project.write("evalkit.toml", '[evidence]\n\ndocs = ["a.md", "docs/*.txt", "notes/*.md"]')
    assert problems_of(chosen) == [
        'evalkit.toml:3: docs: "docs/*.txt" matches no Markdown file',
        'evalkit.toml:3: docs: "notes/*.md" matches no Markdown file',
    ]


def test_a_named_folder_leaves_out_ignored_files_unless_it_is_ignored_itself(project, monkeypatch):
    for name in ("docs/a.md", "docs/draft.md", "build/b.md", "notes.txt", "src/a.py"):
        project.write(name, "")
    project.write(".gitignore", "build/\ndraft.md\n")
    project.git("init", "-q")
    (project.root / "alias").symlink_to("docs")
    (project.root / "link.md").symlink_to("notes.txt")
    monkeypatch.chdir(project.root / "src")
    tree = FileTree(project.root)
    found = named_documents(tree, ["../alias", "../build", "../link.md", "../alias/a.md"])
    assert found == [project.root / name for name in ("docs/a.md", "build/b.md", "link.md")]
    assert problems_of(named_documents, tree, ["absent.md", "../docs", "."]) == [
        "absent.md: this path does not exist",
        ".: this path holds no Markdown file",
    ]


def test_every_document_that_is_not_text_is_named(project):
    project.write("docs/latin.md", b"caf\xe9")
    project.write("wide.md", "text".encode("utf-16"))
    problems = problems_of(report_on, project, "docs/latin.md", "wide.md")
    assert [problem.partition(":")[0] for problem in problems] == ["docs/latin.md", "wide.md"]
    assert all("Save it as UTF-8" in problem for problem in problems)
