"""What an agent's process starts with, be it a worker, a `command` or a server."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evalkit.adapters.base import Context
from evalkit.adapters.python.bytecode import remove_doubtful
from evalkit.suite.files import TOOL_FOLDERS, is_dependency_folder

_STARTUP = str(Path(__file__).parent / "python" / "startup")


def agent_variables(context: Context, own: Mapping[str, str] = {}) -> dict[str, str]:
    """What is added to evalkit's environment. `own` is the adapter's `env`."""
    root = str(context.root)
    added = {"PWD": root, **own, **context.variant.env, "EVALKIT_PROJECT_ROOT": root}
    inherited = added.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return added | {"PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, inherited]))}


def remove_doubtful_bytecode(context: Context) -> None:
    """A program may never run startup/sitecustomize.py: it has `-I`, or sets PYTHONPATH anew."""
    for parent, folders, _ in os.walk(context.root):
        if "__pycache__" in folders:
            with suppress(OSError):
                remove_doubtful(os.path.join(parent, "__pycache__"))
        folders[:] = [
            name
            for name in folders
            if name not in TOOL_FOLDERS and not is_dependency_folder(Path(parent, name))
        ]
