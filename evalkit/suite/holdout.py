"""Tells the seal what a project's holdout says, and where it stands."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import msgspec

from evalkit.model import seal
from evalkit.model.case import Case, Invariant
from evalkit.suite.config import Project

_LAST_LINE = 2**31


def register_holdout(
    project: Project, cases: Sequence[Case], invariants: Sequence[Invariant]
) -> None:
    holdout = [case for case in cases if case.split == "holdout"]
    dev = [case for case in cases if case.split == "dev"] if holdout else []
    # A holdout case that repeats a dev case must not seal that one.
    open_names = {name for case in dev for name in (case.id, case.script_digest())}
    digests = {case.id: case.script_digest() for case in holdout if case.id not in open_names}
    seal.register(
        str(project.root),
        _lines([*cases, *invariants]) if holdout else {},
        {name: name if digest in open_names else digest for name, digest in digests.items()},
        (text for case in holdout for text in _texts(case.inputs)),
        chain(
            [project.file.text], _texts(msgspec.to_builtins([dev, invariants if holdout else ()]))
        ),
    )


def _lines(owners: Sequence[Case | Invariant]) -> dict[str, list[seal.Span]]:
    """A case takes the lines up to whatever comes next. A file of holdout alone is all holdout."""
    starts = defaultdict(list)
    for owner in owners:
        starts[owner.file].append(
            (owner.line, isinstance(owner, Case) and owner.split == "holdout")
        )
    found = {}
    for file, own in starts.items():
        ends = pairwise([*sorted(own), (_LAST_LINE, False)])
        spans = [
            (line, max(line, after - 1)) for (line, is_holdout), (after, _) in ends if is_holdout
        ]
        if spans:
            found[file] = [(1, _LAST_LINE)] if len(spans) == len(own) else spans
    return found


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _texts(item)
