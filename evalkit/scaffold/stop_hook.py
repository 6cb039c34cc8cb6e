"""Writes the Stop hook that holds Claude Code back until the gate is green."""

import json
import os
import shlex
from pathlib import Path

from evalkit.core.errors import Refused
from evalkit.system import git
from evalkit.system.files import write_whole


def write_stop_hook(root: Path, ref: str) -> str:
    """Adds the hook to the repository's settings, and returns that file's name from `root`."""
    top = Path(git.ask(root, "rev-parse", "--show-toplevel") or root).resolve()
    path = top / ".claude/settings.json"
    name = os.path.relpath(path, root)
    folder = "" if root == top else shlex.quote(f"/{root.relative_to(top)}")
    words = f'--base {shlex.quote(ref)} --no-waivers -C "$CLAUDE_PROJECT_DIR"{folder}'
    command = f"evalkit gate --verify {words} >&2 || exit 2"
    hook = {"hooks": [{"type": "command", "command": command}]}
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
        hooks = settings.setdefault("hooks", {}).setdefault("Stop", [])
        if hook not in hooks:
            hooks.append(hook)
    except (ValueError, AttributeError, TypeError) as error:
        raise Refused.at(name, None, f"the hook cannot be added ({error}); mend it") from None
    write_whole(path, json.dumps(settings, indent=2).encode() + b"\n")
    return name
