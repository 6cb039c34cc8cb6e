"""JSON Schema, with no remote references and with the time limit on its patterns."""

import functools
import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from jsonschema import SchemaError, ValidationError
from jsonschema.exceptions import best_match
from referencing import Registry, Resource, Specification
from referencing.exceptions import Unresolvable

from evalkit.assertions.schema_drafts import draft_of, specification_of, validator_for
from evalkit.core.errors import CannotCheck
from evalkit.core.trials import Mismatch
from evalkit.core.wording import clip, show
from evalkit.syntax import patterns

# Keywords that another keyword reads, or that only describe.
_ANNOTATIONS = (
    *("$schema", "$id", "$defs", "$anchor", "$dynamicAnchor", "$comment", "then", "else"),
    *("minContains", "maxContains", "title", "description", "default", "example", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("contentSchema", "discriminator", "propertyOrdering", "id"),
)


def violations(schema: Any, data: Any) -> list[ValidationError]:
    """The first hundred."""
    try:
        return list(islice(_validator(json.dumps(schema)).iter_errors(data), 100))
    except Unresolvable as unresolved:
        raise CannotCheck(_unresolved(unresolved.ref)) from None
    except ArithmeticError as trouble:
        raise CannotCheck(f"the schema could not be applied: {clip(str(trouble))}") from None


def check(schema: Any, data: Any) -> Mismatch | None:
    error = best_match(violations(schema, data))
    if error is None:
        return None
    path = ".".join(["json", *map(str, error.absolute_path)])
    rule = show({error.validator: error.validator_value} if error.validator else False)
    return Mismatch(
        f"{clip(path)} to satisfy the schema's {rule}", show(error.instance), clip(error.message)
    )


def faults(schema: Any) -> list[str]:
    if not isinstance(schema, dict | bool):
        return [f"a schema is a mapping, not {show(schema)}"]
    try:
        return list(_faults(json.dumps(schema)))
    except CannotCheck as error:
        return [str(error)]
    except ValueError as error:  # An address in $schema or $id that does not parse.
        return [f"invalid JSON Schema: {clip(str(error))}"]


@functools.lru_cache(maxsize=256)
def _faults(source: str) -> tuple[str, ...]:
    schema = json.loads(source)
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        return ("invalid JSON Schema: $schema must be text",)
    draft = draft_of(schema)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path)) or "its top level"
        return (f"invalid JSON Schema at {clip(place)}: {clip(error.message)}",)
    root = specification(schema).create_resource(schema)
    return tuple(_part_faults(root, Registry().resolver_with_root(root), draft))


def constrains(schema: Any) -> bool:
    """False for a valid schema that plainly accepts everything."""
    if isinstance(schema, bool):
        return not schema
    return any(keyword in draft_of(schema).VALIDATORS for keyword in schema)


def specification(schema: Any) -> Specification[Any]:
    """How the schema's draft names and nests its parts."""
    return specification_of(draft_of(schema))


def _keywords(draft: Any) -> list[str]:
    return [*draft.VALIDATORS, *draft.META_SCHEMA.get("properties", ()), *_ANNOTATIONS]


def _part_faults(part: Resource[Any], resolver: Any, draft: Any) -> Iterator[str]:
    schema = part.contents
    if not isinstance(schema, dict):
        return
    resolver, draft = resolver.in_subresource(part), draft_of(schema, draft)
    keywords = _keywords(draft)
    for key in schema:
        # The standard ignores unknown keywords, so a misspelt one would check nothing.
        if key not in keywords and (guess := _misspelt(key, keywords)):
            yield f"unknown schema keyword {show(key)}; did you mean {show(guess)}?"
    for pattern in [schema.get("pattern", ""), *schema.get("patternProperties", ())]:
        yield from patterns.faults(pattern, ecma=True)
    if isinstance(reference := schema.get("$ref"), str):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError):
            yield _unresolved(reference)
    for child in part.subresources():
        yield from _part_faults(child, resolver, draft)


def _misspelt(key: str, keywords: list[str]) -> str | None:
    from rapidfuzz import fuzz, process

    if key.startswith("x-"):
        return None
    found = process.extractOne(
        key, keywords, scorer=fuzz.ratio, processor=str.lower, score_cutoff=75
    )
    return found[0] if found else None


def _unresolved(reference: str) -> str:
    return f"$ref {show(reference)} is not in the schema, and nothing is fetched; put it in $defs"


@functools.lru_cache(maxsize=256)
def _validator(source: str) -> Any:
    return validator_for(json.loads(source))
