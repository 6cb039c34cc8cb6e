"""Checks the citations in the chosen documents and gives a verdict, for `evalkit evidence`."""

import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.errors import Refusals
from evalkit.core.reasons import Colour
from evalkit.core.wording import count
from evalkit.evidence.anchors import holds
from evalkit.evidence.citation import (
    Checked,
    Citation,
    CitationVerdict,
    PassedOver,
    Status,
    Upgrade,
)
from evalkit.evidence.documents import read_document, with_fixes
from evalkit.evidence.finder import Document
from evalkit.evidence.source import CitedFile
from evalkit.evidence.targets import CitedFiles, FileAtCommit, check_citations
from evalkit.evidence.tree import Endings, FileTree, leaves_root, readings
from evalkit.suite.config import Project
from evalkit.suite.files import files_digest
from evalkit.syntax.code.lexing import DEFINITION, KEYWORDS
from evalkit.syntax.words import is_unspaced, words_of
from evalkit.system import git
from evalkit.system.files import write_whole

REPORT_FILE = "evidence.json"
NO_CITATIONS = "no citation was checked; cite code as `path/to/file.py · def name`"
_ADDED_FILES = "--root --diff-filter=A --no-renames --name-only --relative --format= -z"
_EXEMPT = {
    "fenced": "in a code fence",
    "example": "marked as an example",
    "placeholder": "its path has a placeholder",
}


class EvidenceReport(Struct, frozen=True, kw_only=True):
    """The result of `evalkit evidence`.

    `named` says that the user chose the documents, so they need hold no citation.

    A stored report has the `files` that it rests on, and their `digest`.
    """

    documents: int
    citations: list[Checked]
    named: bool = False
    fixed: int = 0
    passed_over: list[PassedOver] = []
    upgrade: Upgrade | None = None
    files: list[str] = []
    digest: str = ""

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(citation.status for citation in self.citations)
        return {status: found[status] for status in get_args(Status)}

    @property
    def pasts(self) -> Counter[str]:
        """Counts the broken citations that are stale, and those that were invented."""
        return Counter(citation.past for citation in self.citations if citation.past)

    @property
    def red(self) -> list[Checked]:
        return [c for c in self.citations if c.status in ("broken", "weak") and not c.adopted]

    @property
    def has_citations(self) -> bool:
        """Says whether any citation was checked. Exempt ones were not."""
        return any(citation.status != "exempt" for citation in self.citations)

    def verdict(self) -> tuple[Colour, str]:
        counts = self.counts
        if red := Counter(citation.status for citation in self.red):
            return "red", "; ".join(f"{count(n, 'citation')} {s}" for s, n in sorted(red.items()))
        if counts["unverifiable"]:
            return "inconclusive", f"{count(counts['unverifiable'], 'citation')} unverifiable"
        if checked := len(self.citations) - counts["exempt"]:
            return "green", f"{count(checked, 'citation')} checked"
        return ("green", "no citations") if self.named else ("inconclusive", NO_CITATIONS)


def check_documents(
    project: Project, tree: FileTree, documents: Sequence[Path], *, fix: bool = False
) -> EvidenceReport:
    citations, bare, passed_over = _citations_in(project, tree, documents)
    citations += _gone_files(tree, bare)
    verdicts = _verdicts(project, tree, citations)
    fixed = _fix(project, verdicts) if fix else 0
    if fixed:
        return replace(check_documents(project, tree, documents), fixed=fixed)
    checked = [_checked(citation, verdicts[citation]) for citation in citations]
    if broken := [c for c in citations if verdicts[c].status == "broken"]:
        checked = _with_history(project, tree, broken, dict(zip(citations, checked, strict=True)))
    # A bare path claims little, so it counts only where history shows that it has gone stale.
    pairs = zip(citations, checked, strict=True)
    kept = [each for c, each in pairs if c.form != "path" or each.past == "stale"]
    return EvidenceReport(documents=len(documents), citations=kept, passed_over=passed_over)


def _gone_files(tree: FileTree, bare: Sequence[Citation]) -> list[Citation]:
    """Returns the bare paths that fit no file today, but fit one that git once tracked."""
    missing = [c for c in bare if not tree.endings.fitting(c.path, c.doc)]
    added = missing and git.ask(tree.root, "log", *_ADDED_FILES.split())
    once = Endings(set((added or "").split("\0")) - {""})
    gone = {c: names for c in missing if (names := once.fitting(c.path, c.doc))}
    # A file that git now ignores, such as `.env`, is for each reader to make.
    is_ignored = cache(lambda name: git.ask(tree.root, "check-ignore", "--", f"./{name}"))
    return [c for c, names in gone.items() if not is_ignored(min(names))]


def _with_history(
    project: Project, tree: FileTree, broken: Sequence[Citation], checked: dict[Citation, Checked]
) -> list[Checked]:
    from evalkit.evidence.past import diagnose

    with closing(CitedFiles(project, tree, {c.doc for c in checked})) as files:
        diagnoses = diagnose(tree, files, broken, lambda lost: new_homes(lost, files, tree))
    return [diagnoses[c].added_to(each) if c in diagnoses else each for c, each in checked.items()]


def upgrade_documents(project: Project, tree: FileTree, documents: Sequence[Path]) -> Upgrade:
    from evalkit.evidence.upgrade import upgrade

    citations, _, _ = _citations_in(project, tree, documents)
    with closing(CitedFiles(project, tree, {c.doc for c in citations})) as files:
        return upgrade(project, tree, files, citations, lambda new: _verdicts(project, tree, new))


def _checked(c: Citation, verdict: CitationVerdict) -> Checked:
    from_root = readings(c.path, c.doc, is_link=True)[0] if c.is_link else c.path
    # A file's name need not be UTF-8, but JSON must be.
    doc, path, message, file = (
        text.encode(errors="backslashreplace").decode()
        for text in (c.doc, from_root, verdict.message, verdict.file)
    )
    cited = (doc, c.line, path, c.anchor, verdict.status, message)
    return Checked(*cited, c.repo, c.commit, c.lines, code=verdict.code, file=file)


def for_storing(project: Project, report: EvidenceReport) -> EvidenceReport:
    cited = [citation for citation in report.citations if citation.status != "exempt"]
    names = {name for c in cited for name in (c.doc, c.file or c.doc, *readings(c.path, c.doc))}
    files = sorted(name for name in names if not leaves_root(name))
    return replace(report, files=files, digest=digest_of_files(project, files))


def digest_of_files(project: Project, names: Sequence[str]) -> str:
    tree = FileTree(project.root)
    files = (project.root / name for name in names if tree.kind(name) == "file")
    return files_digest(project, (file for file in files if os.access(file, os.R_OK)))


def _citations_in(
    project: Project, tree: FileTree, documents: Sequence[Path]
) -> tuple[list[Citation], list[Citation], list[PassedOver]]:
    citations: list[Citation] = []
    bare: list[Citation] = []
    passed_over: list[PassedOver] = []
    with Refusals() as refusals:
        for path in documents:
            with refusals.collect():
                name = project.name_of(path)
                document = Document(name, read_document(path, name), tree)
                citations += document.citations
                bare += document.bare_paths()
                passed_over += document.passed_over()
    return citations, bare, passed_over


def _verdicts(
    project: Project, tree: FileTree, citations: Sequence[Citation]
) -> dict[Citation, CitationVerdict]:
    """Checks citations file by file, so that each file is read and lexed once."""
    verdicts = {c: CitationVerdict(c.exempt, _EXEMPT[c.exempt]) for c in citations if c.exempt}
    with closing(CitedFiles(project, tree, {citation.doc for citation in citations})) as files:
        verdicts |= check_citations(files, (c for c in citations if not c.exempt))
        lost = [c for c, verdict in verdicts.items() if _may_have_moved(c, verdict)]
        for citation, homes in new_homes(lost, files, tree).items():
            verdict = verdicts[citation]
            message = f"{verdict.message}; the anchor is in {', '.join(homes)}"
            verdicts[citation] = replace(verdict, message=message)
    return verdicts


def _may_have_moved(citation: Citation, verdict: CitationVerdict) -> bool:
    """Says whether to look for an anchor in other files.

    A definition that has moved is weak where it is still imported.
    """
    is_defined_elsewhere = verdict.status == "weak" and DEFINITION.match(citation.anchor)
    return not citation.commit and bool(verdict.status == "broken" or is_defined_elsewhere)


def _fix(project: Project, verdicts: dict[Citation, CitationVerdict]) -> int:
    fixes: dict[str, list[tuple[Citation, tuple[int, int]]]] = {}
    for citation, verdict in verdicts.items():
        if verdict.moved_to and citation.first_at:
            fixes.setdefault(citation.doc, []).append((citation, verdict.moved_to))
    # A file with two names is rewritten once, since that moves the offsets found in it.
    names = {(project.root / name).resolve(): name for name in fixes}
    for path, name in names.items():
        write_whole(path, with_fixes(read_document(path, name), fixes[name]).encode())
    return sum(len(fixes[name]) for name in names.values())


_MOST_CHARACTERS = 64 * 1024 * 1024
_HOMES_NAMED = 3


def new_homes(
    lost: Sequence[Citation], files: CitedFiles, tree: FileTree
) -> dict[Citation, list[str]]:
    """Returns the files that now hold each lost anchor, among files of the same type."""
    waiting: dict[str, dict[str, list[Citation]]] = {}
    for citation in lost:
        if names := [word for word in words_of(citation.anchor) if word not in KEYWORDS]:
            by_name = waiting.setdefault(posixpath.splitext(citation.path)[1], {})
            by_name.setdefault(max(names, key=len), []).append(citation)
    unspaced = [name for by_name in waiting.values() for name in by_name if is_unspaced(name[0])]
    homes: dict[Citation, list[str]] = {}
    read = 0
    for file in tree.files if waiting else ():
        by_name = waiting.get(posixpath.splitext(file)[1], {})
        source = by_name and read < _MOST_CHARACTERS and files.open(FileAtCommit("", "", (file,)))
        if not isinstance(source, CitedFile):
            continue
        read += len(source.text)
        for name in by_name.keys() & {*source.words, *filter(source.has_word, unspaced)}:
            for citation in by_name[name]:
                if len(homes.get(citation, ())) < _HOMES_NAMED and holds(citation, source):
                    homes.setdefault(citation, []).append(file)
    return homes
