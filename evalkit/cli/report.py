"""The command that renders stored results."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evalkit.cli.flags import Answer, Flags, one_of, path, switch
from evalkit.commands.compare import compare_runs, compare_with_first
from evalkit.commands.report import WrittenReport, gather
from evalkit.core.errors import Refused
from evalkit.reporting.formats import SUFFIXES, render
from evalkit.reporting.notices import print_written_report
from evalkit.reporting.screen import on_github
from evalkit.store.runs import latest_side_by_side
from evalkit.system.files import prepare_reports, write_whole


def report(
    flags: Flags,
    run: Annotated[
        str | None, Argument(metavar="RUN", help="its folder or id (default: all that is latest)")
    ] = None,
    other: Annotated[
        str | None, Argument(metavar="OTHER", help="a second run, to show beside the first")
    ] = None,
    form: Annotated[
        str | None,
        Option("--format", help="default: by the file's name, or html", **one_of(SUFFIXES)),
    ] = None,
    output: Annotated[
        Path | None, path("FILE", "default: under reports/; - is stdout", "-o", "--output")
    ] = None,
    reveal: Annotated[
        bool, switch("--reveal", "show a revealed run's holdout; this is logged")
    ] = False,
) -> Answer[Any]:
    """Render stored results as HTML, Markdown, CSV or JUnit."""
    project = flags.load(needs_settings=False)
    to_stdout = output == Path("-")
    if (to_stdout and flags.json) or (output and output.is_dir()):
        when = " when --json has stdout" if to_stdout else ""
        raise Refused(f"-o takes a file{when}, unlike {output}")
    by_suffix = {suffix: name for name, suffix in SUFFIXES.items()}
    form = form or by_suffix.get(output.suffix.lower() if output else "", "html")
    if other and form != "html":
        raise Refused(f"only html shows two runs, and {form} takes one; or use `evalkit compare`")
    contents = gather(project, other or run, reveal=reveal)
    if run and other:
        contents.compared = [compare_runs(project, run, other)]
    elif form == "html" and not run:
        contents.compared = compare_with_first(project, latest_side_by_side(project))
    content = render(form, contents)
    if output is None:
        prepare_reports(project.reports)
        output = project.reports / f"report{SUFFIXES[form]}"
    file = project.name_of(output.resolve())
    written = WrittenReport(file, contents.headline().colour, contents.stale)
    if to_stdout:
        return Answer(written, lambda *_: sys.stdout.buffer.writelines([_for_stdout(content)]))
    write_whole(output, content)
    return Answer(written, print_written_report)


def _for_stdout(content: bytes) -> bytes:
    """Disarms the content if GitHub's runner may be reading it."""
    if not on_github() or sys.stdout.seekable():
        return content
    from evalkit.reporting.github import disarmed

    return disarmed(content.decode()).encode()
