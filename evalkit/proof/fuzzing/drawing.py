"""Has Hypothesis build conversations out of the stock, and on from the frontier."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from msgspec.structs import replace

from evalkit.model.case import Turn
from evalkit.proof.fuzzing.scripts import Script, Stock

_STEPS = ("follow up", "follow up", "any", "any", "repeat", "splice")


@contextmanager
def hypothesis_away_from_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def draw_scripts(
    stock: Stock, frontier: Sequence[Sequence[Script]], max_turns: int, number: int, seed: int
) -> list[Script]:
    """A batch at a time, so that its conversations can run at once and still in a fixed order."""
    drawn: list[Script] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=number,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(_scripts(stock, frontier, max_turns))
    def collect(script: Script) -> None:
        drawn.append(script)

    collect()
    return drawn


@st.composite
def _scripts(
    draw: st.DrawFn, stock: Stock, frontier: Sequence[Sequence[Script]], max_turns: int
) -> Script:
    # Hypothesis favours small choices and likes to repeat them; its seeded source is even.
    random = draw(st.randoms(use_true_random=True))

    def maybe_failing(turn: Turn, chance: float) -> Turn:
        if not stock.mishaps or random.random() >= chance:
            return turn
        return replace(turn, tools=(turn.tools or {}) | random.choice(stock.mishaps))

    if frontier and random.random() < 0.65:
        start = random.choice(random.choice(frontier))
        turns = list(start.turns)
    else:
        start = random.choice(stock.scripts)
        turns = [maybe_failing(turn, 0.4) for turn in start.turns[: random.randint(0, max_turns)]]
        if random.random() < 0.3:
            start = replace(start, given=random.choice(stock.givens))
    turns = turns[: max_turns - (random.random() < 0.9)]
    for step in draw(st.lists(st.sampled_from(_STEPS), min_size=2, max_size=max(2, max_turns))):
        added = [random.choice(stock.turns)]
        if step == "follow up":
            added = [random.choice(stock.follow_ups or stock.turns)]
        elif step == "repeat" and turns:
            added = [Turn(random.choice(turns).input)]
        elif step == "splice":
            other = random.choice(stock.scripts).turns
            added = list(other[random.randrange(len(other)) :])
        turns += [maybe_failing(turn, 0.25) for turn in added]
    return start.with_turns(turns[:max_turns])
