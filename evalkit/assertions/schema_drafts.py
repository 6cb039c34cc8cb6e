"""The drafts of JSON Schema, with our own keywords where `jsonschema` follows Python."""

import functools
import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry, Specification
from referencing.jsonschema import lookup_recursive_ref, specification_with

from evalkit.core.errors import CannotCheck
from evalkit.core.wording import show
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
    """How the draft names and nests a schema's parts."""
    return specification_with(draft.ID_OF(draft.META_SCHEMA))


def validator_for(schema: Any) -> Any:
    return _corrected(draft_of(schema))(schema, registry=Registry())


def fits(pattern: str, text: str) -> bool:
    return patterns.search(pattern, text, ecma=True) is not None


@functools.cache
def _corrected(draft: Any) -> Any:
    own = {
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


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not fits(pattern, value):
        yield ValidationError(f"{show(value)} does not match {show(pattern)}")


def _pattern_properties(validator: Any, rules: dict[str, Any], value: Any, schema: Any) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, rule in rules.items():
            if fits(pattern, key):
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
    return {key for key in value if key in names or any(fits(rule, key) for rule in rules)}


def _evaluated(validator: Any, schema: Any, value: dict[str, Any]) -> set[str]:
    """The keys that the schema, or a branch of it that holds, has a rule for."""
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
