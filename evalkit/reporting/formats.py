"""The formats of `evalkit report`. Each is imported only when it is the one asked for."""

from evalkit.model.errors import Refused
from evalkit.reporting.contents import ReportContents

SUFFIXES = {"html": ".html", "md": ".md", "csv": ".csv", "junit": ".xml"}


def render(form: str, contents: ReportContents) -> bytes:
    if form == "html":
        from evalkit.reporting.html import html_report

        return html_report(contents).encode()
    if form == "md":
        from evalkit.reporting.ci.markdown import markdown

        return markdown(contents).encode()
    if contents.results is None:
        raise Refused(f"{form} lists cases, and no run is stored; use --format html or md")
    notes = {f"stale.{part}": why for part, why in contents.stale.items() if part in contents.runs}
    notes |= {f"skipped.{name}": why for name, why in contents.skipped_checks.items()}
    if form == "junit":
        from evalkit.reporting.ci.junit import junit

        return junit(contents.results, notes)
    from evalkit.reporting.rows import as_csv

    if contents.results.reasons:
        notes[contents.results.colour] = "; ".join(contents.results.reasons)
    return as_csv(contents.results, "; ".join(f"{key}: {why}" for key, why in notes.items()))
