"""Loads every case file of a project into one suite."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalkit.assertions.expressions import mentions
from evalkit.assertions.registry import faults, kind_named
from evalkit.core.cases import Case, Invariant, Split, Suite
from evalkit.core.errors import UNSAID, Problem, Refused
from evalkit.core.wording import nearest, show
from evalkit.suite.cases import AssertionReader, CaseReader, listed_names, stubbed_names
from evalkit.suite.config import Project
from evalkit.suite.documents import SUFFIXES, read_documents
from evalkit.suite.files import walk
from evalkit.suite.keys import CASE_KEYS, FILE_KEYS, INVARIANT_KEYS, SAYABLE
from evalkit.suite.skill_evals import (
    installed_skills,
    is_input_file,
    is_skill_evals,
    misspelt_skills,
    read_skill_evals,
)
from evalkit.syntax.nodes import Node, Reader

_OTHER_SPREADSHEETS = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers")


def load_suite(project: Project, *, needs_cases: bool = True, reveal: bool = False) -> Suite:
    """Returns the project's cases and invariants, or refuses with all that is wrong with them."""
    suite, problems = read_suite(project, reveal=True) if reveal else project.once(read_suite)
    if not problems and needs_cases and not suite.cases:
        message = f"no cases under {project.config.cases}/; add a file there, such as dev/a.yaml"
        problems = [project.file.problem(("cases",), message)]
    if problems:
        raise Refused(sorted(problems, key=lambda problem: (problem.file or "", problem.line or 0)))
    return suite


def read_suite(project: Project, *, reveal: bool = False) -> tuple[Suite, list[Problem]]:
    """Returns all that could be read of the suite, and the problems with the rest."""
    folder = project.root / project.config.cases
    problems: list[Problem] = []
    cases: list[Case] = []
    invariants: list[Invariant] = []
    sealed_files = set()
    with _collector_paused():
        for path in _case_files(project, problems):
            name, split = project.name_of(path), split_of(folder, path)
            reader = CaseReader(AssertionReader(Reader(name, problems, SAYABLE), project), split)
            known_problems = len(problems)
            documents = read_documents(path, name, problems, project.config.columns)
            reader.is_intact = len(problems) == known_problems
            for document in documents:
                if is_skill_evals(document, path):
                    cases.extend(read_skill_evals(document, path, reader))
                else:
                    _read_document(document, reader, cases, invariants, reveal)
            if split == "holdout" and not reveal:
                _seal(problems, known_problems)
                sealed_files.add(name)

    known = {*(project.config.actions or ()), *stubbed_names(cases)}
    skills = installed_skills(project)
    owners: list[Case | Invariant] = [*cases, *invariants]
    for owner in owners:
        known_problems = len(problems)
        claims = [*owner.all_assertions()] if isinstance(owner, Case) else owner.assertions
        problems.extend(listed_names(claims, known))
        problems.extend(misspelt_skills(claims, skills) if skills else ())
        if owner.file in sealed_files or (_is_holdout(owner) and not reveal):
            _seal(problems, known_problems)
    problems.extend(_repeated_ids(owners, reveal))
    if not problems and not invariants:
        message = "invariants_only is set, but the suite has no invariant to check"
        problems.extend(
            Problem(case.file, case.line, message)
            for case in cases
            if case.invariants_only and not any(case.all_assertions())
        )
    return Suite(tuple(cases), tuple(invariants)), problems


def _case_files(project: Project, problems: list[Problem]) -> Iterator[Path]:
    for path in data_files(project.root / project.config.cases):
        if is_input_file(path) and split_of(project.root / project.config.cases, path) == "dev":
            continue
        name, suffix = project.name_of(path), path.suffix.lower()
        shown = name.encode(errors="replace").decode()
        if suffix in _OTHER_SPREADSHEETS:
            problems.append(Problem(shown, 1, "cannot read this format; save it as XLSX or CSV"))
        elif suffix in SUFFIXES and name != shown:
            problems.append(Problem(shown, None, "the file's name is not UTF-8; rename it"))
        elif suffix in SUFFIXES:
            yield path


def split_of(folder: Path, path: Path) -> Split:
    folders = [part.lower() for part in path.relative_to(folder).parts[:-1]]
    return "holdout" if "holdout" in folders else "dev"


def data_files(folder: Path) -> list[Path]:
    """Returns the files under a folder, but for hidden ones and office programs' lock files."""
    if not folder.is_dir():
        return [folder] if folder.is_file() else []
    return [
        path
        for path in walk(folder)
        if not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]


def _read_document(
    document: Node,
    case_reader: CaseReader,
    cases: list[Case],
    invariants: list[Invariant],
    reveal: bool,
) -> None:
    reader = case_reader.reader
    nodes, defaults = [document], {}
    if isinstance(document.value, list):
        nodes = document.value
    elif _is_container(document):
        parts = reader.mapping(document, "a case file", FILE_KEYS)
        nodes = reader.items(parts["cases"], "cases") if "cases" in parts else []
        if "defaults" in parts:
            defaults = reader.mapping(parts["defaults"], "defaults", CASE_KEYS)
            if parts.keys() <= {"defaults", "invariants"}:
                message = "defaults apply to this file's cases: it has none"
                reader.refuse(parts["defaults"], message, safe=True)
        for node in (
            reader.items(parts["invariants"], "invariants") if "invariants" in parts else ()
        ):
            if invariant := read_invariant(node, case_reader.assertions):
                invariants.append(invariant)
    for node in nodes:
        known_problems = len(reader.problems)
        if case := case_reader.read(node, defaults):
            cases.append(case)
        if len(reader.problems) > known_problems and not reveal and case_reader.split == "dev":
            split = (defaults | node.value if isinstance(node.value, dict) else {}).get("split")
            if split and str(split.value).strip().lower() == "holdout":
                _seal(reader.problems, known_problems)


def _seal(problems: list[Problem], start: int) -> None:
    """Rewrites the problems from `start` on, which are in holdout, so that they quote nothing."""
    for at, problem in enumerate(problems[start:], start):
        if problem.safe not in (True, problem.message):
            rest = "holdout is sealed: `evalkit lint --reveal` shows the rest"
            problems[at] = Problem(problem.file, problem.line, f"{problem.safe or UNSAID} ({rest})")


def _is_holdout(owner: Case | Invariant) -> bool:
    return isinstance(owner, Case) and owner.split == "holdout"


def _is_container(document: Node) -> bool:
    if not isinstance(document.value, dict):
        return False
    keys = list(document.value)
    if any(key in FILE_KEYS for key in keys):
        return True
    # A misspelt `cases:` should be offered `cases`, not a key of a case.
    return not any(key in CASE_KEYS for key in keys) and any(nearest(k, FILE_KEYS) for k in keys)


def _repeated_ids(owners: list[Case | Invariant], reveal: bool) -> Iterator[Problem]:
    first: dict[str, Case | Invariant] = {}
    for owner in owners:
        other = first.setdefault(owner.id, owner)
        if other is not owner:
            is_holdout = _is_holdout(owner) or _is_holdout(other)
            name = "" if is_holdout and not reveal else f" {show(owner.id)}"
            message = f"duplicate id{name}, also at {other.file}:{other.line}"
            yield Problem(owner.file, owner.line, f"{message}; give each an id of its own")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, since loading makes many objects and no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_invariant(node: Node, assertions: AssertionReader) -> Invariant | None:
    reader = assertions.reader
    known_problems = len(reader.problems)
    fields = reader.mapping(node, "an invariant", INVARIANT_KEYS)
    named = fields.get("id") or fields.get("builtin")
    if named and "id" not in fields and isinstance(named.value, dict):
        named = None
    if isinstance(node.value, dict) and named is None:
        reader.refuse(node, "this invariant has no id; reports and probes name it by one")
    name = reader.text(named, "id").strip()
    has_item = "each" in fields
    when, each = reader.text(fields.get("when"), "when"), reader.text(fields.get("each"), "each")
    for key, source, sees_item in (("when", when, has_item), ("each", each, False)):
        for fault in faults("expr", source, has_item=sees_item) if source else ():
            reader.invalid(fields[key], key, f"{key}: {fault}")
    claims = assertions.read(name, [fields], has_item=has_item)
    at = reader.choice(fields.get("at"), "at", ("turn", "end"))
    rate = fields.get("max_violation_rate")
    max_violation_rate = reader.rate(rate, "max_violation_rate") if rate else None
    says = reader.text(fields.get("says"), "says")
    trusts_model = reader.reason(fields.get("trusts_model"), "trusts_model")
    if len(reader.problems) > known_problems:
        return None
    if not claims:
        reader.refuse(node, f"invariant {name} has no assertion, so it could never fail; add one")
    if not when and claims and all(c.kind == "builtin" and type(c.spec) is dict for c in claims):
        # A turn without the guarded action is no evidence that the rule holds.
        when = " || ".join(f"{c.spec['action']!r} in action_names" for c in claims)
    sources = [when, each, *(kind_named(claim.kind).expression(claim.spec) for claim in claims)]
    looks_back = any("before" in mentions(source) for source in sources if source)
    return Invariant(
        id=name,
        assertions=claims,
        file=reader.file,
        line=node.line,
        says=says,
        when=when,
        each=each,
        at="end" if at == "end" else "turn",
        max_violation_rate=max_violation_rate,
        first_turn=2 if looks_back else 1,
        trusts_model=trusts_model,
    )
