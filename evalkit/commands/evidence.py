"""`evalkit evidence` checks the citations of code in Markdown files."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from evalkit.checks.ratchet import Ratchet
from evalkit.evidence.documents import configured_documents, named_documents
from evalkit.evidence.report import (
    REPORT_FILE,
    EvidenceReport,
    check_documents,
    for_storing,
    upgrade_documents,
)
from evalkit.evidence.tree import FileTree
from evalkit.store.reports import store_report
from evalkit.suite.config import Project


def check_evidence(
    project: Project, paths: Sequence[str] = (), *, fix: bool = False, upgrade: bool = False
) -> EvidenceReport:
    """Checks the documents at `paths`, or else all that the settings name."""
    tree, ratchet = FileTree(project.root), Ratchet(project)
    documents = named_documents(tree, paths) if paths else configured_documents(project, tree)
    upgraded = upgrade_documents(project, tree, documents) if upgrade else None
    report = check_documents(project, tree, documents, fix=fix)
    report = replace(ratchet.applied_to_citations(report), named=bool(paths))
    # A repository that uses evalkit for nothing else gets no folder of reports.
    if not paths and project.file.text and os.access(project.reports, os.W_OK):
        store_report(project, REPORT_FILE, for_storing(project, report))
    return replace(report, upgrade=upgraded)
