"""`evalkit report`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalkit.cli.answer import Answer
from evalkit.cli.flags import Flags, one_of, path, switch
from evalkit.model.errors import Refused
from evalkit.reporting.contents import ReportContents
from evalkit.reporting.formats import SUFFIXES, render
from evalkit.reporting.terminal.notices import print_written_report
from evalkit.reporting.terminal.screen import Screen, on_github
from evalkit.store.files import prepare_reports
from evalkit.system.writing import write_whole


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
) -> Answer:
    """Render stored results as HTML, Markdown, CSV or JUnit."""
    workspace = flags.workspace(needs_settings=False)
    project = workspace.project
    to_stdout = output == Path("-")
    if (to_stdout and flags.json) or (output and output.is_dir()):
        when = " when --json has stdout" if to_stdout else ""
        raise Refused(f"-o takes a file{when}, unlike {output}")
    by_suffix = {suffix: name for name, suffix in SUFFIXES.items()}
    form = form or by_suffix.get(output.suffix.lower() if output else "", "html")
    if other and form != "html":
        raise Refused(f"only html shows two runs, and {form} takes one; or use `evalkit compare`")
    contents = ReportContents(workspace.results(other or run, reveal))
    if run and other:
        contents.compared = [workspace.compare(run, other)]
    elif form == "html" and not run:
        contents.compared = workspace.compare_rivals()
    content = render(form, contents)
    if output is None:
        prepare_reports(project.reports)
        output = project.reports / f"report{SUFFIXES[form]}"
    if not to_stdout:
        write_whole(output, content)
    file = project.name_of(output.resolve())

    def show(screen: Screen) -> None:
        if to_stdout:
            sys.stdout.buffer.write(_for_stdout(content))
        else:
            print_written_report(screen, file, contents.stale)

    about = {"file": file, "verdict": contents.headline().colour, "stale": contents.stale}
    return Answer("green", lambda: about, show)


def _for_stdout(content: bytes) -> bytes:
    """GitHub's runner may be reading, unless stdout goes to a file."""
    if not on_github() or sys.stdout.seekable():
        return content
    from evalkit.reporting.ci.github import disarmed

    return disarmed(content.decode()).encode()
