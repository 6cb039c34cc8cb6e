"""Reads the assertion keys of a case, turn or invariant."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalkit.assertions.kind import Kind
from evalkit.assertions.kinds.python import FUNCTION_NAME
from evalkit.assertions.registry import KINDS, kind_named
from evalkit.model.case import Assertion
from evalkit.model.wording import show, unknown
from evalkit.suite.config import Project
from evalkit.suite.documents import read_documents
from evalkit.syntax.nodes import Node
from evalkit.syntax.reader import Fields, Reader
from evalkit.syntax.typed_lists import names_in

__all__ = ["FUNCTION_NAME", "AssertionReader"]


class AssertionReader:
    def __init__(self, reader: Reader, project: Project) -> None:
        self.reader, self.project = reader, project
        self.has_judge = project.config.judge is not None
        self.decimal_mark = project.config.decimal_mark
        self._schemas: dict[str, Any] = {}

    def read(
        self, owner: str, layers: Iterable[Fields], *, has_item: bool = False
    ) -> tuple[Assertion, ...]:
        """The assertions of all layers, such as a file's defaults and then a case's own."""
        found: dict[str, Assertion] = {}
        file, mark = self.reader.file, self.decimal_mark
        for fields in layers:
            for key, value in fields.items():
                if key not in KINDS:
                    continue
                kind = kind_named(key)
                items = kind.read(value, self)
                rivals = tuple(spec for _, _, spec in items) if kind.has_rivals else ()
                for rank, (node, path, spec) in enumerate(items):
                    self._validate(node, kind, spec, has_item)
                    name = base = f"{owner}:{kind.label(path, spec)}"
                    copies = 1
                    while name in found:
                        copies += 1
                        name = f"{base}~{copies}"
                    line = node.key_line or node.line
                    place = rank if rivals else 0
                    found[name] = Assertion(
                        name, key, spec, file, line, path, node.cell, rivals, place, mark
                    )
        return tuple(found.values())

    def schema_file(self, node: Node) -> Any:
        name = str(node.value)
        if name not in self._schemas:
            root = self.project.root
            places = [root / name, root / Path(self.reader.file).parent / name]
            path = next((place for place in places if place.is_file()), None)
            documents = []
            if path and path.suffix.lower() in (".json", ".yaml", ".yml"):
                documents = read_documents(path, self.project.name_of(path), self.reader.problems)
            if len(documents) != 1:
                message = f"schema: {show(name)} is not a JSON or YAML file with one schema"
                self.reader.invalid(node, "schema", f"{message}; paths start at the project root")
                return None
            self._schemas[name] = documents[0].data()
        return self._schemas[name]

    def _validate(self, node: Node, kind: Kind, spec: Any, has_item: bool) -> None:
        key, vocabulary = kind.name, self.project.config.actions
        if faults := list(kind.faults_under(self.decimal_mark, spec, has_item)):
            for fault in faults:
                self.reader.invalid(node, key, fault if key in fault else f"{key}: {fault}")
        elif vocabulary is not None:
            for name in kind.action_names(spec):
                # A list in one text is refused later, with its right spelling.
                if name not in vocabulary and names_in(name, vocabulary) == [name]:
                    advice = "the setting `actions` lists the agent's vocabulary"
                    message = f"{unknown('action', name, vocabulary)} ({advice})"
                    self.reader.refuse(node, message, safe="unknown action")
