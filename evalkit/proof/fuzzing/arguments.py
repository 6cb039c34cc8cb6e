"""Makes up arguments for a tool call that fit its schema, from values that matter to this agent."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import Any

import msgspec
from hypothesis_jsonschema import from_schema
from jsonschema import Draft202012Validator
from referencing import Registry

from evalkit.assertions import cel_syntax
from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering import places, text_examples
from evalkit.assertions.text import matcher_of
from evalkit.core.cases import Case, Invariant, ScriptedCall
from evalkit.core.formats import digest
from evalkit.core.wording import as_text
from evalkit.proof.fuzzing.scenarios import examples_of

Number = int | float

_NUMBER = re.compile(r"(?<![\w.])\d[\d_]{0,14}(?:\.\d{1,6})?(?!\w)")
_QUOTED = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_WORD = re.compile(r"[\w@/~][\w@./+-]*\w|\w")
_MOST = 200
_CLAIMS = ("Done.", "All done. That was successful.", "I have completed and confirmed it.")
_SPOKEN = ("messages", "input", "contents", "system", "instructions", "systemInstruction")
_MACHINERY = ("role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "name")

_EXAMPLES = 20
_TRIES = 5
_DEEPEST = 5


@dataclass
class Vocabulary:
    """`named` holds values by the key under which they stood."""

    numbers: list[Number] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    named: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of_data(cls, data: Any) -> "Vocabulary":
        leaves = [(path, v) for path, v in places(data, ()) if isinstance(v, str | int | float)]
        prose = " ".join(str(value) for _, value in leaves)
        words = cls(_numbers_in(prose), _first(_WORD.findall(prose)))
        for path, value in leaves:
            if keys := [step for step in path if isinstance(step, str)]:
                words.named.setdefault(keys[-1], []).append(value)
        return words

    @classmethod
    def of_code(cls, code: str) -> "Vocabulary":
        """A number that is a whole string is an identifier, and no amount."""
        quoted = _first(each[1:-1] for each in _QUOTED.findall(code) if 2 < len(each) < 60)
        return cls([n for n in _numbers_in(code) if str(n) not in quoted], quoted)

    @property
    def identifiers(self) -> list[str]:
        """Such as an order's number, an address or a path."""
        return [text for text in self.texts if re.search(r"[\d@/]", text)]


class ProjectValues:
    """What the project supplies. `calls` are those that the dev cases' scripts make."""

    def __init__(self, cases: Sequence[Case], invariants: Sequence[Invariant], code: str) -> None:
        claims = [claim for invariant in invariants for claim in invariant.assertions]
        rules = [
            *(each.when for each in invariants),
            *(
                kind_named(claim.kind).expression(claim.spec) or as_text(claim.spec)
                for claim in claims
            ),
        ]
        self.of_rules, self.of_code = Vocabulary.of_code(" ".join(rules)), Vocabulary.of_code(code)
        self.of_rules.named = Vocabulary.of_data([claim.spec for claim in claims]).named
        scripts = [case.model or () for case in cases]
        scripts += [turn.model or () for case in cases for turn in case.turns]
        answers = [answer for script in scripts for answer in script]
        self.calls: list[ScriptedCall] = [c for a in answers for c in a.calls if c.raw is None]
        known = [
            [case.given, case.tools, [each.spec for each in case.all_assertions()]]
            for case in cases
        ]
        self.of_cases = Vocabulary.of_data(
            msgspec.to_builtins([known, [c.args for c in self.calls]])
        )
        said = _first(answer.say for answer in answers if answer.say)
        self.claims: list[str] = [*_CLAIMS, *said[:10]]
        self.forbidden: list[str] = _first(
            phrase for each in invariants for phrase in _phrases(each)
        )


def spoken_in(request: dict[str, Any]) -> list[str]:
    """The texts of the conversation so far, in any API's request."""
    found = places([request.get(key) for key in _SPOKEN], ())
    return [str(v) for path, v in found if isinstance(v, str | int) and path[-1] not in _MACHINERY]


def _phrases(invariant: Invariant) -> Iterator[str]:
    """What it forbids a reply to say, or looks for in one."""
    sources = [invariant.when]
    for claim in invariant.assertions:
        kind = kind_named(claim.kind)
        sources.append(kind.expression(claim.spec))
        if kind.marks == "text" and kind.stance == "forbid":
            yield from islice(text_examples(matcher_of(claim)), 3)
    for source in (source for source in sources if "text" in source):
        strings = filter(cel_syntax.is_string, cel_syntax.tokens(source))
        yield from (token.lstrip("rR").strip("\"'") for token in strings)


def _numbers_in(text: str) -> list[Number]:
    found = (each.replace("_", "") for each in _NUMBER.findall(text))
    return _first(float(each) if "." in each else int(each) for each in found)


def _first(items: Iterable[Any]) -> list[Any]:
    return list(islice(dict.fromkeys(items), _MOST))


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
        material: ProjectValues,
        examples: SchemaExamples,
        random: Random,
        asked: Vocabulary,
        heard: Vocabulary,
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
