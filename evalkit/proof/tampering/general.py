"""The edits for assertions that can say anything: expressions and functions."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from evalkit.assertions.difference import MISSING
from evalkit.assertions.tampering.edits import Edit, Fields, Path, in_json_reply, places, steps_to
from evalkit.assertions.tampering.examples import (
    MARK,
    action_examples,
    insertions,
    rewrites,
    unlike,
)
from evalkit.assertions.values import kind_of, parse_json
from evalkit.assertions.view import OBSERVED
from evalkit.core.errors import CannotCheck
from evalkit.core.trials import STATUSES
from evalkit.proof.tampering.hints import Hints

_VALUES_KEPT = 6
_LONGEST_REPEATED = 100
_TURNS_SURVEYED = 2000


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


def general_edits(hints: Hints, fields: Fields, seen: Seen) -> Iterator[Edit]:
    found = [
        place for name in hints.fields if name in fields for place in places(fields[name], (name,))
    ]
    found.sort(key=lambda place: _is_unnamed(place[0], hints))
    literals = hints.literals(fields)
    # Turn by turn through all places, so that a cap on edits leaves none of them untried.
    streams = [_at(path, value, literals, seen) for path, value in found]
    if "text" in hints.fields and isinstance(data := _as_json(fields.get("text")), dict | list):
        streams += [
            (in_json_reply(edit, data) for edit in _at(path, value, literals, seen))
            for path, value in places(data, ("json",))
        ]
    known = {path for path, _ in found}
    named = (steps_to(fields, ".".join(steps)) for steps in hints.near if steps[0] in hints.fields)
    absent = [path for path in named if path not in known]
    streams += [(Edit(path, value) for value in (*literals, MARK)) for path in absent]
    while streams:
        batches = [(stream, list(islice(stream, 3))) for stream in streams]
        streams = [stream for stream, batch in batches if batch]
        yield from chain.from_iterable(batch for _, batch in batches)


def _as_json(reply: str | None) -> Any:
    try:
        return parse_json(reply or "")
    except (ValueError, CannotCheck):
        return None


def _is_unnamed(path: Path, hints: Hints) -> bool:
    keys = [step for step in path[1:] if isinstance(step, str)]
    return bool(keys) and keys[-1] not in hints.words


def _at(path: Path, value: Any, literals: list[Any], seen: Seen) -> Iterator[Edit]:
    phrases = [literal for literal in literals if isinstance(literal, str)]
    is_action_field = "actions" in path[-3:-2]
    if path[-1] == "text" and isinstance(value, str):
        short = [phrase for phrase in phrases if len(phrase) <= _LONGEST_REPEATED]
        together = [" ".join(short), f" {MARK} ".join(short * 100)] if short else []
        versions = chain(*(insertions(each, value) for each in phrases + together), rewrites(value))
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
            items = [*literals, *items]
        yield Edit(path, [])
        for item in items:
            yield from (Edit(path, [*value, *[item] * times]) for times in (1, 2, 100))
        yield from (Edit(path, [item, *value]) for item in items)
        if len(path) == 1:
            yield Edit(path, value[::-1])
            return
    elif isinstance(value, dict):
        yield from (Edit((*path, key), MARK) for key in phrases if key not in value)
    named = [literal for literal in literals if value is None or _alike(literal, value)]
    others = (*named[:2], *unlike(value), *named[2:], *seen.at(path), *_redated(value))
    yield from (Edit(path, other) for other in others if other != value)
    if len(path) > 1 and not is_action_field:
        yield from (Edit(path, other) for other in (MISSING, None))


def _redated(value: Any) -> list[str]:
    """A date or a version must keep its form, or the assertion errors in place of failing."""
    return [re.sub(r"\d", digit, value, count=1) for digit in "19" if isinstance(value, str)]


def _alike(one: Any, other: Any) -> bool:
    return kind_of(one) == kind_of(other)


def _shape(path: Path) -> Path:
    return tuple(0 if isinstance(step, int) else step for step in path)
