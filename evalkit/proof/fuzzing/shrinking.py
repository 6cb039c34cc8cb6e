"""Makes a failing conversation as short and as plain as it will go."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations

from msgspec.structs import replace

from evalkit.core.cases import Turn
from evalkit.proof.fuzzing.scripts import Script, Stock, distinct

Attempt = Callable[[Script], Script | None]
"""The script as far as its failure, if it still fails."""

_LONGEST_SEARCHED_WHOLE = 8


def shrink(script: Script, stock: Stock, openings: Sequence[Script], attempt: Attempt) -> None:
    """`attempt` sees each improvement, so that the best so far outlives a stop."""
    for candidates in (_plainer, _shorter, _plainer):
        while better := next(filter(None, map(attempt, candidates(script, stock, openings))), None):
            script = better


def _plainer(script: Script, stock: Stock, openings: Sequence[Script]) -> Iterator[Script]:
    turns = script.turns
    for at in range(len(turns)):
        if len(turns) > 1:
            yield script.with_turns(turns[:at] + turns[at + 1 :])
    if script.tools != stock.tools:
        yield replace(script, tools=stock.tools)
    if script.given is not None and None in stock.givens:
        yield replace(script, given=None)
    for at, turn in enumerate(turns):
        for name, answers in (turn.tools or {}).items():
            others = {other: stubs for other, stubs in (turn.tools or {}).items() if other != name}
            for tools in [others, others | {name: answers[:1]}] if len(answers) > 1 else [others]:
                changed = Turn(turn.input, tools=tools or None)
                yield script.with_turns((*turns[:at], changed, *turns[at + 1 :]))


def _shorter(script: Script, stock: Stock, openings: Sequence[Script]) -> Iterator[Script]:
    turns, size = script.turns, len(script.turns)
    for kept in range(1, size) if size <= _LONGEST_SEARCHED_WHOLE else ():
        yield from map(script.with_turns, combinations(turns, kept))
    for given in stock.givens:
        yield from (Script(turns[at:], given, script.tools) for at in range(1, size))
    # The widest stretch first: one input in place of several, with any mishap that they held.
    for width in range(size, 1, -1):
        for at in range(size - width + 1):
            mishaps = {
                n: s for turn in turns[at : at + width] for n, s in (turn.tools or {}).items()
            }
            for turn in stock.turns:
                single = Turn(turn.input, tools=mishaps or turn.tools)
                yield script.with_turns((*turns[:at], single, *turns[at + width :]))
    for opening in sorted(distinct(openings), key=lambda each: len(each.turns)):
        for at in range(len(opening.turns) + 1, size):
            yield opening.with_turns(opening.turns + turns[at:])
