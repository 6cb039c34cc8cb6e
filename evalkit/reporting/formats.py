"""The formats of `evalkit report`. Each is imported only when it is the one asked for."""

from evalkit.commands.report import Report
from evalkit.core.errors import Refused
from evalkit.core.wording import listed
from evalkit.reporting.provenance import describe_later, later_name
from evalkit.reporting.summary import exemptions_of

SUFFIXES = {"html": ".html", "md": ".md", "csv": ".csv", "junit": ".xml"}
_LATER_NAMED = 5


def render(form: str, contents: Report) -> bytes:
    contents = contents.for_display()
    if form == "html":
        from evalkit.reporting.html.page import html_report

        return html_report(contents).encode()
    if form == "md":
        from evalkit.reporting.markdown import markdown

        return markdown(contents).encode()
    if contents.results is None:
        raise Refused(f"{form} lists cases, and no run is stored; use --format html or md")
    notes = {f"stale.{part}": why for part, why in contents.stale.items() if part in contents.runs}
    notes |= {f"skipped.{name}": why for name, why in contents.skipped_checks.items()}
    notes |= {f"waived.{each.id}": f"{each.says}: {each.reason}" for each in contents.waivers}
    if exempt := exemptions_of(contents.receipt) if contents.receipt else ():
        notes["exempt"] = ", ".join(exempt)
    if contents.sandbox:
        notes["sandbox"] = contents.sandbox
    if later := [f"{later_name(each)} {describe_later(each)}" for each in contents.later]:
        notes["later"] = listed(later, _LATER_NAMED)
    if form == "junit":
        from evalkit.reporting.tables import junit

        return junit(contents.results, notes)
    from evalkit.reporting.tables import as_csv

    if contents.results.reasons:
        notes[contents.results.colour] = "; ".join(contents.results.reasons)
    return as_csv(contents.results, "; ".join(f"{key}: {why}" for key, why in notes.items()))
