"""`evalkit report`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from evalkit.adapters.processes.drafts import write_whole
from evalkit.cli.common import Answer
from evalkit.model.errors import Refused
from evalkit.reporting.dossier import Dossier, gather
from evalkit.reporting.screen import Screen, on_github
from evalkit.runner.stored import prepare_reports
from evalkit.suite.config import project_or_default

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
    dossier = gather(project, args.run, reveal=args.reveal)
    content = _render(form, dossier)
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
        for part, why in dossier.stale.items():
            screen.field("stale", f"{part}: {why}", "yellow", 0)
        screen.line(f"wrote {file}")

    about = {"file": file, "verdict": dossier.headline().colour, "stale": dossier.stale}
    return Answer("green", lambda: about, show)


def _for_stdout(content: bytes) -> bytes:
    """GitHub's runner may be reading, unless stdout goes to a file."""
    if not on_github() or sys.stdout.seekable():
        return content
    from evalkit.reporting.github import disarmed

    return disarmed(content.decode()).encode()


def _render(form: str, dossier: Dossier) -> bytes:
    if form == "html":
        from evalkit.reporting.html import html_report

        return html_report(dossier).encode()
    if form == "md":
        from evalkit.reporting.markdown import markdown

        return markdown(dossier).encode()
    if dossier.results is None:
        raise Refused(f"{form} lists cases, and no run is stored; use --format html or md")
    notes = {f"stale.{part}": why for part, why in dossier.stale.items() if part in dossier.runs}
    notes |= {f"skipped.{name}": why for name, why in dossier.skipped_checks.items()}
    if form == "junit":
        from evalkit.reporting.junit import junit

        return junit(dossier.results, notes)
    from evalkit.reporting.rows import as_csv

    if dossier.results.reasons:
        notes[dossier.results.colour] = "; ".join(dossier.results.reasons)
    return as_csv(dossier.results, "; ".join(f"{key}: {why}" for key, why in notes.items()))
