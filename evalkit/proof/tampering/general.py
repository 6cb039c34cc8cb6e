"""The edits for assertions that can say anything: expressions, functions and judges."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice
from typing import Any

from evalkit.checks import cel_syntax
from evalkit.checks.expressions import mentions, value_of
from evalkit.checks.values import MISSING, kind_of
from evalkit.checks.view import OBSERVED, View
from evalkit.model.case import Assertion
from evalkit.model.errors import CannotCheck
from evalkit.model.observation import STATUSES
from evalkit.proof.behaviour import Path
from evalkit.proof.tampering.aimed import Fields, insertions, rewrites
from evalkit.proof.tampering.edits import Edit, places, steps_to
from evalkit.proof.tampering.examples import MARK, action_examples, unlike
from evalkit.proof.tampering.pattern_examples import pattern_examples

_EDITABLE = (*OBSERVED, "before", "history", "seconds")
_VALUES_KEPT = 6
_TURNS_SURVEYED = 2000
_PAIRED = 60


class Seen:
    """The values that each place held in the run. The items of a list share one place."""

    def __init__(self, observed: Sequence[Fields]) -> None:
        self._values: dict[Path, list[Any]] = {}
        for fields in observed[:: len(observed) // _TURNS_SURVEYED + 1]:
            for name in OBSERVED:
                for path, value in places(fields[name], (name,)) if name in fields else ():
                    known = self._values.setdefault(_shape(path), [])
                    if len(known) < _VALUES_KEPT and value not in known:
                        known.append(value)

    def at(self, path: Path) -> list[Any]:
        if path[0] == "before":
            path = ("state", *path[1:])
        return self._values.get(_shape(path[2:] if path[0] == "history" else path), [])


class Hints:
    """What an assertion names: its fields, words and literals."""

    def __init__(self, assertion: Assertion, each: str, given: Fields) -> None:
        self.fields: Sequence[str] = OBSERVED
        self.words: set[str] = set()
        self.literals: list[Any] = []
        self.paths: list[str] = []
        if assertion.kind == "expr":
            named = mentions(assertion.spec) | mentions(each)
            named |= {"actions"} if "action_names" in named else set()
            self.fields = [name for name in _EDITABLE if name in named]
            self._read(assertion.spec)
        # What must not be repeated is often in the input, or in what the case supplies.
        for name in ("input", "given", "expected"):
            if name in given and (assertion.kind != "expr" or name in mentions(assertion.spec)):
                found = (v for _, v in places(given[name], ()) if not isinstance(v, dict | list))
                self.literals += islice(found, 20)

    def _read(self, source: str) -> None:
        tokens = cel_syntax.tokens(source)
        self.words = {token.strip("\"'`") for token in tokens}
        for token in tokens:
            if cel_syntax.is_string(token) or token.isdecimal():
                try:
                    literal = value_of(token, View({}))
                except CannotCheck:
                    continue
                self.literals += [literal] if isinstance(literal, str | int) else []
                if isinstance(literal, int):
                    self.literals += [literal + 1, literal - 1]
                elif isinstance(literal, str) and re.search(r"[\\\[(|*+?]", literal):
                    self.literals += pattern_examples(literal)
        self.literals = list(dict.fromkeys(self.literals))
        starts = [at for at in cel_syntax.names(source) if tokens[at] in self.fields]
        self.paths = [".".join(cel_syntax.path_at(source, at)) for at in starts]

    def distance(self, path: Path) -> int:
        keys = [step for step in path[1:] if isinstance(step, str)]
        return 0 if not keys or keys[-1] in self.words else 1


def general_edits(hints: Hints, fields: Fields, seen: Seen) -> Iterator[Edit]:
    found = [
        place for name in hints.fields if name in fields for place in places(fields[name], (name,))
    ]
    found.sort(key=lambda place: hints.distance(place[0]))
    # Turn by turn through all places, so that a cap on edits leaves none of them untried.
    streams = [_at(path, value, hints, seen) for path, value in found]
    known = {path for path, _ in found}
    absent = [steps for path in hints.paths if (steps := steps_to(fields, path)) not in known]
    streams += [(Edit(path, value) for value in (*hints.literals, MARK)) for path in absent]
    while streams:
        batches = [(stream, list(islice(stream, 3))) for stream in streams]
        streams = [stream for stream, batch in batches if batch]
        yield from chain.from_iterable(batch for _, batch in batches)


def paired_edits(hints: Hints, fields: Fields, seen: Seen) -> Iterator[tuple[Edit, Edit]]:
    """For `a || b` where both hold, and so no single edit can do."""
    edits = list(islice(general_edits(hints, fields, seen), _PAIRED))
    return (pair for pair in combinations(edits, 2) if pair[0].path != pair[1].path)


def _at(path: Path, value: Any, hints: Hints, seen: Seen) -> Iterator[Edit]:
    phrases = [literal for literal in hints.literals if isinstance(literal, str)]
    is_action_field = "actions" in path[-3:-2]
    if path[-1] == "text" and isinstance(value, str):
        versions = chain(*(insertions(phrase, value) for phrase in phrases), rewrites(value))
        noun = "the reply" if path == ("text",) else "a prompt" if "prompts" in path else "a reply"
        yield from (Edit(path, changed, f"{says} {noun}") for says, changed in versions)
    elif is_action_field and path[-1] == "status":
        yield from (Edit(path, status) for status in STATUSES if status != value)
        return
    elif isinstance(value, list):
        items = [*seen.at((*path, 0)), *value[:1]]
        if path[-1] == "actions":
            items = [*action_examples(phrases), *items, *action_examples(MARK)]
        elif path[-1] == "prompts":
            items += [{"text": phrase, "to": None, "kind": None} for phrase in (*phrases, MARK)]
        elif not any(isinstance(item, dict) for item in items):
            items = [*hints.literals, *items]
        yield Edit(path, [])
        for item in items:
            yield from (Edit(path, [*value, *[item] * times]) for times in (1, 2, 100))
        yield from (Edit(path, [item, *value]) for item in items)
        if len(path) == 1:
            yield Edit(path, value[::-1])
            return
    named = [literal for literal in hints.literals if value is None or _alike(literal, value)]
    others = (*named[:2], *unlike(value), *named[2:], *seen.at(path))
    yield from (Edit(path, other) for other in others if other != value)
    if len(path) > 1 and not is_action_field:
        yield from (Edit(path, other) for other in (MISSING, None))


def _alike(one: Any, other: Any) -> bool:
    return kind_of(one) == kind_of(other)


def _shape(path: Path) -> Path:
    return tuple(0 if isinstance(step, int) else step for step in path)
