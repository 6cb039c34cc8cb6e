"""The `data` check: JSON, YAML and TOML files must satisfy a schema and rules."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

from evalkit.assertions import cel_runtime
from evalkit.model.check import CheckResult, Finding
from evalkit.model.errors import CannotCheck, Problem, Refused
from evalkit.model.wording import count, show, unknown
from evalkit.repo_checks.base import CustomCheck, Globs, concluded
from evalkit.repo_checks.data.files import Document, Malformed, read_data, read_one
from evalkit.repo_checks.data.rules import Rule, Scope
from evalkit.repo_checks.data.schema import Schema
from evalkit.suite.config import Project, Text
from evalkit.suite.settings import Key


class DataCheck(CustomCheck, frozen=True, kw_only=True):
    files: Globs
    schema: Text | None = None
    beside: dict[str, Text] = msgspec.field(name="with", default_factory=dict)
    rules: list[dict[str, Any]] = msgspec.field(default_factory=list)

    def faults(self) -> list[tuple[Key, str]]:
        if self.schema is None and not self.rules:
            return [((), "a data check needs `schema` or `rules`, or it checks nothing")]
        if taken := [name for name in self.beside if not _can_name_variable(name)]:
            advice = "use letters, digits and _, but not data, item or a word of CEL's own"
            return [
                (("with", n), f"with: {show(n)} cannot name a variable; {advice}") for n in taken
            ]
        ids = [table.get("id") for table in self.rules]
        found: list[tuple[Key, str]] = []
        for index, table in enumerate(self.rules):
            label = f"rule {show(table['id']) if 'id' in table else index + 1}"
            faults = _rule_faults(table, ("data", *self.beside))
            if "id" in table and table["id"] in ids[:index]:
                faults.append(((), "duplicate id; rename one"))
            found += [(("rules", index, *at), f"{label}: {fault}") for at, fault in faults]
        return found

    def inspect(self, project: Project, env: dict[str, str]) -> CheckResult:
        files = self.matching(project, self.files)
        rules = msgspec.convert(self.rules, list[Rule])
        tally = _Tally(Schema(project, project.root / self.schema) if self.schema else None, rules)
        for file in files:
            try:
                documents = read_data(project, file)
                beside = self._beside(project, file)
            except Malformed as malformed:
                tally.findings += [
                    Finding(p.file, p.line, p.message, code="malformed") for p in malformed.problems
                ]
            except Refused as refusal:
                tally.troubles += refusal.problems
            else:
                for document in documents:
                    tally.add(document, beside)
        advice = "if the list may be empty, drop `each` and write LIST.all(item, ...)"
        tally.troubles += [
            self.problem(
                project, "rules", f"rule {name}: `each` gave no item in any file; {advice}"
            )
            for name in tally.idle_rules()
        ]
        findings = list(dict.fromkeys(tally.findings))
        against = ["a schema"] if self.schema else []
        against += [count(len(rules), "rule")] if rules else []
        summary = f"{count(len(findings), 'fault')} in {count(len(files), 'file')}"
        return concluded(f"{summary}, against {' and '.join(against)}", findings, tally.troubles)

    def _beside(self, project: Project, file: Path) -> dict[str, Document]:
        return {
            name: read_one(project, Path(os.path.normpath(file.parent / path)))
            for name, path in self.beside.items()
        }


class _Tally:
    def __init__(self, schema: Schema | None, rules: list[Rule]) -> None:
        self._schema, self._rules = schema, rules
        self._documents = 0
        self._without_items: Counter[str] = Counter()
        self.findings: list[Finding] = []
        self.troubles: list[Problem] = []

    def add(self, document: Document, beside: dict[str, Document]) -> None:
        self._documents += 1
        try:
            self.findings += self._schema.findings(document) if self._schema else []
            scope = Scope({"data": document, **beside})
        except CannotCheck as error:
            self.troubles.append(Problem(document.name, None, str(error)))
            return
        self._without_items.update(rule.id for rule in self._rules if scope.apply(rule) == 0)
        self.findings += scope.findings
        self.troubles += scope.troubles

    def idle_rules(self) -> list[str]:
        return [name for name, times in self._without_items.items() if times == self._documents]


def _can_name_variable(name: str) -> bool:
    if name in ("data", "item") or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        return False
    return cel_runtime.is_free(name, name, ())


def _rule_faults(table: dict[str, Any], files: cel_runtime.Names) -> list[tuple[Key, str]]:
    known = Rule.__struct_fields__
    if strangers := [key for key in table if key not in known]:
        return [((key,), unknown("setting", key, known)) for key in strangers]
    if unusable := [
        key
        for key in dict.fromkeys(("id", "expr", *table))
        if not isinstance(table.get(key), str) or not table[key].strip()
    ]:
        return [((key,), f"it needs text for {show(key)}") for key in unusable]
    return [(("expr",), fault) for fault in Rule(**table).faults(files)]
