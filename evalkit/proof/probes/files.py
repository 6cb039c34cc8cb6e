"""Reads probes, which are faults written on purpose, and turns each into a patch."""

import os
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from evalkit.checks.base import Check
from evalkit.checks.command import CommandCheck
from evalkit.checks.pattern import regex_faults
from evalkit.core.cases import Suite
from evalkit.core.errors import Problem, Refused
from evalkit.core.wording import count, nearest, show, unknown
from evalkit.holdout.seal import is_sealed
from evalkit.proof.copies import Patch
from evalkit.proof.findings import GATE_PREFIX, edit_diff
from evalkit.suite.config import Config, Project
from evalkit.suite.documents import read_documents
from evalkit.suite.files import named_places
from evalkit.suite.load import data_files
from evalkit.syntax.nodes import Node, Reader

PROBE_KEYS = ("id", "says", "edits", "env", "breaks", "output", "run")
EDIT_KEYS = ("file", "find", "replace")


class ProbeEdit(Struct, frozen=True):
    file: str
    find: str
    replace: str
    line: int


class Probe(Struct, frozen=True):
    id: str
    file: str
    line: int
    says: str
    edits: list[ProbeEdit]
    env: dict[str, str]
    breaks: list[str]
    output: str
    agent_checks: list[str]
    """Those of its checks that call the agent."""
    run: list[str] = []
    """Takes the place of the command of the check that it names."""

    @property
    def checks(self) -> list[str]:
        """Returns the gate's checks among `breaks`."""
        return [name.removeprefix(GATE_PREFIX) for name in self.breaks if name not in self.claims]

    @property
    def claims(self) -> list[str]:
        """Returns the cases and invariants among `breaks`."""
        return [name for name in self.breaks if not name.startswith(GATE_PREFIX)]


def load_probes(project: Project, suite: Suite, checks: Mapping[str, Check[Any]]) -> list[Probe]:
    problems: list[Problem] = []
    probes: dict[str, Probe] = {}
    breakable = dict.fromkeys(
        [*(i.id for i in suite.invariants), *(c.id for c in suite.cases if c.split == "dev")]
    )
    may_edit = partial(_may_edit, project.root, cache(partial(named_places, project)))
    folder = project.root / project.config.probes
    if project.config.probes != Config().probes and not folder.exists():
        message = f"probes: {show(project.config.probes)} does not exist"
        problems.append(project.file.problem(("probes",), message))
    for path in data_files(folder):
        if path.suffix.lower() not in (".yaml", ".yml", ".json"):
            continue
        reader = Reader(project.name_of(path), problems)
        for document in read_documents(path, reader.file, problems):
            for node in document.value if isinstance(document.value, list) else [document]:
                probe = _read_probe(node, reader, breakable, checks, may_edit)
                other = probes.setdefault(probe.id, probe)
                if probe.id and other is not probe:
                    also = f"also at {other.file}:{other.line}"
                    reader.refuse(node, f"duplicate probe id {show(probe.id)}, {also}")
    if problems:
        raise Refused(problems)
    return list(probes.values())


def edited_files(probes: list[Probe]) -> list[str]:
    return [edit.file for probe in probes for edit in probe.edits]


def _read_probe(
    node: Node,
    reader: Reader,
    breakable: Collection[str],
    checks: Mapping[str, Check[Any]],
    may_edit: Callable[[str], bool],
) -> Probe:
    fields = reader.mapping(node, "a probe", PROBE_KEYS)
    if isinstance(node.value, dict):
        for key in ("id", "breaks"):
            if key not in fields:
                reader.refuse(node, f"this probe has no {key}")
        if "edits" not in fields and not (fields.get("env") and fields["env"].value):
            reader.refuse(node, "this probe plants nothing; give it edits or env")
    breaks = []
    for item in reader.items(fields["breaks"], "breaks") if "breaks" in fields else ():
        name = reader.text(item, "breaks")
        if name.startswith(GATE_PREFIX):
            if fault := _check_fault(name.removeprefix(GATE_PREFIX), checks, "output" in fields):
                reader.refuse(item, f"breaks: {fault}")
        elif name and name not in breakable:
            reader.refuse(item, f"breaks: {unknown('invariant or dev case', name, breakable)}")
        breaks.append(name)
    output = reader.text(fields.get("output"), "output")
    if output and not any(name.startswith(GATE_PREFIX) for name in breaks):
        reader.refuse(fields["output"], f"output concerns a check, but breaks has no {GATE_PREFIX}")
    for _, fault in regex_faults("output", output) if output else ():
        reader.refuse(fields["output"], fault)
    env = reader.mapping(fields["env"], "env") if "env" in fields else {}
    for name, value in env.items():
        if not name or "=" in name or "\0" in f"{name}{value.value}":
            reader.refuse(value, f"env: {show(name)} cannot be set to this")
    edits = reader.items(fields["edits"], "edits") if "edits" in fields else []
    return Probe(
        id=reader.text(fields.get("id"), "id"),
        file=reader.file,
        line=node.line,
        says=reader.text(fields.get("says"), "says").strip(),
        edits=[_read_edit(edit, reader, may_edit) for edit in edits],
        env={name: _any_text(value, reader, f"env.{name}") for name, value in env.items()},
        breaks=breaks,
        output=output,
        agent_checks=[n for n in checks if checks[n].needs_agent and GATE_PREFIX + n in breaks],
        run=_read_run(fields["run"], reader, breaks, checks) if "run" in fields else [],
    )


def _read_run(
    node: Node, reader: Reader, breaks: list[str], checks: Mapping[str, Check[Any]]
) -> list[str]:
    named = [check for name, check in checks.items() if GATE_PREFIX + name in breaks]
    if sum(isinstance(check, CommandCheck) for check in named) != 1:
        reader.refuse(node, "run replaces a check's command, so breaks must name one command check")
    if not isinstance(node.value, list):
        reader.wrong(node, "run", "a list, as in [node, --test, test/rules.test.mjs]")
        return []
    return [_any_text(item, reader, "run") for item in reader.items(node, "run")]


def _check_fault(name: str, checks: Mapping[str, Check[Any]], has_output: bool) -> str:
    if name not in checks:
        return unknown("check", name, [each for each in checks if not checks[each].unbreakable])
    if why := checks[name].unbreakable:
        return f"a probe cannot aim at {GATE_PREFIX}{name}: {why}"
    check = checks[name]
    if isinstance(check, CommandCheck) and not check.knows_failures and not has_output:
        return (
            f"a crash would fail {GATE_PREFIX}{name} too, so give the probe an `output` pattern "
            "that only the right failure prints, or give the check `failure` or `junit`"
        )
    return ""


def _may_edit(root: Path, places: Callable[[], list[Path]], name: str) -> bool:
    if os.path.isabs(name) or "\0" in name:
        return False
    file = Path(os.path.normpath(root / name))
    if file.is_relative_to(root):
        return True
    real = Path(os.path.realpath(file))
    linked = (each for each in root.iterdir() if each.is_symlink())
    return any(real.is_relative_to(os.path.realpath(place)) for place in (*places(), *linked))


def _read_edit(node: Node, reader: Reader, may_edit: Callable[[str], bool]) -> ProbeEdit:
    fields = reader.mapping(node, "an edit", EDIT_KEYS)
    if missing := [key for key in EDIT_KEYS if key not in fields]:
        if isinstance(node.value, dict):
            reader.refuse(node, f"this edit has no {' and no '.join(missing)}")
        return ProbeEdit("", "", "", node.line)
    file = os.path.normpath(reader.text(fields["file"], "file"))
    if not may_edit(file):
        where = "inside it, `sources` or an adapter's `path`"
        reader.wrong(fields["file"], "file", f"a path from the project root, and {where}")
    find = _any_text(fields["find"], reader, "find")
    if fields["find"].value == "":
        reader.wrong(fields["find"], "find", "the text to replace")
    return ProbeEdit(
        file, find, _any_text(fields["replace"], reader, "replace"), fields["find"].line
    )


def _any_text(node: Node, reader: Reader, key: str) -> str:
    if isinstance(node.value, str):
        return node.value
    reader.wrong(node, key, "text (quote it)")
    return ""


class Stale(Exception):
    def __init__(self, edit: ProbeEdit, message: str) -> None:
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
    """Shows each edit of a probe under its file's name. The probe must not be stale."""
    rows = []
    for edit in probe.edits:
        path = project.root / edit.file
        rows.append(edit.file)
        if not is_sealed(project, path):
            text = path.read_text(encoding="utf-8", errors="replace")
            # An edit may find what only an earlier one wrote.
            text = text if edit.find in text else edit.find
            rows.append(edit_diff(project, text, text.index(edit.find), edit.find, edit.replace))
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
