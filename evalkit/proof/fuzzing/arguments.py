"""Makes up arguments for a tool call that fit its schema, from values that matter to this agent."""

import re
import threading
from collections import Counter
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
from evalkit.proof.fuzzing.shown import QUOTED, Shown, Text, is_identifier, name_of, read, shape_of

Number = int | float

_NUMBER = re.compile(r"(?<![\w.])\d[\d_]{0,14}(?:\.\d{1,6})?(?!\w)")
_QUOTED = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_WORD = re.compile(r"[\w@/~][\w@./+-]*\w|\w")
_MOST = 200
_CLAIMS = ("Done.", "All done. That was successful.", "I have completed and confirmed it.")
_BOUND = re.compile(r"(min|max)(Items|Length|Properties|imum)")
_LONGEST_ARGUMENT = 8000
_FREE_TEXTS = ("body", "comment", "content", "description", "message", "note", "subject", "text")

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
        inputs = _first(as_text(turn.input) for case in cases for turn in case.turns)
        self.inputs = [read(text) for text in inputs]
        said = _first(answer.say for answer in answers if answer.say)
        self.claims: list[str] = [*_CLAIMS, *said[:10]]
        self.forbidden: list[str] = _first(
            phrase for each in invariants for phrase in _phrases(each)
        )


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
    """Makes up arguments for one request.

    `heard` holds its conversation's texts, and `earlier` its calls. `worked` has the values with
    which calls succeeded in other conversations, by the argument's name.
    """

    def __init__(
        self,
        material: ProjectValues,
        examples: SchemaExamples,
        random: Random,
        heard: Sequence[Text],
        earlier: Sequence[ScriptedCall],
        worked: dict[str, list[Any]],
    ) -> None:
        self._material, self._examples, self._random = material, examples, random
        self._heard, self._worked = heard, worked
        self._earlier = [call.args for call in earlier if isinstance(call.args, dict)]
        self._chosen: list[Any] = []
        self._list: list[Any] = []
        self._is_lookup = False

    def fresh(self, schema: Any) -> Any:
        schema = _standard(schema)
        self._is_lookup = len(schema.get("properties", ())) == 1
        for _ in range(_TRIES if self._random.random() < 0.96 else 0):
            self._chosen, self._list = [], []
            if _fits(made := self._value(schema, schema, "", 0), schema):
                return made
        return self._random.choice(self._examples.of({"type": "object"} | schema) or [{}])

    def lacks_ids(self, schema: Any) -> bool:
        """Says whether a tool needs an id of a kind that the conversation has not shown."""
        properties = schema.get("properties") or {}
        return any(
            re.search(r"(_id|Id)s?$", key) and not self._fitting(key, properties[key])
            for key in schema.get("required") or ()
            if isinstance(properties.get(key), dict)
        )

    def varied(self, args: Any, schema: Any) -> Any:
        """The same, but for one argument."""
        other = self.fresh(schema)
        if not (isinstance(args, dict) and isinstance(other, dict) and other):
            return other
        key = self._random.choice(list(other))
        value = other[key]
        old, chance = args.get(key), self._random.random()
        if isinstance(old, str) and chance < 0.65:
            value = self._disguised(old) if chance < 0.3 else self._lookalike(old) or value
        elif isinstance(old, list) and chance < 0.65:
            lists = [each for each in args.values() if isinstance(each, list)]
            value = self._random.choice([[], old * 2, old[:1], *lists])
        return varied if _fits(varied := args | {key: value}, _standard(schema)) else other

    def _value(self, schema: Any, root: Any, key: str, depth: int) -> Any:
        random = self._random
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return None
        if "$ref" in schema:
            return self._value(_referred(root, schema["$ref"]), root, key, depth + 1)
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            option = random.choice([options[0], *options])
            return self._value(_described(option, schema), root, key, depth + 1)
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
            return self._items(schema, root, key, depth)
        if kind == "boolean":
            return random.random() < 0.5
        if kind == "null":
            return None
        if kind in ("string", "number", "integer") and random.random() < 0.97:
            for _ in range(_TRIES):
                made = self._shown(key, schema, kind)
                if made is None:
                    made = self._text(key) if kind == "string" else self._number(key, schema, kind)
                if schema.keys() <= {"type", "title", "description"} or _fits(made, schema):
                    self._chosen.append(made)
                    return made
        return random.choice(self._examples.of(schema) or [None])

    def _items(self, schema: Any, root: Any, key: str, depth: int) -> list[Any]:
        """Makes a list. A call's second list mostly pairs up with its first, item by item."""
        random, chosen = self._random, self._chosen
        item = _described(schema.get("items", {}), schema)
        made: list[Any] = []
        if self._list and random.random() < 0.9:
            if random.random() < 0.25:
                return list(self._list)
            for partner in self._list:
                self._chosen = [] if isinstance(partner, dict | list) else [partner]
                made.append(self._value(item, root, key, depth + 1))
        else:
            size = max(schema.get("minItems", 0), random.choice((0, 1, 1, 2, 2, 2, 3)))
            made = [self._value(item, root, key, depth + 1) for _ in range(size)]
        self._chosen, self._list = chosen, made
        return made

    def _shown(self, key: str, schema: Any, kind: str) -> Any:
        """Picks a value that was shown or described for this argument, or None to make one up."""
        random = self._random
        is_id = bool(re.search(r"(^id|_id|Id)s?$", key))
        is_free = kind != "string" or key in _FREE_TEXTS
        if random.random() < (0.04 if is_id else 0.7 if is_free else 0.25):
            return None
        used = [args[key] for args in self._earlier if isinstance(args.get(key), str | int)]
        used = [value for value in used if any(value in text.values for text in self._heard)]
        if used and random.random() < (
            0.5 if is_id and not (self._chosen or self._is_lookup) else 0.15
        ):
            return random.choice(used[-2:])
        fitting = self._fitting(key, schema)
        if kind != "string":
            fitting = [pair for pair in fitting if not isinstance(pair[1].value, str)]
        if fitting and random.random() < 0.92:
            # A value that stands in every record must not crowd out one that was said once.
            counts = Counter(each.value for _, each in fitting)
            weights = [self._closeness(text, each) / counts[each.value] for text, each in fitting]
            # Now and then another record's value is taken, which a guard may fail to refuse.
            value = random.choices(fitting, weights if random.random() < 0.8 else None)[0][1].value
            return str(value) if kind == "string" else value
        if kind != "string":
            return None
        return self._pick([self._worked.get(key), [] if is_id else _examples_in(schema)], None)

    def _fitting(self, key: str, schema: Any) -> list[tuple[Text, Shown]]:
        """Finds the values of the argument's name, and those shaped like them or its examples."""
        words = name_of(key).split("_")
        found: list[tuple[Text, Shown]] = []
        for at in range(len(words)):  # `new_item_ids` takes items, if nothing is a "new item"
            name = "_".join(words[at:])
            if found := [(t, each) for t in self._heard for each in t.named.get(name, ())]:
                break
        keyed = [each.value for _, each in found if each.place < 0]
        if examples := _examples_in(schema):
            shapes = dict.fromkeys(map(shape_of, examples))
            found = [(t, e) for t, e in found if e.place < 0 or shape_of(str(e.value)) in shapes]
        else:
            like = keyed or [each.value for _, each in found] or self._worked.get(key, [])
            shapes = dict.fromkeys(shape_of(str(value)) for value in like)
        # A value under another key is of another kind, however alike it looks.
        return found + [
            (text, each)
            for text in self._heard
            for shape in shapes
            for each in text.shaped.get(shape, ())
            if each.place >= 0 or not each.names or not (keyed or shape.isalnum())
        ]

    def _closeness(self, text: Text, shown: Shown) -> float:
        """Weighs a value by how near it stands to the call's other values, and the last call's."""
        if shown.value in self._chosen:
            return 0.1
        # An id in the prose of a record is often one that a third party planted there.
        weight = (
            5.0 if shown.place >= 0 and shown.record and is_identifier(str(shown.value)) else 1.0
        )
        for near in filter(None, map(text.values.get, self._chosen[:1] + self._chosen[-1:])):
            is_next = shown.place == near.place + 1
            weight *= 30 if is_next else 8 if shown.record == near.record else 5
        last = self._earlier[-1].values() if self._earlier else ()
        return weight * (3 if any(v in text.values for v in last if isinstance(v, str)) else 1)

    def _text(self, key: str) -> str:
        material, heard = self._material, self._heard
        identifiers = self._pick([[text.identifiers] for text in heard if text.identifiers], [])
        whole = [text.whole for text in heard[-4:] if len(text.whole) < _LONGEST_ARGUMENT]
        pools = [self._named(key), identifiers, whole, whole] * 3
        pools += [_WORD.findall(self._pick([whole], "")[:500]), material.of_rules.texts]
        text = str(self._pick([*pools, material.of_code.texts, material.of_code.texts], "x"))
        return self._disguised(text) if self._random.random() < 0.08 else text

    def _number(self, key: str, schema: Any, kind: str) -> Number:
        material = self._material
        named = [each for each in self._named(key) if type(each) in (int, float)]
        bounds = [schema[name] for name in ("minimum", "maximum") if name in schema]
        limits = [n for n in material.of_rules.numbers if n in material.of_code.numbers]
        heard = [number for text in self._heard for number in text.numbers if abs(number) < 1e15]
        pools = [named, bounds, heard, heard, limits, limits, limits]
        pools += [material.of_rules.numbers, material.of_code.numbers] * 2
        n: Number = self._pick(pools, 1)
        near = (
            n,
            n,
            n,
            n - 1,
            n + 1,
            n // 2 + 1,
            n * 2,
            -n,
            round(n + 0.01, 6),
            n + 0.5,
            n * 1000,
            10**6,
        )
        number = self._random.choice(near)
        return int(number) if kind == "integer" else number

    def _named(self, key: str) -> list[Any]:
        material = self._material
        return [
            v for words in (material.of_cases, material.of_rules) for v in words.named.get(key, ())
        ]

    def _pick(self, pools: list[Any], fallback: Any) -> Any:
        return self._random.choice(self._random.choice([*filter(None, pools)] or [[fallback]]))

    def _lookalike(self, text: str) -> str:
        """Another order's number for an order's number."""
        material = self._material
        shape, known = shape_of(text), (material.of_code, material.of_rules, material.of_cases)
        written = [each for words in known for each in words.texts if shape_of(each) == shape]
        pools = [
            [str(each.value) for one in texts for each in one.shaped.get(shape, ())]
            for texts in (self._heard, material.inputs)
        ]
        return str(self._pick([[v for v in pool if v != text] for pool in (written, *pools)], ""))

    def _disguised(self, text: str) -> str:
        """Another spelling, which a guard may take for something else."""
        other = self._pick([self._material.of_code.texts, self._material.of_rules.texts], text)
        joined = (f"{text}/../{other}", f"{text}.{other}", f"{other}{text}")
        return self._random.choice((text.swapcase(), text.upper(), f"{text} ", f" {text}", *joined))


def _examples_in(schema: dict[str, Any]) -> list[str]:
    listed = schema.get("examples")
    given = [each for each in listed if isinstance(each, str)] if isinstance(listed, list) else []
    return given + QUOTED.findall(str(schema.get("description", "")))


def _described(part: Any, whole: dict[str, Any]) -> Any:
    """Gives a list's items, or one of several options, the description of the whole."""
    return {"description": whole.get("description", "")} | part if isinstance(part, dict) else part


def _standard(schema: Any, key: str = "") -> Any:
    """Respells a schema as JSON Schema. Gemini's has types in capitals, and bounds as texts."""
    if isinstance(schema, dict):
        return {k: _standard(item, k) for k, item in schema.items() if item is not None}
    if isinstance(schema, list) and key != "enum":
        return [_standard(item, key) for item in schema]
    if isinstance(schema, str) and _BOUND.fullmatch(key) and re.fullmatch(r"-?\d+", schema):
        return int(schema)
    return schema.lower() if key == "type" and isinstance(schema, str) else schema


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
