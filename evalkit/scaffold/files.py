"""Reads the templates, and writes a new project's files: all of them, or none."""

import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evalkit.core.errors import Problem, Refused
from evalkit.suite.config import find_project
from evalkit.system import git

SETTINGS = "evalkit.toml"
_TEMPLATES = Path(__file__).with_name("templates")
# With this ending, no tool takes a template for code, a case file or a document.
_SUFFIX = ".tmpl"
_ELSEWHERE = "or set up in a new folder, as in `evalkit init evals`"

WORKFLOW = ".github/workflows/evalkit.yml"


def templates(group: str) -> dict[str, str]:
    folder = _TEMPLATES / group
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(folder.rglob(f"*{_SUFFIX}"))
    }


@contextmanager
def created(root: Path, files: Mapping[str, str], folders: Collection[str] = ()) -> Iterator[None]:
    """Writes the files, and takes them back if the block raises.

    `folders` must be missing or empty, and lose whatever the block has put in them.
    """
    _refuse_if_configured(root)
    _refuse_obstacles(root, files, folders)
    with ExitStack() as undo:
        try:
            for name, text in files.items():
                _make_folder((root / name).parent, undo)
                # Mode x follows no link, and fails if a file has appeared in the meantime.
                with (root / name).open("x", encoding="utf-8") as stream:
                    undo.callback((root / name).unlink, missing_ok=True)
                    stream.write(text)
        except OSError as error:
            place = str(error.filename or root)
            raise Refused.at(place, None, f"{error.strerror}; nothing was written") from None
        for name in folders:
            undo.callback(shutil.rmtree, root / name, ignore_errors=True)
        yield
        undo.pop_all()


def _make_folder(folder: Path, undo: ExitStack) -> None:
    def remove() -> None:
        with suppress(OSError):
            folder.rmdir()

    if not folder.is_dir():
        _make_folder(folder.parent, undo)
        folder.mkdir()
        undo.callback(remove)


def _refuse_if_configured(root: Path) -> None:
    if os.path.isdir(root) and (project := find_project(root)) and project.root == root:
        message = f"evalkit is set up here already; go on with `evalkit run`, {_ELSEWHERE}"
        raise Refused([project.file.problem((), message)])


def _refuse_obstacles(root: Path, files: Collection[str], folders: Collection[str]) -> None:
    found = {name: "exists" for name in files if os.path.lexists(root / name)}
    parents = {parent.as_posix() for name in files for parent in Path(name).parents[:-1]}
    for name in sorted({*parents, *folders}):
        path = root / name
        if os.path.islink(path):
            found[name] = "is a symbolic link"
        elif os.path.exists(path) and not path.is_dir():
            found[name] = "is not a folder"
        elif name in folders and os.path.exists(path) and os.listdir(path):
            found[name] = "holds other files"
    if found:
        raise Refused(
            Problem(name, None, f"this {why}, so nothing was written; move it, {_ELSEWHERE}")
            for name, why in found.items()
        )


def ignore_bytecode(root: Path) -> list[str]:
    """Has git ignore `__pycache__/`, and returns the name of the file if that took a change."""
    file = root / ".gitignore"
    is_tracked = git.ask(root, "rev-parse", "--show-toplevel")
    if is_tracked and git.ask(root, "check-ignore", "__pycache__/agent.pyc"):
        return []
    if not file.is_symlink() and (is_tracked or not file.exists()):
        with suppress(OSError), file.open("ab") as stream:
            is_mid_line = file.read_bytes()[-1:] not in (b"", b"\n")
            stream.write(b"\n__pycache__/\n" if is_mid_line else b"__pycache__/\n")
            return [file.name]
    return []


def workflow_for(root: Path) -> dict[str, str]:
    """Returns the GitHub Actions workflow by its path, unless something is in its way."""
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
