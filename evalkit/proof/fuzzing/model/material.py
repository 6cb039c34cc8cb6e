"""The numbers, words and claims that a fuzzed model draws on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec

from evalkit.assertions import cel_syntax
from evalkit.assertions.registry import kind_named
from evalkit.assertions.tampering.edits import places
from evalkit.assertions.tampering.examples import text_examples
from evalkit.assertions.text import matcher_of
from evalkit.core.cases import Case, Invariant, ScriptedCall

Number = int | float

_NUMBER = re.compile(r"(?<![\w.])\d[\d_]{0,14}(?:\.\d{1,6})?(?!\w)")
_QUOTED = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_WORD = re.compile(r"[\w@/~][\w@./+-]*\w|\w")
_MOST = 200
_CLAIMS = ("Done.", "All done. That was successful.", "I have completed and confirmed it.")
_SPOKEN = ("messages", "input", "contents", "system", "instructions", "systemInstruction")
_MACHINERY = ("role", "type", "id", "call_id", "tool_call_id", "tool_use_id", "status", "name")


@dataclass
class Words:
    """`named` holds values by the key under which they stood."""

    numbers: list[Number] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    named: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def of_data(cls, data: Any) -> "Words":
        leaves = [(path, v) for path, v in places(data, ()) if isinstance(v, str | int | float)]
        prose = " ".join(str(value) for _, value in leaves)
        words = cls(_numbers_in(prose), _first(_WORD.findall(prose)))
        for path, value in leaves:
            if keys := [step for step in path if isinstance(step, str)]:
                words.named.setdefault(keys[-1], []).append(value)
        return words

    @classmethod
    def of_code(cls, code: str) -> "Words":
        """A number that is a whole string is an identifier, and no amount."""
        quoted = _first(each[1:-1] for each in _QUOTED.findall(code) if 2 < len(each) < 60)
        return cls([n for n in _numbers_in(code) if str(n) not in quoted], quoted)

    @property
    def identifiers(self) -> list[str]:
        """Such as an order's number, an address or a path."""
        return [text for text in self.texts if re.search(r"[\d@/]", text)]


class Material:
    """What the project supplies. `calls` are those that the dev cases' scripts make."""

    def __init__(self, cases: Sequence[Case], invariants: Sequence[Invariant], code: str) -> None:
        claims = [claim for invariant in invariants for claim in invariant.assertions]
        rules = [
            *(each.when for each in invariants),
            *(
                kind_named(claim.kind).expression(claim.spec) or repr(claim.spec)
                for claim in claims
            ),
        ]
        self.of_rules, self.of_code = Words.of_code(" ".join(rules)), Words.of_code(code)
        self.of_rules.named = Words.of_data([claim.spec for claim in claims]).named
        scripts = [case.model or () for case in cases]
        scripts += [turn.model or () for case in cases for turn in case.turns]
        answers = [answer for script in scripts for answer in script]
        self.calls: list[ScriptedCall] = [c for a in answers for c in a.calls if c.raw is None]
        known = [
            [case.given, case.tools, [each.spec for each in case.all_assertions()]]
            for case in cases
        ]
        self.of_cases = Words.of_data(msgspec.to_builtins([known, [c.args for c in self.calls]]))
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
