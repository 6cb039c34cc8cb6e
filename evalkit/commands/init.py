"""`evalkit init` sets a project up: for an agent that exists, or else as a starter."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from evalkit.commands import Invocation
from evalkit.commands.baseline import take_baseline
from evalkit.commands.gate import gate
from evalkit.core.cases import SPLITS
from evalkit.core.errors import Refused
from evalkit.gate.context import GateContext
from evalkit.gate.receipt import Receipt, base_of
from evalkit.runner.job import Options
from evalkit.scaffold.files import WORKFLOW, created, ignore_bytecode, templates, workflow_for
from evalkit.scaffold.settings import Connection
from evalkit.scaffold.stop_hook import write_stop_hook
from evalkit.suite.config import Config, load_project
from evalkit.system.files import prepare_reports

# Bytecode would be left behind if the files were taken back.
_OPTIONS = Options(tape="off", env={"PYTHONDONTWRITEBYTECODE": "1"})


class Initialised(Struct, frozen=True):
    """The files that were written, and `notes` on what is left to do. Only a starter is gated."""

    root: Path
    files: list[str]
    notes: list[str]
    receipt: Receipt | None


def init(root: Path, settings_for: Callable[[Connection], str] | None) -> Initialised:
    """Writes the settings from `settings_for`, or for an agent that it finds, or the starter."""
    connection, receipt = Connection(root), None
    if settings := settings_for(connection) if settings_for else connection.to_found_agent():
        files = [*connection.write(settings), *ignore_bytecode(root)]
    else:
        files, receipt = write_starter(root)
        connection.mention_tap("name it as an adapter's `target` or `run`, with `tap = true`")
    if workflow := next((name for name in files if name.endswith(WORKFLOW)), None):
        connection.notes.append(f"in {workflow}, set EVALKIT_SOURCE to evalkit's git URL or path")
    return Initialised(root, files, connection.notes, receipt)


def add_stop_hook(root: Path, ref: str) -> Initialised:
    """Writes Claude Code's Stop hook for a project that is set up already."""
    project = load_project(root)
    base_of(project, ref)  # refuses a ref that git does not know
    return Initialised(project.root, [write_stop_hook(project.root, ref)], [], None)


def write_starter(root: Path) -> tuple[list[str], Receipt]:
    """Writes the starter, takes its baseline from a real run, and puts it through the gate."""
    files, defaults = templates("starter") | workflow_for(root), Config()
    if (root / "agent/__init__.py").exists():
        message = "this package would hide the starter's agent.py; to test it, use --python"
        raise Refused.at("agent", None, message)
    if os.path.lexists(root / ".gitignore"):
        del files[".gitignore"]
    with created(root, files, (defaults.cases, defaults.probes, defaults.reports)):
        ignoring = ignore_bytecode(root)
        project = load_project(root)
        if project.reports.exists():  # it is empty, and only a new one gets its .gitignore
            project.reports.rmdir()
        prepare_reports(project.reports)
        call = Invocation(project, _OPTIONS)
        with closing(GateContext(*call)) as context:
            for split in SPLITS:
                context.results(split)
        baseline, receipt = take_baseline(call), gate(call).receipt
    return [*files, *ignoring, baseline.file], receipt
