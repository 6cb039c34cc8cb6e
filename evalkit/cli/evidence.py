"""`evalkit evidence`"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec.structs import replace

from evalkit.cli.common import Answer, Made
from evalkit.evidence.checking import REPORT_FILE, check_documents, for_storing
from evalkit.evidence.documents import configured_documents, named_documents
from evalkit.evidence.tree import Tree
from evalkit.repo_checks.ratchet import Ratchet
from evalkit.reporting.terminal.evidence import evidence_json, print_evidence
from evalkit.store.files import store_report
from evalkit.suite.config import project_or_default


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="Markdown files or folders (default: all)")
    add("--fix", action="store_true", help="rewrite line numbers that have drifted")


def run(args: Namespace) -> Answer:
    project = project_or_default(Path(args.folder))
    tree, ratchet = Tree(project.root), Ratchet(project)
    documents = (
        named_documents(tree, args.paths) if args.paths else configured_documents(project, tree)
    )
    report = check_documents(project, tree, documents, fix=args.fix)
    report = replace(ratchet.applied_to_citations(report), named=bool(args.paths))
    # A repository that uses evalkit for nothing else gets no folder of reports.
    if not args.paths and project.file.text and os.access(project.reports, os.W_OK):
        store_report(project, REPORT_FILE, for_storing(project, report))
    return Answer(
        report.verdict()[0],
        lambda: evidence_json(report),
        lambda screen: print_evidence(screen, report, project.root),
        made=Made(project, {"evidence": report}),
    )
