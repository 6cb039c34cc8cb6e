"""The `data` check: JSON, YAML and TOML files must satisfy a schema and rules."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import yaml
from jsonschema.exceptions import best_match
from msgspec import Struct
from rapidfuzz.distance import OSA
from referencing import Registry

from evalkit.assertions import cel_runtime, cel_syntax, expressions, schemas
from evalkit.assertions.schemas import _fits_pattern
from evalkit.assertions.values import MISSING, kind_of, lookup
from evalkit.checks.base import CustomCheck, Globs, concluded
from evalkit.core.errors import CannotCheck, Problem, Refused
from evalkit.core.formats import check_heading
from evalkit.core.results import CheckResult, Finding
from evalkit.core.wording import clip, count, show, unknown
from evalkit.holdout.seal import is_sealed
from evalkit.suite.config import Project, SettingsFile, Text
from evalkit.syntax.records import line_of, members, nodes_of, typed
from evalkit.syntax.text_files import read_text
from evalkit.syntax.toml import Key

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml")

_LABELS = ("id", "name", "title")

Subschema = tuple[Any, Any]
"""A subschema, with the resolver for its references."""


class Malformed(Refused):
    """The file was read, and is not valid in its format."""


@dataclass(frozen=True)
class DataDocument:
    """A data file's content. `line` gives the line of a path, or of the nearest value around it."""

    name: str
    data: Any
    line: Callable[[Key], int]
    sealed: bool

    def path_of(self, value: Any) -> Key | None:
        """Returns where a value stands, if it does so exactly once."""
        return self._paths.get(_identity(value))

    @cached_property
    def _paths(self) -> dict[bytes, Key | None]:
        paths: dict[bytes, Key | None] = {}
        for path, value in _values(self.data, ()):
            identity = _identity(value)
            paths[identity] = None if identity in paths else path
        return paths


def read_data(project: Project, file: Path) -> list[DataDocument]:
    """Reads each document of a file. It raises Malformed if the file is invalid in its format."""
    name, sealed = project.name_of(file), is_sealed(project, file)
    if file.suffix.lower() not in _SUFFIXES:
        raise Refused.at(name, None, f"a data file's name ends in one of {', '.join(_SUFFIXES)}")
    text = read_text(file, name)
    problems: list[Problem] = []
    try:
        if file.suffix.lower() == ".toml":
            toml = SettingsFile(name, text)
            # Dates become text, as they are in the other formats.
            table = json.loads(json.dumps(toml.parse(), default=lambda date: date.isoformat()))
            documents = [DataDocument(name, table, toml.line, sealed)] if table else []
        else:
            if file.suffix.lower() in (".yaml", ".yml"):
                check_heading(text, name)
            nodes = nodes_of(text, name, problems)
            documents = [DataDocument(name, typed(n), partial(line_of, n), sealed) for n in nodes]
    except Refused as refusal:
        problems += refusal.problems
    if problems and file.suffix.lower() in (".yaml", ".yml"):
        _refuse_tags(text, problems, sealed)
    if problems and sealed:
        raise Malformed(Problem(name, each.line, "not valid in its format") for each in problems)
    if problems:
        raise Malformed(problems)
    if not documents:
        raise Refused.at(name, None, "the file is empty, so there is nothing to check")
    return documents


def _refuse_tags(text: str, problems: list[Problem], sealed: bool) -> None:
    """Refuses, as unread and not as malformed, a YAML file whose only problems are tags."""
    with suppress(yaml.YAMLError, UnicodeDecodeError):
        tags = {
            event.start_mark.line + 1: tag.replace("tag:yaml.org,2002:", "!!")
            for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
            if event.start_mark and (tag := getattr(event, "tag", None))
        }
        if all(each.line in tags for each in problems):
            advice = "so this file was not checked; remove the tag, or leave the file out"
            raise Refused(
                Problem(each.file, each.line, f"evalkit cannot read {what}, {advice}")
                for each in problems
                for what in ["a YAML tag" if sealed else f"the YAML tag {tags.get(each.line or 0)}"]
            )


def read_one(project: Project, file: Path) -> DataDocument:
    first, *others = read_data(project, file)
    if others:
        message = "a second YAML document starts here; this file may hold only one"
        raise Refused.at(first.name, others[0].line(()), message)
    return first


def _values(value: Any, path: Key) -> Iterator[tuple[Key, Any]]:
    yield path, value
    for step, item in members(value):
        yield from _values(item, (*path, step))


def _identity(value: Any) -> bytes:
    return msgspec.json.encode(msgspec.to_builtins(value, str_keys=True), order="sorted")


def spelled(variable: str, path: Key) -> str:
    """Returns a path as an expression would write it."""
    return variable + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)


class DataRule(Struct, frozen=True):
    id: Text
    expr: Text
    each: Text | None = None
    says: str = ""

    def faults(self, files: cel_runtime.Names) -> Iterator[str]:
        """Yields what is wrong with the rule. `files` are the variables that stand for files."""
        declared = (*files, "item") if self.each else files
        try:
            if self.each:
                cel_runtime.program(self.each, files)
            cel_runtime.program(self.expr, declared)
        except CannotCheck as error:
            yield str(error)
            return
        for source in filter(None, (self.each, self.expr)):
            yield from expressions.pattern_faults(source)
        if not any(cel_runtime.is_free(name, self.expr, declared) for name in declared):
            yield f"{show(self.expr)} reads none of {', '.join(declared)}, so it checks nothing"


class RuleScope:
    """Applies rules to one document and the files beside it, and collects the findings."""

    def __init__(self, documents: dict[str, DataDocument]) -> None:
        self._documents = documents
        self._sealed = any(document.sealed for document in documents.values())
        self._rounded: dict[float, int] = {}
        self._data = {name: document.data for name, document in documents.items()}
        self._admitted = cel_runtime.admit(self._data, self._rounded)
        self.findings: list[Finding] = []
        self.troubles: list[Problem] = []

    def apply(self, rule: DataRule) -> int | None:
        """Applies a rule, and returns how many items it was tried on, if they could be listed."""
        if rule.each is None:
            self._judge(rule, {}, self._first_read(rule.expr), "")
            return 1
        try:
            items = self._evaluate(rule.each, {})
            if not isinstance(items, list):
                cause = f"`each` gave {kind_of(items)}, not a list"
                if isinstance(items, dict):
                    cause += "; for a mapping's values, write m.map(key, m[key])"
                raise CannotCheck(cause)
        except CannotCheck as error:
            self._trouble(rule, self._first_read(rule.each), "", error)
            return None
        source = self._first_read(rule.each)
        is_plain_path = spelled(*source) == rule.each.strip()
        for index, item in enumerate(items):
            found = (source[0], (*source[1], index)) if is_plain_path else self._find(item)
            label = spelled(*found) if found else f"item {index + 1}"
            self._judge(rule, {"item": item}, found or source, self._subject(item, label))
        return len(items)

    def _judge(
        self, rule: DataRule, item: dict[str, Any], place: tuple[str, Key], subject: str
    ) -> None:
        try:
            value = self._evaluate(rule.expr, item)
            if not isinstance(value, bool):
                raise CannotCheck(f"it gave {kind_of(value)}, {show(value)}, not true or false")
        except CannotCheck as error:
            self._trouble(rule, place, subject, error)
            return
        if not value:
            wanted = rule.says.strip().rstrip(".") or f"expected {' '.join(rule.expr.split())}"
            seen = "" if self._sealed else self._seen(rule.expr, item)
            message = f"rule {rule.id} fails{subject}: {clip(wanted, 400)}{seen}"
            self.findings.append(Finding(*self._at(place), message, code="rule_fails"))

    def _trouble(
        self, rule: DataRule, place: tuple[str, Key], subject: str, error: Exception
    ) -> None:
        # The runtime's advice for assertions does not hold here.
        cause = str(error).replace("a `python` assertion", "`each`, or a `command` check")
        message = f"rule {rule.id} could not be checked{subject}"
        self.troubles.append(
            Problem(*self._at(place), message if self._sealed else f"{message}: {cause}")
        )

    def _evaluate(self, source: str, item: dict[str, Any]) -> Any:
        variables = self._admitted | cel_runtime.admit(item, self._rounded)
        declared = tuple(variables)
        return cel_runtime.run(source, cel_runtime.activation(variables, declared), declared)

    def _at(self, place: tuple[str, Key]) -> tuple[str, int]:
        document = self._documents[place[0]]
        return document.name, document.line(place[1])

    def _first_read(self, source: str) -> tuple[str, Key]:
        for variable, *steps in _paths(source):
            if variable in self._documents:
                return variable, tuple(int(step) if step.isdecimal() else step for step in steps)
        return "data", ()

    def _find(self, item: Any) -> tuple[str, Key] | None:
        for variable, document in self._documents.items():
            if (path := document.path_of(item)) is not None:
                return variable, path
        return None

    def _subject(self, item: Any, label: str) -> str:
        if self._sealed:
            return " for a holdout item"
        name = (
            next((item[k] for k in _LABELS if k in item), None) if isinstance(item, dict) else item
        )
        return f" for {label}" if name is None else f" for {show(name, 80)} ({label})"

    def _seen(self, source: str, item: dict[str, Any]) -> str:
        """Shows the values that an expression names, but no list of records, which is too long."""
        variables, shown = self._data | item, {}
        for steps in _paths(source):
            path = ".".join(steps)
            if steps[0] in variables:
                value = lookup(variables, path)
                text = "is missing" if value is MISSING else f"= {show(value, 120)}"
                if steps[0] == "item" or not (isinstance(value, dict | list) and "{" in text):
                    shown[path] = f"{path} {text}"
        return f"; saw {clip(', '.join(shown.values()), 600)}" if shown else ""


def _paths(source: str) -> list[list[str]]:
    return [cel_syntax.path_at(source, at) for at in cel_syntax.names(source)]


_BRANCHES = ("allOf", "anyOf", "oneOf", "if", "then", "else")


class DataSchema:
    """Holds data to a JSON Schema, and also finds the misspelt keys that it lets through."""

    def __init__(self, project: Project, file: Path) -> None:
        document = read_one(project, file)
        self.name, self._schema = document.name, document.data
        if faults := schemas.faults(self._schema):
            raise Refused(Problem(self.name, None, fault) for fault in faults)
        if not schemas.constrains(self._schema):
            message = 'this schema accepts anything; give it a keyword such as "type"'
            raise Refused.at(self.name, None, message)
        self._resource = schemas.specification(self._schema).create_resource

    def findings(self, document: DataDocument) -> list[Finding]:
        """Returns what is wrong with a document, or raises CannotCheck if it cannot tell."""
        try:
            errors = [best_match([e]) for e in schemas.violations(self._schema, document.data)]
        except RecursionError:
            raise CannotCheck(f"a $ref in {self.name} leads only to itself") from None
        found = [("breaks_schema", tuple(e.absolute_path), clip(e.message)) for e in errors]
        root = (self._schema, Registry().resolver_with_root(self._resource(self._schema)))
        found += [("misspelt_key", *each) for each in self._misspelt(document.data, [root], ())]
        return [
            Finding(
                document.name,
                document.line(path),
                f"a holdout value breaks {self.name}"
                if document.sealed
                else f"{clip(spelled('data', path))} breaks {self.name}: {message}",
                code=code,
            )
            for code, path, message in found
        ]

    def _misspelt(self, value: Any, parts: list[Subschema], path: Key) -> Iterator[tuple[Key, str]]:
        if not parts or not isinstance(value, dict | list):
            return
        parts = self._with_branches(parts)
        for step, item in members(value):
            if isinstance(step, str) and (guess := _meant(step, value, parts)):
                advice = "If it is meant, add it to the schema's properties"
                yield (
                    (*path, step),
                    f"unknown key {show(step)}; did you mean {show(guess)}? {advice}",
                )
            inner = [(sub, resolver) for part, resolver in parts for sub in _governing(part, step)]
            yield from self._misspelt(item, inner, (*path, step))

    def _with_branches(self, parts: list[Subschema]) -> list[Subschema]:
        """Returns all subschemas that may describe a value. Any of them may know a key."""
        found: dict[int, Subschema] = {}
        waiting = list(parts)
        while waiting:
            part, resolver = waiting.pop()
            if not isinstance(part, dict) or id(part) in found:
                continue
            resolver = resolver.in_subresource(self._resource(part))
            found[id(part)] = part, resolver
            branches = [sub for keyword in _BRANCHES for sub in _as_list(part.get(keyword))]
            branches += part.get("dependentSchemas", {}).values()
            waiting += [(branch, resolver) for branch in branches]
            if "$ref" in part:
                target = resolver.lookup(part["$ref"])
                waiting.append((target.contents, target.resolver))
        return list(found.values())


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _naming(part: dict[str, Any], key: str) -> list[Any]:
    """Returns the subschemas that know this key, by name or by pattern."""
    by_pattern = part.get("patternProperties", {})
    found = [sub for pattern, sub in by_pattern.items() if _fits_pattern(pattern, key)]
    return found + _as_list(part.get("properties", {}).get(key))


def _governing(part: dict[str, Any], step: str | int) -> list[Any]:
    if isinstance(step, str):
        return _naming(part, step) or _as_list(part.get("additionalProperties"))
    items = part.get("items")
    if isinstance(items, list):  # As drafts before 2020 wrote prefixItems.
        return items[step : step + 1] or _as_list(part.get("additionalItems"))
    return _as_list(part.get("prefixItems"))[step : step + 1] or _as_list(items)


def _meant(key: str, present: Collection[str], parts: list[Subschema]) -> str | None:
    """Returns the known key that an unknown one is probably a misspelling of."""
    if any(_naming(part, key) for part, _ in parts):
        return None
    known = [
        name
        for part, _ in parts
        for name in (*part.get("properties", ()), *_as_list(part.get("required")))
        if isinstance(name, str)
    ]
    if key in known:
        return None
    typed = _bare(key)
    for slips, name in sorted((OSA.distance(typed, _bare(name)), name) for name in known):
        size = max(len(typed), len(_bare(name)))
        # Beside the known key itself, two slips make another word: min_rounds and max_rounds.
        if slips <= (2 if size >= 7 and name not in present else 1 if size >= 4 else 0):
            return name
    return None


def _bare(key: str) -> str:
    return re.sub(r"[-_\s]", "", key).casefold()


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
        rules = msgspec.convert(self.rules, list[DataRule])
        tally = _DataFindings(
            DataSchema(project, project.root / self.schema) if self.schema else None, rules
        )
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

    def _beside(self, project: Project, file: Path) -> dict[str, DataDocument]:
        return {
            name: read_one(project, Path(os.path.normpath(file.parent / path)))
            for name, path in self.beside.items()
        }


class _DataFindings:
    def __init__(self, schema: DataSchema | None, rules: list[DataRule]) -> None:
        self._schema, self._rules = schema, rules
        self._documents = 0
        self._without_items: Counter[str] = Counter()
        self.findings: list[Finding] = []
        self.troubles: list[Problem] = []

    def add(self, document: DataDocument, beside: dict[str, DataDocument]) -> None:
        self._documents += 1
        try:
            self.findings += self._schema.findings(document) if self._schema else []
            scope = RuleScope({"data": document, **beside})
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
    known = DataRule.__struct_fields__
    if strangers := [key for key in table if key not in known]:
        return [((key,), unknown("setting", key, known)) for key in strangers]
    if unusable := [
        key
        for key in dict.fromkeys(("id", "expr", *table))
        if not isinstance(table.get(key), str) or not table[key].strip()
    ]:
        return [((key,), f"it needs text for {show(key)}") for key in unusable]
    return [(("expr",), fault) for fault in DataRule(**table).faults(files)]
