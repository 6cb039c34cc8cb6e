"""The GitHub Actions workflow, for a project in a git repository."""

import json
import os
from pathlib import Path

from evalkit.scaffold.files import templates
from evalkit.system import git

WORKFLOW = ".github/workflows/evalkit.yml"


def workflow_for(root: Path) -> dict[str, str]:
    """Its text by its path from `root`. It is left out if anything is in its way."""
    nearest = next(folder for folder in (root, *root.parents) if os.path.isdir(folder))
    if not (answer := git.ask(nearest, "rev-parse", "--show-toplevel")):
        return {}
    top = Path(answer).resolve()
    file = top / WORKFLOW
    in_the_way = (os.path.islink(at) or os.path.isfile(at) for at in file.parents[:2])
    if os.path.lexists(file) or any(in_the_way) or not root.is_relative_to(top):
        return {}
    text, folder = templates("ci")["workflow.yml"], root.relative_to(top).as_posix()
    if "${{" in folder or not folder.isprintable():  # Actions would evaluate it, or misread it
        return {}
    if root != top:
        quoted = json.dumps(folder, ensure_ascii=False)
        defaults = f"    defaults:\n      run:\n        working-directory: {quoted}\n"
        text = text.replace("    steps:\n", f"{defaults}    steps:\n")
        text = text.replace("path: reports/report.*", f'path: {quoted[:-1]}/reports/report.*"')
    return {Path(os.path.relpath(file, root)).as_posix(): text}
