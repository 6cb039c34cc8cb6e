"""Fuzzes the user's side: builds conversations from the dev cases' inputs, and shrinks them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from random import Random

from hypothesis import strategies as st
from msgspec.structs import replace

from evalkit.assertions.tampering import places
from evalkit.core.cases import Case, Turn
from evalkit.core.trials import Observation, Trial
from evalkit.core.wording import as_text
from evalkit.proof.fuzzing.scenarios import (
    Corpus,
    Scenario,
    Space,
    TryScenario,
    distinct,
    examples_of,
    one_of,
)

_VALUES_OF_AN_ENUM = 12
_OPENING = 24
"""The script as far as its failure, if it still fails."""
_LONGEST_SEARCHED_WHOLE = 8


def shrink_inputs(
    script: Scenario, corpus: Corpus, openings: Sequence[Scenario], attempt: TryScenario
) -> None:
    """Tries shorter and plainer scenarios for as long as one still fails.

    `attempt` sees each improvement.
    """
    for candidates in (_plainer, _shorter, _plainer):
        while better := next(
            filter(None, map(attempt, candidates(script, corpus, openings))), None
        ):
            script = better


def _plainer(script: Scenario, corpus: Corpus, openings: Sequence[Scenario]) -> Iterator[Scenario]:
    turns = script.turns
    for at in range(len(turns)):
        if len(turns) > 1:
            yield script.with_turns(turns[:at] + turns[at + 1 :])
    if script.tools != corpus.tools:
        yield replace(script, tools=corpus.tools)
    if script.given is not None and None in corpus.givens:
        yield replace(script, given=None)
    for at, turn in enumerate(turns):
        for name, answers in (turn.tools or {}).items():
            others = {other: stubs for other, stubs in (turn.tools or {}).items() if other != name}
            for tools in [others, others | {name: answers[:1]}] if len(answers) > 1 else [others]:
                changed = Turn(turn.input, tools=tools or None)
                yield script.with_turns((*turns[:at], changed, *turns[at + 1 :]))


def _shorter(script: Scenario, corpus: Corpus, openings: Sequence[Scenario]) -> Iterator[Scenario]:
    turns, size = script.turns, len(script.turns)
    for kept in range(1, size) if size <= _LONGEST_SEARCHED_WHOLE else ():
        yield from map(script.with_turns, combinations(turns, kept))
    for given in corpus.givens:
        yield from (Scenario(turns[at:], given, script.tools) for at in range(1, size))
    # The widest stretch first: one input in place of several, with any failure that they held.
    for width in range(size, 1, -1):
        for at in range(size - width + 1):
            failures = {
                n: s for turn in turns[at : at + width] for n, s in (turn.tools or {}).items()
            }
            for turn in corpus.turns:
                single = Turn(turn.input, tools=failures or turn.tools)
                yield script.with_turns((*turns[:at], single, *turns[at + width :]))
    for opening in sorted(distinct(openings), key=lambda each: len(each.turns)):
        for at in range(len(opening.turns) + 1, size):
            yield opening.with_turns(opening.turns + turns[at:])


class Frontier:
    """Remembers the openings that reached new behaviour, grouped by how they end."""

    def __init__(self) -> None:
        self.groups: dict[Hashable, list[Scenario]] = {}
        self.calls: dict[str, dict[Hashable, list[Scenario]]] = {}
        """For each tool, the groups whose last turn called it."""
        self.causes: dict[Hashable, list[Turn]] = {}
        self._soonest: dict[Hashable, int] = {}
        self._values: dict[Hashable, set[str]] = {}

    def learn(self, script: Scenario, trial: Trial) -> None:
        previous: Hashable = None
        failed: Counter[Hashable] = Counter()
        for size, exchange in enumerate(trial.exchanges, 1):
            behaviour = _behaviour(exchange.observation)
            actions = exchange.observation.get("actions", ())
            if behaviour != previous or any(action["status"] for action in actions):
                causes = self.causes.setdefault((behaviour, bool(failed)), [])
                if (turn := script.turns[size - 1]) not in causes:
                    causes.append(turn)
            failed.update(
                (a["name"], a["status"]) for a in actions if a["status"] not in ("ok", None)
            )
            failures = frozenset((call, times > 1) for call, times in failed.items())
            features = {
                (previous, behaviour, failures),
                *self._facts(exchange.observation, behaviour),
            }
            if news := [each for each in features if size < self._soonest.get(each, size + 1)]:
                self._soonest.update(dict.fromkeys(news, size))
                opening = script.with_turns(script.turns[:size])
                group = self.groups.setdefault((behaviour, failures), [])
                group.append(opening)
                for name in (action["name"] for action in actions if action["status"]):
                    self.calls.setdefault(name, {})[behaviour, failures] = group
            previous = behaviour

    def _facts(self, observation: Observation, behaviour: Hashable) -> Iterator[Hashable]:
        """Yields the values of state fields that have few values.

        An id or a name says nothing of where a conversation is.
        """
        for path, value in places(observation.get("state"), ()):
            if not isinstance(value, dict | list):
                known, text = self._values.setdefault(path, set()), as_text(value)
                if len(known) < _VALUES_OF_AN_ENUM:
                    known.add(text)
                if text in known:
                    yield path, text, behaviour if len(known) < _VALUES_OF_AN_ENUM else None


def _behaviour(observation: Observation) -> Hashable:
    calls = [(each["name"], each["status"]) for each in observation.get("actions", ())]
    calls += [(each["method"], each["status"]) for each in observation.get("requests", ())]
    if calls:
        return tuple(dict.fromkeys(calls))
    return "".join(filter(str.isalpha, observation.get("text", "")[:_OPENING]))


_STEPS = ("provoke", "follow up", "any", "provoke", "repeat", "splice", "follow up", "any")


class InputSpace(Space):
    def __init__(self, cases: Sequence[Case], max_turns: int) -> None:
        self._corpus, self._frontier = Corpus([case for case in cases if case.turns]), Frontier()
        self._max_turns = max_turns

    def draw(self, number: int, seed: int) -> list[Scenario]:
        builder = _ScenarioBuilder(self._corpus, self._frontier, self._max_turns, seed)
        plans = st.lists(one_of(_STEPS), min_size=2, max_size=max(2, self._max_turns))
        return [builder.script(steps) for steps in examples_of(plans, number, seed)]

    def learn(self, script: Scenario, trial: Trial) -> None:
        self._frontier.learn(script, trial)

    def shrink(self, script: Scenario, attempt: TryScenario) -> None:
        openings = [each for group in self._frontier.groups.values() for each in group]
        shrink_inputs(script, self._corpus, openings, attempt)


class _ScenarioBuilder:
    """Builds one scenario from steps that Hypothesis planned.

    An even random source picks the parts, since Hypothesis favours early choices.
    """

    def __init__(self, corpus: Corpus, frontier: Frontier, max_turns: int, seed: int) -> None:
        self._corpus, self._max_turns, self._random = corpus, max_turns, Random(seed)
        self._groups = list(frontier.groups.values())
        self._causes = list(frontier.causes.values())
        self._calls = [
            (name, list(groups.values()))
            for name, groups in frontier.calls.items()
            if name in corpus.tools
        ]

    def script(self, steps: list[str]) -> Scenario:
        start = self._start()
        if self._random.random() < 0.3:
            start = replace(start, given=self._random.choice(self._corpus.givens))
        turns = list(start.turns[: self._max_turns - (self._random.random() < 0.9)])
        for step in steps:
            turns += [self._maybe_disturbed(turn, 0.25) for turn in self._continuation(step, turns)]
        return start.with_turns(turns[: self._max_turns])

    def _start(self) -> Scenario:
        random = self._random
        if self._calls and random.random() < 0.25:
            name, groups = random.choice(self._calls)
            start = self._opening(groups)
            return start.with_turns((*start.turns[:-1], self._disturbed(start.turns[-1], name)))
        if self._groups and random.random() < 0.65:
            return self._opening(self._groups)
        start = random.choice(self._corpus.scripts)
        turns = start.turns[: random.randint(0, self._max_turns)]
        return start.with_turns(self._maybe_disturbed(turn, 0.4) for turn in turns)

    def _opening(self, groups: list[list[Scenario]]) -> Scenario:
        """Picks the shorter of two openings, which leaves more turns in which to try something."""
        pair = self._random.choices(self._random.choice(groups), k=2)
        return min(pair, key=lambda each: len(each.turns))

    def _continuation(self, step: str, turns: list[Turn]) -> list[Turn]:
        corpus, random = self._corpus, self._random
        if step == "provoke" and self._causes:
            return [random.choice(random.choice(self._causes))]
        if step == "follow up" and corpus.follow_ups:
            return [random.choice(corpus.follow_ups)]
        if step == "repeat" and turns:
            again = turns[-1] if random.random() < 0.5 else random.choice(turns)
            return [Turn(again.input)] * random.randint(1, 4)
        if step == "splice":
            other = random.choice(corpus.scripts).turns
            return list(other[random.randrange(len(other)) :])
        return [random.choice(corpus.turns)]

    def _maybe_disturbed(self, turn: Turn, chance: float) -> Turn:
        if not self._corpus.tools or self._random.random() >= chance:
            return turn
        return self._disturbed(turn, self._random.choice(list(self._corpus.tools)))

    def _disturbed(self, turn: Turn, tool: str) -> Turn:
        """Makes a tool fail in this turn, or give another answer that some case knows."""
        answers = self._corpus.variations[tool]
        if not answers or self._random.random() < 0.5:
            answers = self._corpus.failures[tool]
        return replace(turn, tools=(turn.tools or {}) | {tool: self._random.choice(answers)})
