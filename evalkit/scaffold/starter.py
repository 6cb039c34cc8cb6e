"""Writes the starter project, takes its baseline from a real run, and puts it through the gate."""

import os
from pathlib import Path

from evalkit.gate.receipt import Receipt
from evalkit.model.case import SPLITS
from evalkit.model.errors import Refused
from evalkit.scaffold.files import created, templates
from evalkit.scaffold.workflow import workflow_for
from evalkit.store.files import prepare_reports
from evalkit.suite.config import Config, load_project
from evalkit.workspace import Workspace
from evalkit.workspace.values import AgentOptions

# Bytecode would be left behind if the files were taken back.
_OPTIONS = AgentOptions(env={"PYTHONDONTWRITEBYTECODE": "1"})


def write_starter(root: Path) -> tuple[list[str], Receipt]:
    """The files to read, and what the gate said of the project."""
    files, defaults = templates("starter") | workflow_for(root), Config()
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
        workspace = Workspace(project, _OPTIONS)
        with workspace.gate_context("off") as context:
            for split in SPLITS:
                context.results(split)
        baseline = workspace.baseline()
        receipt, _ = workspace.gate()
    return [*files, baseline.file], receipt
