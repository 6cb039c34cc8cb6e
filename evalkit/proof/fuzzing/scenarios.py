"""The conversations that the fuzzer plays, and the parts for them that the dev cases supply."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from msgspec import Struct
from msgspec.structs import replace

from evalkit.core.cases import ANY_TOOL, Case, Stub, Stubs, Turn
from evalkit.core.formats import digest
from evalkit.core.trials import Status, Trial
from evalkit.runner.execute import RunTrial

T = TypeVar("T")
_FAILURES: tuple[Status, ...] = ("error", "unknown")


class Plan(Struct, frozen=True):
    """The seed and the steps from which a fuzzed model makes up its answers."""

    seed: int
    steps: tuple[str, ...]


class Scenario(Struct, frozen=True):
    """What an agent is given in one conversation. Its turns hold no assertions."""

    turns: tuple[Turn, ...]
    given: Any
    tools: Stubs
    plan: Plan | None = None

    def as_case(self) -> Case:
        case = Case("", self.turns, given=self.given, tools=self.tools or None)
        return replace(
            case,
            id=digest([case.script_digest(), self.plan]) if self.plan else case.script_digest(),
        )

    def with_turns(self, turns: Iterable[Turn]) -> "Scenario":
        return replace(self, turns=tuple(turns))


TryScenario = Callable[[Scenario], Scenario | None]


class Corpus:
    """The inputs, starting states and stubs of the dev cases, from which new conversations are
    built.

    For each tool, `tools` holds answers that succeed, `failures` those that fail, and `variations`
    the rest.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        stubbed = [case.tools for case in cases]
        stubbed += [turn.tools for case in cases for turn in case.turns]
        stubs: dict[str, list[Stub]] = {}
        for tools in stubbed:
            for name, entries in (tools or {}).items():
                # Other conversations must not come to depend on a stub that may be passed by.
                if name != ANY_TOOL and not any(stub.optional for stub in entries):
                    stubs.setdefault(name, []).extend(entries)
        self.tools = {name: _successes(distinct(found)) for name, found in stubs.items()}
        self.failures = {n: _failures(stubs[n], well) for n, well in self.tools.items()}
        self.variations = {n: _other_answers(stubs[n], well) for n, well in self.tools.items()}
        self.scripts = [
            Scenario(
                (
                    *(Turn(turn.input, tools=turn.tools) for turn in case.turns),
                    *(Turn(cue.say) for cue in (case.user.answers if case.user else ())),
                ),
                case.given,
                self.tools | {n: _answering_all(s) for n, s in (case.tools or {}).items()},
            )
            for case in cases
        ]
        self.turns = distinct(turn for script in self.scripts for turn in script.turns)
        self.follow_ups = distinct(turn for script in self.scripts for turn in script.turns[1:])
        self.givens = distinct(case.given for case in cases)


def distinct(items: Iterable[T]) -> list[T]:
    return list({digest(item): item for item in items}.values())


def _successes(stubs: list[Stub]) -> tuple[Stub, ...]:
    """Returns the first successful stub for each kind of call."""
    firsts: dict[str, Stub] = {}
    for stub in [stub for stub in stubs if stub.status == "ok"] or [Stub()]:
        firsts.setdefault(digest(stub.args), stub)
    return _answering_all(sorted(firsts.values(), key=lambda stub: stub.args is None))


def _answering_all(stubs: Sequence[Stub]) -> tuple[Stub, ...]:
    """Adds a failing stub for calls that no case foresaw, unless one takes any call."""
    has_fallback = any(stub.args is None for stub in stubs)
    return tuple(stubs) if has_fallback else (*stubs, Stub("error"))


def _other_answers(stubs: list[Stub], well: tuple[Stub, ...]) -> list[tuple[Stub, ...]]:
    """Returns the lists of stubs in which one unusual answer replaces the usual one."""
    return [
        (stub, *(other for other in well if stub.args not in (None, other.args)))
        for stub in distinct(stubs)
        if stub not in well
    ]


def _failures(stubs: list[Stub], well: tuple[Stub, ...]) -> list[tuple[Stub, ...]]:
    """Returns lists of stubs that fail for a whole turn, or just once for agents that retry."""
    found: list[tuple[Stub, ...]] = []
    for status in _FAILURES:
        failure = replace(next((s for s in stubs if s.status == status), Stub(status)), args=None)
        found.append((failure,))
        if all(stub.args is None for stub in well):
            found.append((failure, *well))
    return found


@contextmanager
def temporary_hypothesis_home() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def one_of(options: Sequence[T]) -> st.SearchStrategy[T]:
    """Picks from a list whose length is a power of two, by tossing coins.

    Hypothesis mixes constants from imported source into the numbers that it draws, which is slow
    and would tie a seed to that source.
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


class Space(ABC):
    """What a search ranges over: the user's part of a conversation, or the model's."""

    batch_size = 50
    minds_crashes = True
    """Whether a crash of the agent is a finding."""
    skip_tools: frozenset[str] = frozenset()
    """The tools that a fuzzed model must not call. The search sets it before the first draw."""
    offered: frozenset[str] = frozenset()
    """The tools that the agent has offered to a fuzzed model so far, without output tools."""

    @abstractmethod
    def draw(self, number: int, seed: int) -> list[Scenario]:
        """Generates a batch of scenarios, which can then run side by side in a fixed order."""

    def play(self, run: RunTrial, script: Scenario) -> tuple[Scenario, Trial]:
        """Runs a scenario, and returns it as it turned out, with its trial."""
        return script, run((script.as_case(), 0))

    @abstractmethod
    def learn(self, script: Scenario, trial: Trial) -> None:
        """Takes note of a conversation that passed, so that later ones can go on from it."""

    @abstractmethod
    def shrink(self, script: Scenario, attempt: TryScenario) -> None: ...
