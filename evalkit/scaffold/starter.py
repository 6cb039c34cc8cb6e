"""Writes the starter project, takes its baseline from a real run, and puts it through the gate."""

import os
from contextlib import closing
from pathlib import Path

from evalkit.gate.context import GateContext, Options
from evalkit.gate.delivery import run_gate
from evalkit.gate.receipt import Content, Receipt
from evalkit.model.case import SPLITS
from evalkit.model.errors import Refused
from evalkit.model.watch import unwatched
from evalkit.scaffold.files import created, templates
from evalkit.store import baseline
from evalkit.store.files import prepare_reports
from evalkit.suite.config import Config, Project, load_project

# Bytecode would be left behind if the files were taken back.
_OPTIONS = Options(env={"PYTHONDONTWRITEBYTECODE": "1"})


def write_starter(root: Path) -> tuple[list[str], Receipt]:
    """The files to read, and what the gate said of the project."""
    files, defaults = templates("starter"), Config()
    if (root / "agent/__init__.py").exists():
        message = "this package would hide the starter's agent.py; to test it, use --python"
        raise Refused.at("agent", None, message)
    if os.path.lexists(root / ".gitignore"):
        del files[".gitignore"]
    with created(root, files, (defaults.cases, defaults.probes, defaults.reports)):
        project = load_project(root)
        if project.reports.exists():  # it is empty, and only a new one gets its .gitignore
            project.reports.rmdir()
        prepare_reports(project.reports)
        _take_baseline(project)
        content = Content(project)
        with closing(GateContext(project, _OPTIONS, unwatched)) as context:
            receipt = run_gate(context, content)
    return [*files, f"{defaults.reports}/{baseline.FILE}"], receipt


def _take_baseline(project: Project) -> None:
    with closing(GateContext(project, _OPTIONS, unwatched)) as context:
        for split in SPLITS:
            context.results(split)
    baseline.write_baseline(project, baseline.take_baseline(project)[0])
