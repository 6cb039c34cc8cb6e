"""Turns a probe's edits into a patch, if they still apply."""

from evalkit.core.errors import Problem
from evalkit.core.wording import count, nearest, show
from evalkit.holdout.seal import is_sealed
from evalkit.proof.diffs import edit_diff
from evalkit.proof.probes.files import Edit, Probe
from evalkit.proof.sandbox.sandbox import Patch
from evalkit.suite.config import Project


class Stale(Exception):
    def __init__(self, edit: Edit, message: str) -> None:
        self.edit, self.message = edit, message


def patch_of(project: Project, probe: Probe) -> Patch:
    files: dict[str, bytes] = {}
    for edit in probe.edits:
        path = project.root / edit.file
        if not path.is_file():
            raise Stale(edit, f"{edit.file} does not exist; point the edit at the file's new place")
        content = files[edit.file] if edit.file in files else path.read_bytes()
        find, replacement = edit.find.encode(), edit.replace.encode()
        if b"\r\n" in content and b"\r" not in find and (b"\n" not in find or find not in content):
            find, replacement = find.replace(b"\n", b"\r\n"), replacement.replace(b"\n", b"\r\n")
        first = content.find(find)
        if first < 0:
            lines = [line.strip() for line in content.decode(errors="replace").splitlines()]
            guess = nearest(edit.find.strip(), lines)
            hint = (
                f"; the nearest line is {show(guess)}"
                if guess and not is_sealed(project, path)
                else ""
            )
            raise Stale(edit, f"{show(edit.find)} is not in {edit.file}{hint}")
        if content.find(find, first + 1) >= 0:
            times = count(max(2, content.count(find)), "time")
            advice = "widen `find` until it occurs once"
            raise Stale(edit, f"{show(edit.find)} occurs {times} in {edit.file}; {advice}")
        files[edit.file] = content.replace(find, replacement)
    return Patch(files, probe.env)


def diff_of(project: Project, probe: Probe) -> str:
    """Of a probe that is not stale. Each edit stands under its file's name."""
    rows = []
    for edit in probe.edits:
        path = project.root / edit.file
        rows.append(edit.file)
        if not is_sealed(project, path):
            text = path.read_text(encoding="utf-8", errors="replace")
            # An edit may find what only an earlier one wrote.
            text = text if edit.find in text else edit.find
            rows.append(edit_diff(text, text.index(edit.find), edit.find, edit.replace))
    if probe.env:
        rows += ["the environment", *(f"+ {name}={value}" for name, value in probe.env.items())]
    return "\n".join(rows)


def stale_probes(project: Project, probes: list[Probe]) -> list[Problem]:
    problems = []
    for probe in probes:
        try:
            patch_of(project, probe)
        except Stale as stale:
            message = f"probe {probe.id} is stale: {stale.message}"
            problems.append(Problem(probe.file, stale.edit.line, message))
    return problems
