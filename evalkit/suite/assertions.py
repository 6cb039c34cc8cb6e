"""Reads the assertion keys of a case, turn or invariant."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalkit.assertions.validate import action_names, faults
from evalkit.model.case import Assertion
from evalkit.model.digest import digest
from evalkit.model.wording import show, unknown
from evalkit.suite.config import Project
from evalkit.suite.documents import read_documents
from evalkit.suite.keys import ASSERTION_KEYS, PATH_KEYS, TEXT_KEYS
from evalkit.suite.reader import Fields, Reader
from evalkit.syntax.nodes import Node

FUNCTION_NAME = re.compile(r"[\w.]+:[\w.]+")
_KINDS = frozenset(ASSERTION_KEYS)
_ACTION_KEYS = ("require_action", "forbid_action", "action")
_WHOLE_VALUE_KEYS = ("action", "json", "schema")
_TEXT_OPERANDS = ("contains", "word", "equals", "regex")
_LONGEST_LABEL = 40


class AssertionReader:
    def __init__(self, reader: Reader, project: Project) -> None:
        self.reader, self.project = reader, project
        self._schemas: dict[str, Any] = {}

    def read(
        self, owner: str, layers: Iterable[Fields], *, has_item: bool = False
    ) -> tuple[Assertion, ...]:
        """The assertions of all layers, such as a file's defaults and then a case's own."""
        found: dict[str, Assertion] = {}
        file = self.reader.file
        for fields in layers:
            for kind, value in fields.items():
                if kind not in _KINDS:
                    continue
                items = self._items(kind, value)
                rivals = tuple(spec for _, _, spec in items) if kind == "require_action" else ()
                for rank, (node, path, spec) in enumerate(items):
                    self._validate(node, kind, spec, has_item)
                    name = base = f"{owner}:{_label(kind, path, spec)}"
                    copies = 1
                    while name in found:
                        copies += 1
                        name = f"{base}~{copies}"
                    line = node.key_line or node.line
                    found[name] = Assertion(
                        name, kind, spec, file, line, path, node.cell, rivals, rank if rivals else 0
                    )
        return tuple(found.values())

    def _items(self, kind: str, node: Node) -> list[tuple[Node, str, Any]]:
        reader = self.reader
        if kind in TEXT_KEYS:
            return [(item, "", _text_matcher(item)) for item in reader.items(node, kind)]
        if kind in PATH_KEYS:
            if node.value == {}:
                reader.refuse(node, f"{kind} is empty; name at least one path, or remove it")
            paths = reader.mapping(node, kind)
            for path, item in paths.items():
                if "" in path.split(".") or path.startswith("$"):
                    reader.refuse(item, f"{kind} takes dotted paths as keys, not {show(path)}")
            return [(item, path, _value_matcher(item)) for path, item in paths.items()]
        if kind in _WHOLE_VALUE_KEYS and node.is_empty:
            reader.refuse(node, f"{kind} is empty; give it a value, or remove it")
            return []
        if kind == "action":
            return [(node, "", _action_matcher(node))]
        if kind == "json":
            return [(node, "", _value_matcher(node))]
        if kind == "schema":
            schema = self._schema(node)
            return [] if schema is None else [(node, "", schema)]
        if kind in _ACTION_KEYS:
            return [(item, "", _action_matcher(item)) for item in reader.items(node, kind)]
        if kind == "judge":
            return [(item, "", self._rubric(item)) for item in reader.items(node, kind)]
        texts = [(item, "", reader.text(item, kind)) for item in reader.items(node, kind)]
        return [item for item in texts if item[2]]

    def _rubric(self, node: Node) -> dict[str, Any]:
        from evalkit.assertions.rubrics import KEYS

        reader = self.reader
        if self.project.config.judge is None:
            advice = 'name a model adapter in the configuration, as in judge = "grader"'
            reader.refuse(node, f"no judge is configured; {advice}")
        is_short = isinstance(node.value, str)
        fields = {"rubric": node} if is_short else reader.mapping(node, "judge", KEYS)
        spec: dict[str, Any] = {"rubric": reader.text(fields.get("rubric"), "rubric")}
        for key in KEYS[1:]:
            for item in reader.items(fields[key], key) if key in fields else ():
                is_blank_reply = item.value == "" and key != "sees"
                spec.setdefault(key, []).append("" if is_blank_reply else reader.text(item, key))
        return spec

    def _schema(self, node: Node) -> Any:
        if not isinstance(node.value, str):
            return node.data()
        if node.value not in self._schemas:
            root = self.project.root
            places = [root / node.value, root / Path(self.reader.file).parent / node.value]
            path = next((place for place in places if place.is_file()), None)
            documents = []
            if path and path.suffix.lower() in (".json", ".yaml", ".yml"):
                documents = read_documents(path, self.project.name_of(path), self.reader.problems)
            if len(documents) != 1:
                message = f"schema: {show(node.value)} is not a JSON or YAML file with one schema"
                self.reader.refuse(node, f"{message}; paths start at the project root")
                return None
            self._schemas[node.value] = documents[0].data()
        return self._schemas[node.value]

    def _validate(self, node: Node, kind: str, spec: Any, has_item: bool) -> None:
        if kind == "python":
            if not FUNCTION_NAME.fullmatch(spec):
                self.reader.wrong(node, kind, "module:function")
            return
        if found := faults(kind, spec, has_item=has_item):
            for fault in found:
                self.reader.refuse(node, fault if kind in fault else f"{kind}: {fault}")
        elif kind in _ACTION_KEYS and (vocabulary := self.project.config.actions) is not None:
            for name in action_names(kind, spec):
                if name not in vocabulary:
                    advice = "the setting `actions` lists the agent's vocabulary"
                    self.reader.refuse(node, f"{unknown('action', name, vocabulary)} ({advice})")


def _label(kind: str, path: str, spec: Any) -> str:
    """Names an assertion by what it says, so that its id survives edits around it."""
    if path:
        return f"{kind}.{path}"
    if kind in _WHOLE_VALUE_KEYS:
        return kind
    readable = isinstance(spec, str) and len(spec) <= _LONGEST_LABEL and spec.isprintable()
    return f"{kind}[{spec if readable else '#' + digest(spec, 8)}]"


def _text_matcher(node: Node) -> Any:
    value = node.value
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return [_text_matcher(item) for item in value]
    return {
        key: _text_matcher(item) if key in _TEXT_OPERANDS or key == "any" else item.data()
        for key, item in value.items()
    }


def _value_matcher(node: Node) -> Any:
    value = node.value
    if isinstance(value, list):
        return [_value_matcher(item) for item in value]
    if isinstance(value, dict):
        return {
            key: item.value
            if key == "$regex" and isinstance(item.value, str)
            else _value_matcher(item)
            for key, item in value.items()
        }
    return node.data()


def _action_matcher(node: Node) -> Any:
    """A value matcher in which names stay the text that was typed."""
    value = node.value
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return [_action_matcher(item) for item in value]
    matcher = _value_matcher(node)
    for key, item in value.items():
        if key in ("is", "among") or (key == "name" and isinstance(item.value, str)):
            matcher[key] = _action_matcher(item)
    return matcher
