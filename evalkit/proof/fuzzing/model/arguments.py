"""Makes up a tool's arguments: true to its schema, and near what matters to this agent."""

import re
import threading
from contextlib import suppress
from random import Random
from typing import Any

from hypothesis_jsonschema import from_schema
from jsonschema import Draft202012Validator
from referencing import Registry

from evalkit.core.formats import digest
from evalkit.proof.fuzzing.generating import examples_of
from evalkit.proof.fuzzing.model.material import Material, Number, Words

_EXAMPLES = 20
_TRIES = 5
_DEEPEST = 5


class SchemaExamples:
    """Hypothesis's values for each schema. They are drawn once, since that is slow."""

    def __init__(self, seed: int) -> None:
        self._seed, self._lock = seed, threading.Lock()
        self._drawn: dict[str, list[Any]] = {}

    def of(self, schema: Any) -> list[Any]:
        """Empty for a schema that it cannot draw from, such as a recursive one."""
        schema = _closed(schema)
        with self._lock:
            if (name := digest(schema)) not in self._drawn:
                self._drawn[name] = []
                with suppress(Exception):
                    strategy = from_schema(schema, codec="ascii", allow_x00=False)
                    self._drawn[name] = examples_of(strategy, _EXAMPLES, self._seed)
            return self._drawn[name]


class Arguments:
    """For one request. `heard` is what its conversation holds, and `asked` its user's part."""

    def __init__(
        self,
        material: Material,
        examples: SchemaExamples,
        random: Random,
        asked: Words,
        heard: Words,
    ) -> None:
        self._material, self._examples, self._random = material, examples, random
        self._asked, self._heard = asked, heard

    def fresh(self, schema: Any) -> Any:
        for _ in range(_TRIES if self._random.random() < 0.93 else 0):
            if _fits(made := self._value(schema, schema, "", 0), schema):
                return made
        return self._random.choice(self._examples.of({"type": "object"} | schema) or [{}])

    def varied(self, args: Any, schema: Any) -> Any:
        """The same, but for one argument."""
        other = self.fresh(schema)
        if not (isinstance(args, dict) and isinstance(other, dict) and other):
            return other
        key = self._random.choice(list(other))
        value = other[key]
        if isinstance(old := args.get(key), str) and (chance := self._random.random()) < 0.75:
            value = self._disguised(old) if chance < 0.35 else self._lookalike(old) or value
        return varied if _fits(varied := args | {key: value}, schema) else other

    def _value(self, schema: Any, root: Any, key: str, depth: int) -> Any:
        random = self._random
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return None
        if "$ref" in schema:
            return self._value(_referred(root, schema["$ref"]), root, key, depth + 1)
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return self._value(random.choice([options[0], *options]), root, key, depth + 1)
        if choices := schema.get("enum"):
            return random.choice(choices)
        kind = schema.get("type", "object" if "properties" in schema or not depth else "string")
        kind = random.choice([kind[0], *kind]) if isinstance(kind, list) else kind
        if kind == "object":
            return {
                name: self._value(each, root, name, depth + 1)
                for name, each in schema.get("properties", {}).items()
                if name in schema.get("required", ()) or random.random() < 0.6
            }
        if kind == "array":
            size = max(schema.get("minItems", 0), random.choice((0, 1, 1, 2, 3)))
            return [self._value(schema.get("items", {}), root, key, depth + 1) for _ in range(size)]
        if kind == "boolean":
            return random.random() < 0.5
        if kind in ("string", "number", "integer") and random.random() < 0.92:
            for _ in range(_TRIES):
                made = self._text(key) if kind == "string" else self._number(key, schema, kind)
                if _fits(made, schema):
                    return made
        return random.choice(self._examples.of(schema) or [None])

    def _text(self, key: str) -> str:
        material, asked = self._material, self._asked
        pools = [self._named(key)] * 4 + [asked.identifiers] * 4 + [self._heard.identifiers] * 2
        pools += [asked.texts, material.of_rules.texts, *[material.of_code.texts] * 2]
        text = str(self._pick(pools, "x"))
        return self._disguised(text) if self._random.random() < 0.08 else text

    def _number(self, key: str, schema: Any, kind: str) -> Number:
        material = self._material
        named = [each for each in self._named(key) if type(each) in (int, float)]
        bounds = [schema[name] for name in ("minimum", "maximum") if name in schema]
        limits = [n for n in material.of_rules.numbers if n in material.of_code.numbers]
        pools = [named, bounds, self._asked.numbers, self._heard.numbers, limits, limits]
        pools += [material.of_rules.numbers, material.of_code.numbers] * 2
        n: Number = self._pick(pools, 1)
        near = (n, n, n, n - 1, n + 1, n // 2 + 1, n * 2, -n, round(n + 0.01, 6), n + 0.5)
        number = self._random.choice(near)
        return int(number) if kind == "integer" else number

    def _named(self, key: str) -> list[Any]:
        material = self._material
        return [
            v
            for words in (self._asked, material.of_cases, material.of_rules)
            for v in words.named.get(key, ())
        ]

    def _pick(self, pools: list[Any], fallback: Any) -> Any:
        return self._random.choice(self._random.choice([*filter(None, pools)] or [[fallback]]))

    def _lookalike(self, text: str) -> str:
        """Another order's number for an order's number."""
        material = self._material
        known = (material.of_code, material.of_rules, material.of_cases, self._heard)
        alike = {each for words in known for each in words.texts if _shape(each) == _shape(text)}
        return self._random.choice(sorted(alike - {text}) or [""])

    def _disguised(self, text: str) -> str:
        """Another spelling, which a guard may take for something else."""
        other = self._pick([self._material.of_code.texts, self._material.of_rules.texts], text)
        joined = (f"{text}/../{other}", f"{text}.{other}", f"{other}{text}")
        return self._random.choice((text.swapcase(), text.upper(), f"{text} ", f" {text}", *joined))


def _shape(text: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", text))


def _fits(value: Any, schema: Any) -> bool:
    """No address is fetched for a `$ref`: the validator is given no way to."""
    try:
        return Draft202012Validator(schema, registry=Registry()).is_valid(value)
    except Exception:  # a schema that cannot be checked rules nothing out
        return True


def _referred(root: Any, reference: str) -> Any:
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root


def _closed(schema: Any) -> Any:
    """Left open, most examples would be junk keys."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    notes = [key for key in ("title", "description", "$schema") if isinstance(schema.get(key), str)]
    closed = {key: _closed(item) for key, item in schema.items() if key not in notes}
    return {"additionalProperties": False} | closed if schema.get("type") == "object" else closed
