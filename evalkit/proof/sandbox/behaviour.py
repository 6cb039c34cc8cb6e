"""Tells whether, and where, a conversation differs from its control."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from evalkit.assertions.difference import MISSING
from evalkit.assertions.values import kind_of
from evalkit.core.trials import Exchange, Observation
from evalkit.proof.sandbox.scratch import Scratch

Path = tuple[str | int, ...]
Divergence = tuple[int, Path, Any, Any]
"""A turn from 1, a path into its observation, the control's value there, and the other."""

MASKED_ROOT = b"<project>"
# Token counts follow from the other fields, and vary with a provider's cache.
_COMPARED = ("actions", "state", "text", "prompts", "trace")
_PROSE = ("text", "prompts", "actions")


def observations(exchanges: Sequence[Exchange], scratch: Scratch) -> list[Observation]:
    """What was observed, with no trace of which copy of the project ran."""
    found = [exchange.observation for exchange in exchanges]
    encoded = msgspec.json.encode(found)
    root, home = (msgspec.json.encode(str(path))[1:-1] for path in (scratch.root, scratch.home))
    if home not in encoded:
        return found
    masked = encoded.replace(root, MASKED_ROOT).replace(home, b"")
    return msgspec.json.decode(masked, type=list[Observation])


def divergences(
    control: Sequence[Observation], other: Sequence[Observation]
) -> Iterator[Divergence]:
    for turn, (ours, theirs) in enumerate(zip(control, other, strict=False), 1):
        for name in _COMPARED:
            for found in _differing(ours.get(name, MISSING), theirs.get(name, MISSING), (name,)):
                yield (turn, *found)


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


class Noise(msgspec.Struct, frozen=True):
    """What differs between control runs, such as ids and timestamps.

    A value that varies in one case is taken to vary in all, since a clock may not have ticked in
    the others. Prose and lists of actions are excused only where they were seen to vary. Prose
    that varies in most cases is `free` wording, and excused in all.
    """

    everywhere: set[Path] = set()
    somewhere: set[tuple[str, int, Path]] = set()
    free: set[Path] = set()

    def __bool__(self) -> bool:
        return bool(self.everywhere or self.somewhere)

    def covers(self, case: str, turn: int, path: Path) -> bool:
        return path in self.free or any(
            path[:size] in self.everywhere or (case, turn, path[:size]) in self.somewhere
            for size in range(1, len(path) + 1)
        )

    def covers_field(self, field: str) -> bool:
        return any(f"{field}.".startswith(f"{dotted(path)}.") for path in self.everywhere)


def learn_noise(runs: Mapping[str, Sequence[Sequence[Observation]]]) -> Noise:
    """From several trials of each case."""
    noise = Noise()
    for case, (first, *others) in runs.items():
        for other in others:
            for turn, path, _, _ in divergences(first, other):
                if path[0] in _PROSE and not {"args", "result"} & set(path):
                    noise.somewhere.add((case, turn, path))
                else:
                    noise.everywhere.add(path)
    varying = Counter(path for _, path in {(case, path) for case, _, path in noise.somewhere})
    is_free = (path for path, n in varying.items() if n * 2 > len(runs) and path[0] != "actions")
    noise.free.update(is_free)
    return noise


def _differing(ours: Any, theirs: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from _differing(ours.get(key, MISSING), theirs.get(key, MISSING), (*path, key))
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from _differing(pair[0], pair[1], (*path, index))
    elif ours != theirs or kind_of(ours) != kind_of(theirs):
        yield path, ours, theirs
