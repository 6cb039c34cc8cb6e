"""The HTML report: one page that needs nothing else."""

from evalkit.reporting.html.page import html_report

__all__ = ["html_report"]
