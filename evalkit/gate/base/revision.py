"""The project as it was at the merge base, laid over today's without copying what is unchanged."""

import os
import shutil
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from evalkit.model.check import Base
from evalkit.model.errors import Refused
from evalkit.model.limits import MAX_FILE_BYTES
from evalkit.model.wording import show
from evalkit.suite.config import Project, find_project
from evalkit.system import cleanup, git

_SETTINGS = ("evalkit.toml", "pyproject.toml")
_FULL_HISTORY = "`git fetch --unshallow`, or `fetch-depth: 0` for GitHub's checkout"
_LINK, _PROGRAM, _SUBMODULE = "120000", "100755", "160000"


def base_of(project: Project, ref: str | None) -> Base | None:
    """`ref` wins over the setting. Raises Refused, with the remedy."""
    setting = project.config.gate.base
    if ref is None and setting and setting.startswith(("HEAD", "@")):
        message = "a base that moves with each commit holds nothing; name a branch"
        raise Refused([project.file.problem(("gate", "base"), message)])
    ref = setting if ref is None else ref
    return None if ref is None else Base(ref, _merge_base(project.root, ref))


def _merge_base(root: Path, ref: str) -> str:
    try:
        is_shallow = git.run(root, "rev-parse", "--is-shallow-repository").strip() == b"true"
    except (git.NoAnswer, git.SaidNo) as error:
        raise Refused(f"a base needs a git repository: {error}") from None
    commit = git.ask(root, "rev-parse", "--verify", "-q", "--end-of-options", f"{ref}^{{commit}}")
    if not commit:
        advice = f"fetch it ({_FULL_HISTORY})" if is_shallow else "correct it, or `git fetch` it"
        raise Refused(f"git knows no commit or branch {show(ref)}; {advice}")
    if found := git.ask(root, "merge-base", commit, "HEAD"):
        return found
    if is_shallow:
        raise Refused(f"this clone is too shallow to reach {ref}; deepen it with {_FULL_HISTORY}")
    raise Refused(f"{ref} and HEAD share no history; name the branch that this work started from")


class Revision:
    """`changed` holds the files that differ from the commit, from the repository's top."""

    def __init__(self, project: Project, commit: str) -> None:
        self._project, self.commit = project, commit
        self.top = Path(
            self._git(project.root, "rev-parse", "--show-toplevel")[0].strip()
        ).resolve()
        self._folders: list[Path] = []
        words = ("-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=dirty", commit, "--")
        edited = self._git(self.top, "diff", "--name-only", *words)
        new = self._git(self.top, "ls-files", "-z", "--others", "--exclude-standard")
        # Git can be told to overlook edits to a file.
        hidden = [
            line[2:] for line in self._git(self.top, "ls-files", "-z", "-v") if line[0] != "H"
        ]
        self.changed = {name.rstrip("/") for name in (*edited, *new, *hidden)}

    def close(self) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)
            cleanup.forget_folder(folder)

    def project(self) -> tuple[Project, Path] | None:
        """As it was, and the top of that checkout. None if evalkit was not set up there."""
        view = self.view(self.changed)
        place = self._project.root.relative_to(self.top)
        # Moving the project must not make it look new.
        gone = [Path(n) for n in sorted(self.changed) if Path(n).name in _SETTINGS]
        moved = [path.parent for path in gone if not (self.top / path).exists()]
        for folder in (place, *moved, *place.parents):
            found = find_project(view / folder) if (view / folder).is_dir() else None
            if found and found.root == view / folder:
                return found, view
        return None

    def view(self, reverted: Collection[str]) -> Path:
        """A checkout in which these files are as they were, and the rest link to today's."""
        view = cleanup.new_folder()
        self._folders.append(view)
        own = self._project.root.relative_to(self.top)
        names = set(map(Path, reverted))
        opened = {own, *own.parents, *(folder for name in names for folder in name.parents)} - names
        for folder in sorted(opened):
            (view / folder).mkdir(parents=True, exist_ok=True)
            if (self.top / folder).is_dir():
                for path in (folder / name for name in os.listdir(self.top / folder)):
                    if path not in opened and path not in names and path != Path(".git"):
                        (view / path).symlink_to(self.top / path)
        with closing(git.ObjectReader(self.top)) as objects:
            for entry in self._git(self.top, "ls-tree", "-r", "-z", self.commit) if names else ():
                about, _, name = entry.partition("\t")
                if name in reverted:
                    mode, _, blob = about.split()
                    self._restore(view / name, mode, blob, objects)
        return view

    def _restore(self, path: Path, mode: str, blob: str, objects: git.ObjectReader) -> None:
        if mode == _SUBMODULE:
            return
        kind, content = objects.read(blob, MAX_FILE_BYTES + 1) or ("missing", b"")
        if kind != "blob":
            advice = "a partial clone lacks it, so clone without --filter"
            raise Refused(f"git cannot read {path.name} at {self.commit[:12]}; {advice}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == _LINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(0o755 if mode == _PROGRAM else 0o644)

    @staticmethod
    def _git(folder: Path, *words: str) -> list[str]:
        try:
            return [name for name in os.fsdecode(git.run(folder, *words)).split("\0") if name]
        except (git.NoAnswer, git.SaidNo) as error:
            raise Refused(f"git could not compare with the base: {error}") from None
