"""CEL rules over a data file and the files beside it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from evalkit.assertions import cel_runtime, cel_syntax, expressions
from evalkit.assertions.difference import MISSING
from evalkit.assertions.values import kind_of, lookup
from evalkit.model.check import Finding
from evalkit.model.errors import CannotCheck, Problem
from evalkit.model.wording import clip, show
from evalkit.repo_checks.data.files import Document, spelled
from evalkit.suite.config import Text
from evalkit.suite.settings import Key

_LABELS = ("id", "name", "title")


class Rule(Struct, frozen=True):
    id: Text
    expr: Text
    each: Text | None = None
    says: str = ""

    def faults(self, files: cel_runtime.Names) -> Iterator[str]:
        """`files` are the variables that stand for files."""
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


class Scope:
    """The variables for one document, and what rules made of them."""

    def __init__(self, documents: dict[str, Document]) -> None:
        self._documents = documents
        self._sealed = any(document.sealed for document in documents.values())
        self._rounded: dict[float, int] = {}
        self._data = {name: document.data for name, document in documents.items()}
        self._admitted = cel_runtime.admit(self._data, self._rounded)
        self.findings: list[Finding] = []
        self.troubles: list[Problem] = []

    def apply(self, rule: Rule) -> int | None:
        """How many items the rule was tried on; None if they could not be listed."""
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
        self, rule: Rule, item: dict[str, Any], place: tuple[str, Key], subject: str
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

    def _trouble(self, rule: Rule, place: tuple[str, Key], subject: str, error: Exception) -> None:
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
        """The values that the expression names. Lists of records would bury the rest."""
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
