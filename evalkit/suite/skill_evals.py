"""Reads the two files that skill-creator writes, `evals.json` and trigger queries, as cases."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from evalkit.core.cases import Assertion, Case
from evalkit.core.errors import Problem
from evalkit.core.wording import nearest, show
from evalkit.suite.cases import CaseReader
from evalkit.suite.config import Project
from evalkit.syntax.nodes import Fields, Node, Reader

_RUBRICS = ("expectations", "assertions")
_EVAL_KEYS = ("id", "name", "eval_name", "prompt", "expected_output", "files", *_RUBRICS)
_SCHEMAS = (
    "this is not a schema that evalkit reads. It reads skill-creator's {skill_name, evals: "
    "[{id, prompt, files, expectations}]}, and a list of {query, should_trigger}"
)


def is_skill_evals(document: Node, path: Path) -> bool:
    """Says whether a document is meant for a skill, and is not in evalkit's own format."""
    first = document.value[0] if isinstance(document.value, list) and document.value else document
    keys = set(first.value) if isinstance(first.value, dict) else set()
    is_own = bool(keys & {"cases", "invariants", "input", "turns", "user"})
    return not is_own and (path.name == "evals.json" or bool(keys & {"evals", "should_trigger"}))


def is_input_file(path: Path) -> bool:
    """Says whether a file is in a folder below an `evals/evals.json`, where its inputs are kept."""
    folders = (each for each in path.parents[1:] if each.name == "evals")
    return any((each / "evals.json").is_file() for each in folders)


def read_skill_evals(document: Node, path: Path, cases: CaseReader) -> Iterator[Case]:
    reader, project = cases.reader, cases.assertions.project
    top = document.value if isinstance(document.value, dict) else {}
    entries = top.get("evals", document).value
    if not isinstance(entries, list) or not entries or not all(map(_is_entry, entries)):
        reader.refuse(document, _SCHEMAS, safe=True)
        return
    skill = reader.text(top.get("skill_name"), "skill_name") or _skill_of(path, project)
    for number, entry in enumerate(entries, 1):
        own = reader.mapping(entry, "an eval")
        if "should_trigger" in own:
            fields = _trigger(entry, skill, reader)
        else:
            name = reader.text(own.get("id"), "id") or number
            fields = _task(entry, reader) | {"id": Node(f"{skill or path.stem}-{name}", entry.line)}
        folder, files = _input_files(own.get("files"), path, project, reader)
        if case := cases.read(Node(fields, entry.line), {}):
            yield replace(case, workspace=folder, workspace_files=files)


def _is_entry(node: Node) -> bool:
    keys = set(node.value) if isinstance(node.value, dict) else set()
    return "prompt" in keys or keys >= {"query", "should_trigger"}


def installed_skills(project: Project) -> set[str]:
    """Returns the names of the skills that the project's adapters install."""
    tables = project.config.adapters.values()
    lists = [each["skills"] for each in tables if isinstance(each.get("skills"), list)]
    return {(project.root / str(each)).resolve().name for paths in lists for each in paths}


def misspelt_skills(assertions: Iterable[Assertion], installed: set[str]) -> Iterator[Problem]:
    """Finds bans on a name that is nearly an installed skill's, and so would match nothing."""
    for each in assertions:
        is_other = each.kind == "forbid_skill" and each.spec not in installed
        if is_other and (meant := nearest(each.spec, installed, least=85)):
            message = f"forbid_skill: no adapter installs {show(each.spec)}; write {show(meant)}"
            yield Problem.in_cell(each.file, each.line, each.cell, message, "unknown skill")


def _skill_of(path: Path, project: Project) -> str:
    """Returns the name of the skill whose folder holds the file, or of the only one installed."""
    around = [folder.name for folder in path.parents[:2] if (folder / "SKILL.md").is_file()]
    installed = installed_skills(project)
    return around[0] if around else installed.pop() if len(installed) == 1 else ""


def _trigger(entry: Node, skill: str, reader: Reader) -> Fields:
    own = reader.mapping(entry, "a query")
    if not skill:
        message = "the skill of this query is not known; keep the file in the skill's evals/ folder"
        reader.refuse(entry, message, safe=True)
    kind = "require" if reader.flag(own["should_trigger"], "should_trigger") else "forbid"
    claim = Node(skill or "unknown", own["should_trigger"].line)
    return {"input": own.get("query") or own["prompt"], f"{kind}_skill": claim}


def _task(entry: Node, reader: Reader) -> Fields:
    """Makes each expectation a rubric. With none, `expected_output` is the rubric."""
    own = reader.mapping(entry, "an eval", _EVAL_KEYS)
    listed = [own[key] for key in _RUBRICS if key in own and own[key].value]
    claims = [each for node in listed for each in reader.items(node, "expectations")]
    if not claims and "expected_output" in own:
        claims = [own["expected_output"]]
    rubrics = []
    for claim in claims:
        parts = claim.value if isinstance(claim.value, dict) else {}
        text = parts.get("text") or parts.get("description") or claim
        sees = Node([Node(name, claim.line) for name in ("input", "text", "diff")], claim.line)
        rubrics.append(Node({"rubric": text, "sees": sees}, claim.line))
    return {"input": own["prompt"]} | ({"judge": Node(rubrics, entry.line)} if rubrics else {})


def _input_files(
    node: Node | None, path: Path, project: Project, reader: Reader
) -> tuple[str, tuple[str, ...]]:
    """Returns the folder from which the listed files are named, and their names."""
    listed = reader.items(node, "files") if node and node.value else []
    names = tuple(os.path.normpath(reader.text(each, "files")) for each in listed)
    folders = (path.parent.parent, path.parent, project.root) if names else (path.parent,)
    folder = max(folders, key=lambda each: sum(os.path.exists(each / name) for name in names))
    for each, name in zip(listed, names, strict=True):
        if os.path.isabs(name) or ".." in Path(name).parts or not os.path.exists(folder / name):
            reader.invalid(each, "files", f"files: {show(name)} is not in the skill's folder")
    return os.path.relpath(folder, project.root), names
