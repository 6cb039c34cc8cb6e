"""`evalkit report`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from evalkit.cli.common import Answer
from evalkit.model.errors import Refused
from evalkit.reporting.contents import ReportContents, gather
from evalkit.reporting.terminal.screen import Screen, on_github
from evalkit.store.files import prepare_reports
from evalkit.suite.config import project_or_default
from evalkit.system.writing import write_whole

_SUFFIXES = {"html": ".html", "md": ".md", "csv": ".csv", "junit": ".xml"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="a run's folder or id (default: all that is latest)")
    add("--format", choices=_SUFFIXES, help="default: by the file's name, or else html")
    add("-o", "--output", type=Path, metavar="FILE", help="default: under reports/; - is stdout")
    add("--reveal", action="store_true", help="show a revealed run's holdout; this is logged")


def run(args: Namespace) -> Answer:
    project, output = project_or_default(Path(args.folder)), args.output
    to_stdout = output == Path("-")
    if (to_stdout and args.json) or (output and output.is_dir()):
        raise Refused(f"-o takes a file{' when --json has stdout' * to_stdout}, unlike {output}")
    by_suffix = {suffix: name for name, suffix in _SUFFIXES.items()}
    form = args.format or by_suffix.get(output.suffix.lower() if output else "", "html")
    contents = gather(project, args.run, reveal=args.reveal)
    content = _render(form, contents)
    if output is None:
        prepare_reports(project.reports)
        output = project.reports / f"report{_SUFFIXES[form]}"
    if not to_stdout:
        write_whole(output, content)
    file = project.name_of(output.resolve())

    def show(screen: Screen) -> None:
        if to_stdout:
            sys.stdout.buffer.write(_for_stdout(content))
            return
        for part, why in contents.stale.items():
            screen.field("stale", f"{part}: {why}", "yellow", 0)
        screen.line(f"wrote {file}")

    about = {"file": file, "verdict": contents.headline().colour, "stale": contents.stale}
    return Answer("green", lambda: about, show)


def _for_stdout(content: bytes) -> bytes:
    """GitHub's runner may be reading, unless stdout goes to a file."""
    if not on_github() or sys.stdout.seekable():
        return content
    from evalkit.reporting.ci.github import disarmed

    return disarmed(content.decode()).encode()


def _render(form: str, contents: ReportContents) -> bytes:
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
