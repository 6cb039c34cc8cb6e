"""Holds a data file to a JSON Schema, and finds the misspelt keys that the schema lets through."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from jsonschema.exceptions import best_match
from rapidfuzz.distance import OSA
from referencing import Registry

from evalkit.assertions import schemas
from evalkit.assertions.schema_drafts import fits
from evalkit.model.check import Finding
from evalkit.model.errors import CannotCheck, Problem, Refused
from evalkit.model.wording import clip, show
from evalkit.repo_checks.data.files import Document, read_one, spelled
from evalkit.suite.config import Project
from evalkit.suite.settings import Key
from evalkit.syntax.records import members

Part = tuple[Any, Any]
"""A subschema, with the resolver for its references."""

_BRANCHES = ("allOf", "anyOf", "oneOf", "if", "then", "else")


class Schema:
    def __init__(self, project: Project, file: Path) -> None:
        document = read_one(project, file)
        self.name, self._schema = document.name, document.data
        if faults := schemas.faults(self._schema):
            raise Refused(Problem(self.name, None, fault) for fault in faults)
        if not schemas.constrains(self._schema):
            message = 'this schema accepts anything; give it a keyword such as "type"'
            raise Refused.at(self.name, None, message)
        self._resource = schemas.specification(self._schema).create_resource

    def findings(self, document: Document) -> list[Finding]:
        """Raises CannotCheck if the schema cannot be applied."""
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

    def _misspelt(self, value: Any, parts: list[Part], path: Key) -> Iterator[tuple[Key, str]]:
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

    def _with_branches(self, parts: list[Part]) -> list[Part]:
        """All that may describe one value. A key is known if any branch knows it."""
        found: dict[int, Part] = {}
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
    """The subschemas that know this key, by name or by pattern."""
    by_pattern = part.get("patternProperties", {})
    found = [sub for pattern, sub in by_pattern.items() if fits(pattern, key)]
    return found + _as_list(part.get("properties", {}).get(key))


def _governing(part: dict[str, Any], step: str | int) -> list[Any]:
    if isinstance(step, str):
        return _naming(part, step) or _as_list(part.get("additionalProperties"))
    items = part.get("items")
    if isinstance(items, list):  # As drafts before 2020 wrote prefixItems.
        return items[step : step + 1] or _as_list(part.get("additionalItems"))
    return _as_list(part.get("prefixItems"))[step : step + 1] or _as_list(items)


def _meant(key: str, present: Collection[str], parts: list[Part]) -> str | None:
    """The known key that an unknown one is a slip for."""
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
