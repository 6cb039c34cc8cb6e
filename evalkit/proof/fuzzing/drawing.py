"""Has Hypothesis build conversations out of the stock, and on from the frontier."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from random import Random

from hypothesis import strategies as st
from msgspec.structs import replace

from evalkit.assertions.tampering.edits import places
from evalkit.core.cases import Case, Turn
from evalkit.core.trials import Observation, Trial
from evalkit.core.wording import as_text
from evalkit.proof.fuzzing.generating import examples_of, one_of
from evalkit.proof.fuzzing.scripts import Script, Stock
from evalkit.proof.fuzzing.shrinking import Attempt, shrink
from evalkit.proof.fuzzing.space import Space

_VALUES_OF_AN_ENUM = 12
_OPENING = 24


class Frontier:
    """Openings are grouped by how they end and turns by what they did, so that the rare are
    drawn as often as the common."""

    def __init__(self) -> None:
        self.groups: dict[Hashable, list[Script]] = {}
        self.calls: dict[str, dict[Hashable, list[Script]]] = {}
        """For each tool, the groups whose last turn called it."""
        self.causes: dict[Hashable, list[Turn]] = {}
        self._soonest: dict[Hashable, int] = {}
        self._values: dict[Hashable, set[str]] = {}

    def learn(self, script: Script, trial: Trial) -> None:
        previous: Hashable = None
        failed: Counter[Hashable] = Counter()
        for size, exchange in enumerate(trial.exchanges, 1):
            deed = _deed(exchange.observation)
            actions = exchange.observation.get("actions", ())
            if deed != previous or any(action["status"] for action in actions):
                causes = self.causes.setdefault((deed, bool(failed)), [])
                if (turn := script.turns[size - 1]) not in causes:
                    causes.append(turn)
            failed.update(
                (a["name"], a["status"]) for a in actions if a["status"] not in ("ok", None)
            )
            failures = frozenset((call, times > 1) for call, times in failed.items())
            features = {(previous, deed, failures), *self._facts(exchange.observation, deed)}
            if news := [each for each in features if size < self._soonest.get(each, size + 1)]:
                self._soonest.update(dict.fromkeys(news, size))
                opening = script.with_turns(script.turns[:size])
                group = self.groups.setdefault((deed, failures), [])
                group.append(opening)
                for name in (action["name"] for action in actions if action["status"]):
                    self.calls.setdefault(name, {})[deed, failures] = group
            previous = deed

    def _facts(self, observation: Observation, deed: Hashable) -> Iterator[Hashable]:
        """A field with many values, such as an id or a name, says nothing of where we are."""
        for path, value in places(observation.get("state"), ()):
            if not isinstance(value, dict | list):
                known, text = self._values.setdefault(path, set()), as_text(value)
                if len(known) < _VALUES_OF_AN_ENUM:
                    known.add(text)
                if text in known:
                    yield path, text, deed if len(known) < _VALUES_OF_AN_ENUM else None


def _deed(observation: Observation) -> Hashable:
    if actions := observation.get("actions"):
        return tuple(dict.fromkeys((action["name"], action["status"]) for action in actions))
    return "".join(filter(str.isalpha, observation.get("text", "")[:_OPENING]))


_STEPS = ("provoke", "follow up", "any", "provoke", "repeat", "splice", "follow up", "any")


class InputSpace(Space):
    def __init__(self, cases: Sequence[Case], max_turns: int) -> None:
        self._stock, self._frontier = Stock([case for case in cases if case.turns]), Frontier()
        self._max_turns = max_turns

    def draw(self, number: int, seed: int) -> list[Script]:
        builder = _Builder(self._stock, self._frontier, self._max_turns, seed)
        plans = st.lists(one_of(_STEPS), min_size=2, max_size=max(2, self._max_turns))
        return [builder.script(steps) for steps in examples_of(plans, number, seed)]

    def learn(self, script: Script, trial: Trial) -> None:
        self._frontier.learn(script, trial)

    def shrink(self, script: Script, attempt: Attempt) -> None:
        openings = [each for group in self._frontier.groups.values() for each in group]
        shrink(script, self._stock, openings, attempt)


class _Builder:
    """Hypothesis plans the steps. It favours early choices, so an even source picks the parts."""

    def __init__(self, stock: Stock, frontier: Frontier, max_turns: int, seed: int) -> None:
        self._stock, self._max_turns, self._random = stock, max_turns, Random(seed)
        self._groups = list(frontier.groups.values())
        self._causes = list(frontier.causes.values())
        self._calls = [
            (name, list(groups.values()))
            for name, groups in frontier.calls.items()
            if name in stock.tools
        ]

    def script(self, steps: list[str]) -> Script:
        start = self._start()
        if self._random.random() < 0.3:
            start = replace(start, given=self._random.choice(self._stock.givens))
        turns = list(start.turns[: self._max_turns - (self._random.random() < 0.9)])
        for step in steps:
            turns += [self._maybe_upset(turn, 0.25) for turn in self._continuation(step, turns)]
        return start.with_turns(turns[: self._max_turns])

    def _start(self) -> Script:
        random = self._random
        if self._calls and random.random() < 0.25:
            name, groups = random.choice(self._calls)
            start = self._opening(groups)
            return start.with_turns((*start.turns[:-1], self._upset(start.turns[-1], name)))
        if self._groups and random.random() < 0.65:
            return self._opening(self._groups)
        start = random.choice(self._stock.scripts)
        turns = start.turns[: random.randint(0, self._max_turns)]
        return start.with_turns(self._maybe_upset(turn, 0.4) for turn in turns)

    def _opening(self, groups: list[list[Script]]) -> Script:
        """The shorter of two leaves more turns in which to try something."""
        pair = self._random.choices(self._random.choice(groups), k=2)
        return min(pair, key=lambda each: len(each.turns))

    def _continuation(self, step: str, turns: list[Turn]) -> list[Turn]:
        stock, random = self._stock, self._random
        if step == "provoke" and self._causes:
            return [random.choice(random.choice(self._causes))]
        if step == "follow up" and stock.follow_ups:
            return [random.choice(stock.follow_ups)]
        if step == "repeat" and turns:
            again = turns[-1] if random.random() < 0.5 else random.choice(turns)
            return [Turn(again.input)] * random.randint(1, 4)
        if step == "splice":
            other = random.choice(stock.scripts).turns
            return list(other[random.randrange(len(other)) :])
        return [random.choice(stock.turns)]

    def _maybe_upset(self, turn: Turn, chance: float) -> Turn:
        if not self._stock.tools or self._random.random() >= chance:
            return turn
        return self._upset(turn, self._random.choice(list(self._stock.tools)))

    def _upset(self, turn: Turn, tool: str) -> Turn:
        """In this turn the tool fails, or gives another answer that some case knows."""
        answers = self._stock.variations[tool]
        if not answers or self._random.random() < 0.5:
            answers = self._stock.mishaps[tool]
        return replace(turn, tools=(turn.tools or {}) | {tool: self._random.choice(answers)})
