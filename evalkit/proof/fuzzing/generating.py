"""Takes seeded examples from Hypothesis."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir

T = TypeVar("T")


@contextmanager
def hypothesis_away_from_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def one_of(options: Sequence[T]) -> st.SearchStrategy[T]:
    """Of a power of two, from coins: Hypothesis mixes constants from the source of imported
    modules into the numbers that it draws, which is slow and would tie a seed to that source.
    """
    coins = st.tuples(*[st.booleans()] * (len(options) - 1).bit_length())
    return coins.map(lambda each: options[sum(c << at for at, c in enumerate(reversed(each)))])


def examples_of(strategy: st.SearchStrategy[T], number: int, seed: int) -> list[T]:
    drawn: list[T] = []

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
    @hypothesis.given(strategy)
    def collect(example: T) -> None:
        drawn.append(example)

    collect()
    return drawn
