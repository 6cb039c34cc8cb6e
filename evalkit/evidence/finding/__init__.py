"""Finds the citations in a Markdown document."""

from evalkit.evidence.finding.document import find_citations

__all__ = ["find_citations"]
