"""Checks data against a JSON Schema, with no remote references and with a time limit on patterns.

Some keywords are replaced, where the `jsonschema` package follows Python and not the standard.
"""

import functools
import json
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import lookup_recursive_ref, specification_with

from evalkit.core.errors import CannotCheck
from evalkit.core.trials import Mismatch
from evalkit.core.wording import clip, show
from evalkit.syntax import patterns

Errors = Iterator[ValidationError]

_DRAFTS = {
    "draft-03/": validators.Draft3Validator,
    "draft-04/": validators.Draft4Validator,
    "draft-06/": validators.Draft6Validator,
    "draft-07/": validators.Draft7Validator,
    "draft/2019-09/": validators.Draft201909Validator,
    "draft/2020-12/": Draft202012Validator,
    "": Draft202012Validator,  # The address of "the latest draft", which generators still write.
}

# Keywords that another keyword reads, or that only describe.
_ANNOTATIONS = (
    *("$schema", "$id", "$defs", "$anchor", "$dynamicAnchor", "$comment", "then", "else"),
    *("minContains", "maxContains", "title", "description", "default", "example", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("contentSchema", "discriminator", "propertyOrdering", "id"),
)


def draft_of(schema: Any, default: Any = Draft202012Validator) -> Any:
    if not isinstance(schema, dict) or "$schema" not in schema:
        return default
    named = re.fullmatch(r"https?://json-schema\.org/(.*)schema#?", str(schema["$schema"]))
    if not named or named[1] not in _DRAFTS:
        raise CannotCheck(
            f"unknown $schema {show(schema['$schema'])}; leave it out, or name a draft from 3 to "
            f"2020-12, such as {show(Draft202012Validator.META_SCHEMA['$id'])}"
        )
    return _DRAFTS[named[1]]


def specification_of(draft: Any) -> Specification[Any]:
    """Returns the rules by which a draft names and nests a schema's parts."""
    return specification_with(draft.ID_OF(draft.META_SCHEMA))


def validator_for(schema: Any) -> Any:
    return _corrected(draft_of(schema))(schema, registry=Registry())


def _fits_pattern(pattern: str, text: str) -> bool:
    return patterns.search(pattern, text, ecma=True) is not None


@functools.cache
def _corrected(draft: Any) -> Any:
    own = {
        "format": _format,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated_properties,
        "multipleOf": _multiple_of,
        "divisibleBy": _multiple_of,
    }
    corrected = validators.extend(  # type: ignore[no-untyped-call]
        draft, {keyword: check for keyword, check in own.items() if keyword in draft.VALIDATORS}
    )

    def evolve(self: Any, *, schema: Any, _resolver: Any = None) -> Any:
        """The library's own goes back to a stock validator at each part that has a $schema."""
        resolver = self._resolver if _resolver is None else _resolver
        return _corrected(draft_of(schema, draft))(schema, _resolver=resolver)

    corrected.evolve = evolve
    return corrected


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Errors:
    if not validator.is_type(value, "number"):
        return
    if _as_written(value) % _as_written(step):
        yield ValidationError(f"{show(value)} is not a multiple of {show(step)}")


def _as_written(number: float) -> Fraction:
    if isinstance(number, int):
        return Fraction(number)
    if not math.isfinite(number):
        raise CannotCheck(f"multipleOf cannot be applied to {number}")
    return Fraction(repr(number))


def _format(validator: Any, name: str, value: Any, schema: Any) -> Errors:
    """Checks the latest draft's formats under any draft, since generators mix them."""
    is_latest = name in Draft202012Validator.FORMAT_CHECKER.checkers
    if not (Draft202012Validator if is_latest else validator).FORMAT_CHECKER.conforms(value, name):
        yield ValidationError(f"{show(value)} is not in the format {show(name)}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _fits_pattern(pattern, value):
        yield ValidationError(f"{show(value)} does not match {show(pattern)}")


def _pattern_properties(validator: Any, rules: dict[str, Any], value: Any, schema: Any) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if _fits_pattern(pattern, key):
                yield from validator.descend(value[key], rule, path=key, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        yield from _other_keys(validator, rule, value, _named(schema, value))


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        beside = {key: part for key, part in schema.items() if key != "unevaluatedProperties"}
        yield from _other_keys(validator, rule, value, _evaluated(validator, beside, value))


def _other_keys(validator: Any, rule: Any, value: dict[str, Any], known: set[str]) -> Errors:
    for key in (key for key in value if key not in known):
        if rule is False:
            yield ValidationError(f"the key {show(key)} is not allowed")
        else:
            yield from validator.descend(value[key], rule, path=key)


def _named(schema: dict[str, Any], value: dict[str, Any]) -> set[str]:
    names, rules = schema.get("properties", ()), schema.get("patternProperties", ())
    return {key for key in value if key in names or any(_fits_pattern(rule, key) for rule in rules)}


def _evaluated(validator: Any, schema: Any, value: dict[str, Any]) -> set[str]:
    """Returns the keys for which the schema, or a branch of it that holds, has a rule."""
    if not isinstance(schema, dict):
        return set()
    if "additionalProperties" in schema or "unevaluatedProperties" in schema:
        return set(value)

    def holds(part: Any) -> bool:
        return next(validator.descend(value, part), None) is None

    parts = [*schema.get("allOf", ())]
    parts += filter(holds, (*schema.get("anyOf", ()), *schema.get("oneOf", ())))
    parts += [part for key, part in schema.get("dependentSchemas", {}).items() if key in value]
    if "if" in schema:
        parts += [schema.get(key) for key in (("if", "then") if holds(schema["if"]) else ("else",))]
    resolver, resource = validator._resolver, specification_of(validator).create_resource
    inner = [(p, resolver.in_subresource(resource(p))) for p in parts if isinstance(p, dict)]
    targets = [resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
    if "$recursiveRef" in schema:
        targets.append(lookup_recursive_ref(resolver))
    inner += [(target.contents, target.resolver) for target in targets]
    return _named(schema, value).union(
        *(_evaluated(validator.evolve(schema=p, _resolver=r), p, value) for p, r in inner)
    )


def violations(schema: Any, data: Any) -> list[ValidationError]:
    """Returns the first hundred ways in which data breaks a schema."""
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
    """Says whether a valid schema rejects anything at all."""
    if isinstance(schema, bool):
        return not schema
    return any(keyword in draft_of(schema).VALIDATORS for keyword in schema)


def specification(schema: Any) -> Specification[Any]:
    """Returns the rules by which a schema's own draft names and nests its parts."""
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
