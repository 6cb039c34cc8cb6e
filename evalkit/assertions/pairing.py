"""Maximum matching between wanted things and seen things."""

from collections import deque
from collections.abc import Sequence

from evalkit.assertions.difference import Difference

Table = list[list[Difference | None]]
"""A row for each matcher, and in it how each seen thing differs."""


def options_in(table: Table, *, hopeful: bool) -> list[list[int]]:
    return [
        [at for at, cell in enumerate(row) if cell is None or (hopeful and cell.undecided)]
        for row in table
    ]


def pair(options: Sequence[Sequence[int]]) -> dict[int, int]:
    """Give as many rows as possible an option of their own. Earlier rows have priority."""
    chosen: dict[int, int] = {}
    owners: dict[int, int] = {}
    for row in range(len(options)):
        reached_from: dict[int, int] = {}
        free = _free_option(row, options, owners, reached_from)
        while free is not None:
            taker = reached_from[free]
            owners[free] = taker
            given_up = chosen.get(taker)
            chosen[taker] = free
            free = given_up
    return chosen


def _free_option(
    row: int, options: Sequence[Sequence[int]], owners: dict[int, int], reached_from: dict[int, int]
) -> int | None:
    """Search for a chain of swaps that frees an option, without recursion: lists can be long."""
    waiting = deque([row])
    while waiting:
        current = waiting.popleft()
        for option in options[current]:
            if option not in reached_from:
                reached_from[option] = current
                if option not in owners:
                    return option
                waiting.append(owners[option])
    return None
